"""Runs that earlier code began must replay. If one here does not, mend the code: the histories stay as they are."""

import asyncio
import base64
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from temporalio import workflow

from perdure.durable import calls, loop, passes, runs
from perdure.testing import eventually
from tests.faults.scenarios import CONTROLLERS
from tests.globalservice import scenario
from tests.histories.features import FEATURES, OWNER_FEATURES, RUN_FEATURES, THRIFT_FEATURES, features, is_open
from tests.support import ask_temporal, exit_code
from tests.testing.fleets import fleet

FOLDER = Path(__file__).parent
FILES = sorted(FOLDER.rglob("*.json"))


def events_of(file):
    return json.loads(file.read_text())["events"]


def replay(*arguments, env=None):
    command = [sys.executable, "-m", "perdure", "replay", *map(str, arguments)]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture
def replay_here(capsys, caplog):
    """In this process, whose workflow code a test can change."""
    caplog.set_level("WARNING", "temporalio")  # restores the level that the command sets

    def run(*arguments):
        return exit_code("replay", *arguments), "".join(capsys.readouterr())

    return run


def test_the_recorded_histories_replay():
    assert replay(FOLDER) == (0, f"{len(FILES)} of {len(FILES)} saved histories replay.\n")


def test_a_run_replays_before_its_first_task(tmp_path):
    """After it has continued as new, that task can be a second late."""
    events = events_of(FILES[0])
    first = next(n for n, event in enumerate(events) if "workflowTaskStartedEventAttributes" in event)
    for length in range(1, first + 2):
        (tmp_path / f"{length}.json").write_text(json.dumps({"events": events[:length]}))
    assert replay(tmp_path) == (0, f"{first + 1} of {first + 1} saved histories replay.\n")


@pytest.mark.parametrize("controller", CONTROLLERS)
def test_they_cover_what_a_workflow_can_do(controller):
    files = [file for file in FILES if file.name.startswith(controller)]
    assert {feature for file in files for feature in features(events_of(file))} == set(FEATURES)


def test_they_cover_what_a_run_and_its_object_s_workflow_can_do():
    for prefix, known in (("run-", RUN_FEATURES), ("owner-", OWNER_FEATURES), ("thrift-", THRIFT_FEATURES)):
        histories = [events_of(file) for file in FILES if file.name.startswith(prefix)]
        assert {feature for events in histories for feature in features(events, known)} == set(known)
    assert any(is_open(events_of(file)) for file in FILES if file.name.startswith("run-"))


def test_they_name_no_machine():
    for file in FILES:
        text = file.read_text()
        payloads = (base64.b64decode(data).decode(errors="replace") for data in re.findall(r'"data":"([^"]*)"', text))
        assert not re.search(r"\d@(?!host\b)\w|\.py\b|site-packages|/tmp/", text + "".join(payloads)), file


def sleep_before_each_step(monkeypatch):
    local = calls.local

    async def later(*arguments):
        await workflow.sleep(1)
        return await local(*arguments)

    monkeypatch.setattr(calls, "local", later)


def never_retry(monkeypatch):
    monkeypatch.setattr(passes.Pass, "retry", lambda _: asyncio.sleep(0))


def keep_longer_histories(monkeypatch):
    monkeypatch.setattr(loop.workflow, "continue_as_new", lambda *_, **__: None)


@pytest.mark.parametrize("change", [sleep_before_each_step, never_retry, keep_longer_histories])
def test_a_change_that_would_break_open_runs_is_caught(monkeypatch, replay_here, change):
    change(monkeypatch)
    code, output = replay_here(FOLDER)
    assert code == 1
    assert all(re.search(rf"/{name}-\w+\.json: .*Nondeterminism", output) for name in CONTROLLERS), output


def draw_no_waits(monkeypatch):
    monkeypatch.setattr(runs.RunWorkflow, "_draw", lambda *_: None)


def test_a_change_that_would_break_open_runs_of_procedures_is_caught(monkeypatch, replay_here):
    draw_no_waits(monkeypatch)
    code, output = replay_here(*(file for file in FILES if file.name.startswith(("run-", "owner-"))))
    assert code == 1
    assert re.search(r"/run-\w+\.json: .*Nondeterminism", output) and "/owner-" not in output, output


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "cannot read"),
        ("{", "is not a history"),
        ("[]", "is not a history"),
        ('{"events": []}', "does not begin with a workflow's start"),
        (
            '{"events": [{"workflowExecutionStartedEventAttributes": {"taskQueue": {"name": "x"}}}]}',
            "task queue is 'x'",
        ),
    ],
)
def test_a_file_that_is_no_history_is_an_error(tmp_path, replay_here, content, complaint):
    if content:
        (tmp_path / "one.json").write_text(content)
    code, output = replay_here(tmp_path / "one.json")
    assert (code, output.count("\n")) == (2, 1)
    assert complaint in output and "one.json" in output


def test_an_empty_folder_is_no_success(tmp_path, replay_here):
    assert replay_here(tmp_path) == (2, f"perdure: there is no .json file in {tmp_path}\n")


def test_a_live_namespace_and_the_temporal_cli_s_files_replay(lab, tmp_path, monkeypatch, replay_here):
    def temporal(*arguments):
        command = [lab.bin("temporal"), "workflow", *arguments, "--output=json"]
        return subprocess.run(command, env=lab.env, capture_output=True, text=True, check=True).stdout

    def ours():
        runs = json.loads(temporal("list", "--query=ExecutionStatus = 'Running'"))
        return [run["execution"]["workflowId"] for run in runs if "/replayed/" in run["execution"]["workflowId"]]

    with lab.operator("globalservice", *scenario.prepare(lab)):
        scenario.create(lab, "replayed")
        eventually(lambda: scenario.converged(lab, "replayed", "create"), 60)
        (name,) = eventually(ours)
    temporal("start", "--workflow-id=stranger", "--type=Other", "--task-queue=other")
    try:
        for variable in ("TEMPORAL_ADDRESS", "TEMPORAL_CONFIG_FILE"):
            monkeypatch.setenv(variable, lab.env[variable])
        code, output = replay_here()
        assert code == 0, output
        assert re.fullmatch(r"([1-9]\d*) of \1 open workflows in the namespace default replay.\n", output)
        (tmp_path / "shown.json").write_text(temporal("show", f"--workflow-id={name}"))
        assert replay_here(tmp_path) == (0, "1 of 1 saved histories replay.\n")

        sleep_before_each_step(monkeypatch)
        code, output = replay_here()
        assert (code, f"{name}: " in output, "stranger" in output) == (1, True, False)
    finally:
        scenario.cleanup(lab, "replayed")
        for each in (name, "stranger"):
            subprocess.run(
                [lab.bin("temporal"), "workflow", "terminate", f"--workflow-id={each}"], env=lab.env, check=True
            )


def test_an_open_run_is_replayed_from_the_server(kit, ns, tmp_path, monkeypatch, replay_here):
    async def listed(client):
        return [each.id async for each in client.list_workflows("WorkflowType = 'upgrade'")]

    kit.run("tests.testing.fleets:rolling", "--outside", tmp_path)
    kit.ready(kit.cluster.apply(fleet(ns, "rolling")))
    run = kit.at(kit.cluster.apply(fleet(ns, "rolling", version="2")), "soak-a")
    eventually(lambda: ask_temporal(kit.lab, listed))
    for variable in ("TEMPORAL_ADDRESS", "TEMPORAL_CONFIG_FILE"):
        monkeypatch.setenv(variable, kit.lab.env[variable])
    assert replay_here()[0] == 0

    draw_no_waits(monkeypatch)
    code, output = replay_here()
    assert (code, f"/{run}: " in output) == (1, True), output
