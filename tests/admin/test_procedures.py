"""The commands and the metrics, for a controller with procedures whose operator has only what `rbac` grants."""

import asyncio
import shlex
import time
from contextlib import closing, contextmanager

import pytest
from prometheus_client.parser import text_string_to_metric_families
from temporalio.client import Client, WorkflowExecutionStatus

from perdure import annotations_of
from perdure.admin import targets
from perdure.apis.builtin import CONFIG_MAP
from perdure.objects.names import ABORT, APPROVE, START
from perdure.objects.runs import Entry, OpenRun, Record, record_key, records_of
from perdure.testing import eventually
from tests.admin import mills
from tests.admin.mills import Mill
from tests.admin.workshop import Workshop
from tests.support import fetch, metrics_at, reserved_address
from tests.telemetry import monitoring


@pytest.fixture(scope="module")
def workshop(lab, env):
    with (
        reserved_address() as address,
        reserved_address() as metrics,
        closing(Workshop(lab, env, address, mills)) as made,
    ):
        made.metrics = metrics
        made.start("--metrics-bind-address", metrics)
        yield made


class OneMill:
    """The Mill `one` in a namespace of its own. Calling it runs a command there."""

    def __init__(self, workshop, perdure, ns):
        self._workshop, self._perdure, self._ns = workshop, perdure, ns

    def __call__(self, command, *arguments):
        return self._perdure(command, *arguments, "-n", self._ns, "--controllers", mills.NAME)

    def settle(self, name="one", **spec):
        self._workshop.make(name, self._ns, **spec)
        self._workshop.reaches(name, self._ns)

    def get(self, name="one"):
        return self._workshop.get(name, self._ns)

    def record(self, procedure, name="one"):
        return next(each for each in records_of("mills", self.get(name)) if each.procedure == procedure)

    def asks(self, procedure, *questions, name="one"):
        """Waits until a run has just these questions."""
        return eventually(
            lambda: (run := self.record(procedure, name).run) and tuple(run.questions()) == questions and run
        )

    def upgrading(self, **spec):
        self.settle(**spec)
        self._workshop.make("one", self._ns, **spec, version="2")
        self._workshop.reaches("one", self._ns, "AwaitingApproval")
        return self.asks("upgrade", "switchover")

    def ends(self, procedure, count=1, name="one"):
        return eventually(lambda: (now := self.record(procedure, name)).count == count and not now.run and now.last)

    def told(self, procedure):
        listed = self("explain", "mill/one", "-o", "json").json["procedures"]
        return next(each for each in listed if each["name"] == procedure)

    def forge(self, run):
        """Gives a suspended Mill an open run of `grind`."""
        made = mills.manifest("one", self._ns)
        made["metadata"]["annotations"] = {"perdure.io/suspend": "true"}
        uid = self._workshop.cluster.create(made)["metadata"]["uid"]
        record = Record(procedure="grind", uid=uid, object=f"{self._ns}/one", seen=time.time(), count=1, run=run)
        patch = {"metadata": {"annotations": {record_key("mills", "grind"): record.text()}}}
        self._workshop.cluster.patch(Mill.KIND, "one", self._ns, patch)


@pytest.fixture
def mill(workshop, perdure, ns):
    return OneMill(workshop, perdure, ns)


def refused(outcome, *texts):
    assert (outcome.code, outcome.out) == (2, ""), outcome
    assert all(text in outcome.err for text in texts), outcome.err


@contextmanager
def stopped(workshop):
    workshop.operator.kill()
    try:
        yield
    finally:
        workshop.operator.start()
        workshop.operator.wait_until(lambda: fetch(workshop.address, "readyz")[0] == 200)


def test_mistakes_are_named_and_write_nothing(mill):
    mill.settle()
    refused(mill("start", "mill/one", "upgrad"), "no procedure 'upgrad', only upgrade, grind", "Write upgrade")
    refused(mill("start", "mill/one"), "and then a procedure")
    refused(mill("start", "mills", "grind"), "--all")
    refused(mill("start", "mill/two", "grind"), "there is no Mill")
    refused(mill("approve", "mill/one"), "has no open question")
    refused(mill("abort", "mill", "one"), "has no open run")
    refused(mill("approve", "mill/one", ""), "at most one name")
    refused(mill("approve", "mills"), "expected KIND/NAME")
    refused(mill("approve", "mills", "-l", "team=a"), "-l")
    assert not annotations_of(mill.get()).keys() & {START, APPROVE, ABORT}


def test_starts_in_quick_succession_each_get_their_run(mill):
    mill.settle()
    mill.settle("two")
    for procedure in ("grind", "jam", "grind"):
        assert f"a run of {procedure} was requested" in mill("start", "mill/one", procedure).out
    assert len(mill("start", "mills", "--all", "grind").out.splitlines()) == 2
    assert (mill.ends("grind", 3).outcome, mill.ends("jam").outcome) == ("succeeded", "failed")
    assert mill.ends("grind", name="two").outcome == "succeeded"


def test_of_several_questions_or_runs_one_must_be_named(mill):
    upgrade = mill.upgrading(gates=["east", "west"])
    mill("start", "mill/one", "grind")
    grind = mill.asks("grind", "east", "west")
    refused(mill("approve", "mill/one"), "3 open questions", f"{upgrade.id}/switchover (Move to 2?)", "\\x1b[2Jeast")
    refused(mill("approve", "mill/one", "grind"), "2 open questions")
    refused(mill("approve", "mill/one", "north"), "no open question 'north', only")
    refused(mill("abort", "mill/one"), "2 open runs", upgrade.id, grind.id)

    assert f"{grind.id}/east was approved (Open" in mill("approve", "mill/one", "east").out
    assert mill("approve", "mill", "one", f"{grind.id}/west").code == 0
    assert f"run {upgrade.id} was aborted" in mill("abort", "mill/one", "upgrade").out
    assert (mill.ends("grind").outcome, mill.ends("upgrade").outcome) == ("succeeded", "aborted")


def test_a_question_that_opens_after_the_reading_is_not_approved(workshop, mill, ns, monkeypatch):
    first, fetch = mill.upgrading(), targets.fetch

    async def overtaken(fleet, target):
        monkeypatch.setattr(targets, "fetch", fetch)
        found = await fetch(fleet, target)
        workshop.make("one", ns, version="3")
        eventually(lambda: mill.asks("upgrade", "switchover").inputs == "3")
        return found

    monkeypatch.setattr(targets, "fetch", overtaken)
    refused(mill("approve", "mill/one"), f"{first.id}/switchover is no longer open")
    assert APPROVE not in annotations_of(mill.get())


def test_what_the_operator_has_not_seen_is_not_replaced(mill):
    mill.settle(gates=["east", "west"])
    mill("start", "mill/one", "grind")
    mill.asks("grind", "east", "west")
    mill("suspend", "mill/one")
    eventually(lambda: mill("explain", "mill/one", "-o", "json").json["phase"] == "Suspended")
    assert "nothing follows until `perdure resume`" in mill("approve", "mill/one", "east").out
    assert "was approved already" in mill("approve", "mill/one", "east").out
    refused(mill("approve", "mill/one", "west"), "is suspended", "/east, which this would replace")
    mill("resume", "mill/one")
    assert mill("approve", "mill/one", "west").code == 0
    assert mill.ends("grind").outcome == "succeeded"


def test_a_restored_run_is_resumed(cluster, mill, ns):
    mill.upgrading()
    saved = mill.get()
    cluster.create({**saved, "metadata": {"name": "two", "namespace": ns, "annotations": annotations_of(saved)}})
    run = mill.asks("upgrade", "resume", name="two")
    assert f"{run.id}/resume was approved" in mill("approve", "mill/two").out
    mill.asks("upgrade", "switchover", name="two")


def test_a_missing_undo_is_shown_and_can_be_skipped(mill):
    back = Entry(kind="approval", began=2, state="stalled", note="this release has no undo for the action old")
    entries = {"old": Entry(began=1, ended=2, undo=1)}
    leaving = {"outcome": "failed", "cause": "it broke", "undoing": True, "at": ["old"], "back": back}
    mill.forge(OpenRun(id="grind-1-a", began=1, trigger="request", entries=entries, **leaving))
    mill("resume", "mill/one")
    run = mill.told("grind")["run"]
    assert (run["state"], [each["state"] for each in run["actions"]]) == ("Stalled", ["undoing"])
    assert "is being rolled back already" in mill("abort", "mill/one").out
    assert "grind-1-a/skip/old was approved" in mill("approve", "mill/one", "skip/old").out
    assert mill.ends("grind").cause == "it broke"


def test_explain_lists_the_actions_and_says_what_to_type(perdure, mill, ns):
    run = mill.upgrading(grinding="30 2 29 2 *")
    told = mill.told("upgrade")["run"]
    assert [(each["name"], each["state"], bool(each["began"]), bool(each["ended"])) for each in told["actions"]] == [
        ("check", "done", True, True),
        ("stone", "done", True, True),
        ("dry", "done", True, True),
        ("switchover", "waiting", True, False),
    ]
    assert told["workflowId"].endswith(f"/{ns}/one/{run.id}")
    assert told["url"].endswith(f"%2Fone%2F{run.id}")
    assert mill.told("grind")["nextRun"].endswith("-02-29T02:30:00Z")
    text = eventually(lambda: "A run waits for a person" in (out := mill("explain", "mill/one").out) and out)
    assert "Procedure upgrade waits" in text
    assert f'{run.id}, from "1" to "2"' in text
    assert "-02-29T02:30:00Z), by 30 2 29 2 * in UTC" in text

    [line] = [each for each in text.splitlines() if each.startswith("  To approve:")]
    assert perdure(*shlex.split(line)[3:], "--controllers", mills.NAME).code == 0
    mill.ends("upgrade")
    assert f"{run.id} succeeded" in mill("explain", "mill/one").out


def test_explain_tells_of_a_failed_run_and_a_bad_schedule_without_temporal(workshop, mill, ns, closed_address):
    mill.settle()
    mill("start", "mill/one", "jam")
    run = mill.ends("jam")
    workshop.make("one", ns, grinding="at dawn")
    text = mill("explain", "mill/one", "--temporal-address", closed_address).out
    [line] = [each for each in text.splitlines() if "Last run:" in each]
    assert f"{run.id} failed" in line
    assert "that is \\x1b[31mno version" in line
    assert "'at dawn' is not a cron expression" in text


def test_explain_stays_short_with_a_thousand_actions(mill):
    entries = {"early": Entry(began=1, state="resting", tries=3, note="no\nflour")}
    entries |= {f"sack-{number}": Entry(began=1, ended=2) for number in range(999)}
    mill.forge(OpenRun(id="grind-1-a", began=1, trigger="request", entries=entries, at=["early"]))
    text = mill("explain", "mill/one").out
    assert len(text.splitlines()) < 80
    assert all(each in text for each in ("no\\nflour; failed attempts: 3", "sack-998", "and 970 more"))
    assert len(mill.told("grind")["run"]["actions"]) == 1000


def test_status_lists_the_held_runs_of_a_ready_object(perdure, mill, ns):
    mill.settle(gates=["east"])
    eventually(lambda: "None of 1 objects" in mill("status", "--stuck").err)
    mill("start", "mill/one", "grind")
    grind = mill.asks("grind", "east")
    outcome = mill("status", "--stuck")
    assert (outcome.code, len(outcome.out.splitlines())) == (1, 2)
    assert f"{APPROVE}={grind.id}/east" in outcome.out
    eventually(lambda: "mills has open runs" in perdure("status", "-n", ns).err)

    mill("start", "mill/one", "creak")
    creak = eventually(lambda: (run := mill.record("creak").run) and any(e.tries for e in run.entries.values()) and run)
    [row] = mill("status", "-o", "json").json["items"]
    assert (row["phase"], row["stuck"], set(row["runs"])) == ("Ready", True, {grind.id, creak.id})
    assert "no oil" in row["message"]
    mill("abort", "mill/one", "creak")
    assert mill.ends("creak").outcome == "aborted"


def test_diff_names_the_runs_and_no_child_jumps_ahead(cluster, mill, file, ns):
    def foreseen(manifest):
        changes = mill("diff", "-f", file(manifest), "-o", "json").json["changes"]
        return [each["summary"] for each in changes if each.get("kind") != "Mill"]

    assert foreseen(mills.manifest("one", ns, version="5")) == [f"create ConfigMap {ns}/one"]
    mill.settle()
    saved = mill.get()
    assert mill("diff", "-f", file(mills.manifest("one", ns))).code == 0
    outcome = mill("diff", "-f", file(mills.manifest("one", ns, version="2")))
    assert (outcome.code, "ConfigMap" in outcome.out) == (1, False)
    assert '> begin a run of procedure upgrade, from "1" to "2"\n' in outcome.out
    asking = mills.manifest("one", ns)
    asking["metadata"]["annotations"] = {START: "grind/now"}
    assert foreseen(asking) == ["begin a run of procedure grind, on request"]

    run = mill.upgrading()
    back = f"roll back run {run.id} of procedure upgrade, since the inputs have changed"
    assert foreseen(mills.manifest("one", ns, version="2")) == []
    assert foreseen(mills.manifest("one", ns, version="1")) == [back]
    assert foreseen(saved) == [back]  # its record is from before the run
    then = f'begin a run of procedure upgrade, from "1" to "3", once run {run.id} has ended'
    assert foreseen(mills.manifest("one", ns, version="3")) == [back, then]
    assert (mills.called, mill.record("upgrade").run) == ([], run)
    assert cluster.get(CONFIG_MAP, "one", ns)["data"] == {"version": "2"}


def test_metrics_outlive_the_operator_and_release_leaves_a_run_where_it_is(lab, env, workshop, perdure, mill, ns):
    def samples():
        families = text_string_to_metric_families(metrics_at(workshop.metrics))
        return [sample for family in families for sample in family.samples]

    def successes():
        ours = [each for each in samples() if each.labels.get("object") == f"{ns}/one"]
        return {(each.labels["procedure"], each.labels["scheduled"]): each.value for each in ours}

    def exported():
        found = {sample.name: sample.labels.keys() for sample in samples()}
        return [metric in found and labels <= found[metric] for metric, labels in monitoring.uses(of_runs=True)]

    async def status_of(workflow_id):
        client = await Client.connect(lab.env["TEMPORAL_ADDRESS"])
        return (await client.get_workflow_handle(workflow_id).describe()).status

    def whole(*command):
        return perdure(*command, "--controllers", mills.NAME)

    run = mill.upgrading(grinding="30 2 29 2 *")
    mill("start", "mill/one", "grind")
    wanted = {("grind", "true"): mill.ends("grind").ended, ("upgrade", "false"): 0}
    eventually(lambda: successes() == wanted)
    eventually(lambda: set(exported()) == {True})
    assert any(each.value for each in samples() if each.labels.get("state") == "AwaitingApproval")
    assert whole("doctor", "--kubeconfig", workshop.kubeconfig).code == 0

    with stopped(workshop):
        assert mill("start", "mill/one", "jam").code == 0
        refused(
            mill("start", "mill/one", "grind", "--timeout", "0.1s"), "has yet to take note of perdure.io/start=jam/"
        )
        with lab.operator(mills.NAME, "--dry-run", env=env) as dry:
            eventually(lambda: "would begin a run of procedure jam, on request" in dry.log())
        workflow_id = mill.told("upgrade")["run"]["workflowId"]
        outcome = whole("release")
        assert f"run {run.id} of Mill {ns}/one stops where it is" in outcome.err
        assert asyncio.run(status_of(workflow_id)) == WorkflowExecutionStatus.TERMINATED
        assert mill.record("upgrade").run == run
    eventually(lambda: successes().items() >= wanted.items())
    assert mill("approve", "mill/one").code == 0
    assert (mill.ends("upgrade").outcome, mill.ends("jam").outcome) == ("succeeded", "failed")


@pytest.mark.usefixtures("workshop")
def test_doctor_notices_workers_of_a_release_without_procedures(kit, perdure, ns):
    kit.run("tests.admin.mills:earlier", "--cluster-id", ns)
    checks = perdure("doctor", "-o", "json", "--cluster-id", ns, "--controllers", mills.NAME).json["checks"]
    failed = [each["message"] for each in checks if each["result"] == "failed"]
    assert failed == [f"no worker takes tasks from perdure.runs/mills/{ns}, so no run goes on"]
