"""Whatever happens to a workflow, or to Temporal, the cluster converges without a restart."""

import asyncio
import subprocess
import time

import pytest
from temporalio import workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from perdure import Key
from perdure.durable import names
from perdure.durable.messages import Standing, State
from perdure.testing import consistently, eventually
from tests.support import ask_temporal


@pytest.mark.parametrize("verb", ["terminate", "cancel", "reset"])
def test_a_workflow_that_is_ended_by_hand_comes_back_with_its_retry_and_its_timer(running, verb):
    failing, timed = f"{verb}-failing", f"{verb}-timed"
    running.break_outside(failing)
    running.apply(failing, publish="x")
    eventually(lambda: running.attempt(failing) >= 3)  # by then no echo starts a pass, which could end the run
    running.apply(timed, notBefore=time.time() + 15)
    eventually(lambda: running.phase(timed) == "Waiting")
    runs = [running.run(name).run_id for name in (failing, timed)]
    for name in (failing, timed):
        more = ["--type", "FirstWorkflowTask", "--reason", "a test"] if verb == "reset" else []
        command = [running.lab.bin("temporal"), "workflow", verb, "--workflow-id", running.workflow_id(name), *more]
        subprocess.run(command, env=running.lab.env, check=True, capture_output=True)
    eventually(lambda: all((run := running.run(name)) and run.run_id not in runs for name in (failing, timed)))
    running.mend_outside(failing)
    eventually(lambda: running.ready(failing) and running.ready(timed))


def test_a_signal_without_input_is_a_wake(running):
    running.settle("poked", publish="x")
    running.idle("poked")
    (running.outside / "poked").unlink()
    running.temporal("poked", lambda handle: handle.signal("wake"))
    eventually(lambda: running.published("poked") == "x")


@workflow.defn(name="Widget")
class Impostor:
    @workflow.run
    async def run(self, state):
        await asyncio.sleep(3600)


def test_a_workflow_whose_history_does_not_replay_is_started_anew(rig):
    id, key = rig.workflow_id("wedged"), Key(rig.namespace, "wedged")
    queue = names.task_queue(*id.split("/")[:2])

    async def wedge(client):
        async with Worker(client, task_queue=queue, workflows=[Impostor], workflow_runner=UnsandboxedWorkflowRunner()):
            state = State(kind="Widget", standing=Standing(key=key)).model_dump(mode="json")
            handle = await client.start_workflow(Impostor.run, state, id=id, task_queue=queue)
            async for event in handle.fetch_history_events(wait_new_event=True):
                if event.HasField("timer_started_event_attributes"):
                    return

    ask_temporal(rig.lab, wedge)
    rig.start("--audit-interval", "1s")
    rig.settle("wedged", publish="x")


def test_a_lost_database_loses_no_timer_and_no_deletion(rig):
    operator = rig.start("--check-interval", "1s")
    for name in ("checked", "doomed"):
        rig.settle(name, publish="x")
    try:
        rig.lab.temporal.kill()
        rig.delete("doomed")
        (rig.outside / "checked").unlink()
        rig.lab.wipe_temporal()
    finally:
        rig.lab.temporal.start()
    eventually(lambda: not rig.get("doomed") and rig.published("checked") == "x", 60)
    assert rig.published("doomed") is None
    (rig.outside / "checked").write_text("drift")
    eventually(lambda: rig.published("checked") == "x")
    assert operator.running


@pytest.mark.parametrize("seconds", [1, pytest.param(75, marks=pytest.mark.endurance)])
def test_an_outage_fails_readiness_but_not_liveness_and_loses_nothing(rig, seconds):
    operator = rig.start()
    rig.settle("edited", data={"a": "1"})
    rig.apply("timed", notBefore=time.time() + 5)
    eventually(lambda: rig.phase("timed"))
    try:
        rig.lab.temporal.kill()
        rig.apply("edited", data={"a": "2"})
        eventually(lambda: operator.probe("readyz")[0] == 503 and "Temporal" in operator.probe("readyz")[1])
        consistently(lambda: operator.probe("healthz") == (200, "ok\n"), seconds)
    finally:
        rig.lab.temporal.start()
    eventually(lambda: rig.data("edited") == {"a": "2"} and rig.ready("timed"), 60)
    eventually(lambda: operator.probe("readyz")[0] == 200)


@pytest.mark.endurance
@pytest.mark.timeout(1200)
def test_twenty_thousand_edits_of_one_object_keep_the_history_bounded(running):
    longest = 0
    for number in range(20_000):
        running.apply("hot", data={"n": str(number)})
        if number % 50 == 49 and (run := running.run("hot")):
            longest = max(longest, run.history_length)
    eventually(lambda: running.ready("hot"))
    assert running.data("hot") == {"n": "19999"}
    assert 0 < longest < 300
