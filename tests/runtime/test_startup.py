"""How `perdure run` starts, refuses to start, and stops."""

import asyncio
import json
import subprocess
import sys

import pytest

from perdure.runtime.health import Health
from perdure.runtime.temporal.client import configuration
from perdure.runtime.temporal.settings import TemporalSettings
from perdure.testing import eventually
from perdure.testing.proxy import Proxy
from tests.support import ROOT, exit_code, fetch

RUN = ["run", "--controllers", "globalservice"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run"], "give --controllers"),
        (["run", "--controllers", "nope"], "there is no controller 'nope'"),
        (["run", "--controllers", "no.such:thing"], "there is no module no "),
        (["run", "--controllers", "os:sep"], "neither a Controller nor"),
        (
            ["run", "--controllers", "tests.support.widgets:first"],
            "widget needs --widget-namespace (or PERDURE_WIDGET_",
        ),
        ([*RUN, "--frobnicate"], "No such option"),
        ([*RUN, "--audit-interval", "soon"], "--audit-interval: expected a duration"),
        ([*RUN, "--temporal-address", "http://x"], "--temporal-address: expected HOST:PORT"),
        ([*RUN, "--temporal-tls-ca-path", "/no/such/ca"], "/no/such/ca"),
        ([*RUN, "--temporal-profile", "nope"], "nope"),
        ([*RUN, "--kubeconfig", "/no/such/\x1b[2Jfile"], "no kubeconfig at /no/such/\\x1b[2Jfile"),
    ],
)
def test_a_mistake_ends_it_with_one_line(arguments, cause, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setattr("perdure.telemetry.logs.start", lambda *_: None)
    code = exit_code(*arguments)
    (line,) = capsys.readouterr().err.splitlines()
    assert (code, line[:9]) == (2, "perdure: ")
    assert cause in line


def test_a_wrong_variable_is_named_as_one(monkeypatch, capsys):
    monkeypatch.setenv("PERDURE_CONTROLLERS", "globalservice")
    monkeypatch.setenv("PERDURE_LOG_FORMAT", "xml")
    assert exit_code("run") == 2
    assert "PERDURE_LOG_FORMAT: Input should be 'text' or 'json'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--temporal-namespace", "nope"], "has no namespace 'nope'"),
        (["--temporal-tls"], "check the TLS settings"),
        (["--kubeconfig", "wrong-token"], "Unauthorized; check the kubeconfig"),
    ],
)
def test_a_server_that_says_no_ends_it_with_one_line(lab, flags, cause):
    lab.cluster.write_kubeconfig(lab.dir / "wrong-token", token="not-the-token")
    command = [sys.executable, ROOT / "worker.py", *RUN[1:], "--log-level", "error", *flags]
    done = subprocess.run(command, env=lab.env, cwd=lab.dir, capture_output=True, text=True, timeout=60)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert cause in done.stderr


def test_temporal_is_found_by_flag_then_variable_then_profile(tmp_path, monkeypatch):
    (file := tmp_path / "temporal.toml").write_text('[profile.prod]\naddress = "profile:1"\nnamespace = "ours"\n')

    def found(**flags):
        return configuration(TemporalSettings(temporal_config_file=file, temporal_profile="prod", **flags))

    assert (found()["target_host"], found()["namespace"]) == ("profile:1", "ours")
    monkeypatch.setenv("TEMPORAL_ADDRESS", "variable:2")
    assert found()["target_host"] == "variable:2"
    assert found(temporal_address="flag:3")["target_host"] == "flag:3"
    assert found(temporal_api_key="a-test-key")["tls"]


def test_servers_that_are_away_are_waited_for(rig, closed_address):
    with Proxy(rig.cluster) as proxy, proxy.drop_request() as away:
        flags = ["--kubeconfig", proxy.kubeconfig, "--temporal-address", closed_address, "--cluster-id", ""]
        operator = rig.start(*flags, wait=False)
        eventually(lambda: "kube-system: the connection to the server broke; waiting for it" in operator.log())
        away.lift()
        eventually(lambda: f"Temporal at {closed_address} is unreachable" in operator.probe("readyz")[1])
        assert operator.probe("healthz")[0] == 200
        assert operator.stop() == 0


def test_json_logs_name_the_controller_the_object_and_the_step(rig):
    operator = rig.start("--log-format", "json")
    rig.settle("logged")
    assert operator.stop() == 0
    lines = [json.loads(line) for line in operator.log().splitlines()]
    line = next(line for line in lines if line["message"].startswith("create ConfigMap"))
    assert (line["controller"], line["object"], line["step"]) == ("widget", f"{rig.namespace}/logged", "config")


@pytest.mark.parametrize("outage", [False, True])
def test_a_part_that_dies_fails_the_probes_by_name_unless_an_outage_is_to_blame(outage):
    async def run():
        health, runs, restarted = Health(), [], asyncio.Event()
        health.starting = ""

        async def part():
            runs.append(None)
            if len(runs) == 1:
                raise RuntimeError("a bug")
            restarted.set()
            await asyncio.Future()

        task = asyncio.create_task(health.supervise("the watcher of widget", part, lambda: outage))
        await restarted.wait()
        task.cancel()
        return health.dead(), health.unready()

    expected = [] if outage else ["the watcher of widget has died: RuntimeError: a bug"]
    assert asyncio.run(run()) == (expected, expected)


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_dry_run_warns_and_tells_of_a_broken_watch_as_the_operator_does(lab, closed_address, flags):
    """The cluster has no CRD for APISchemes, and the controller is not held to any namespace."""
    with lab.operator("apischeme", f"--health-probe-bind-address={closed_address}", *flags) as operator:
        eventually(lambda: "apischeme cannot list apischemes" in fetch(closed_address, "readyz")[1], 60)
        assert fetch(closed_address, "readyz")[0] == 503
        assert "WARNING apischeme: " in operator.log()
