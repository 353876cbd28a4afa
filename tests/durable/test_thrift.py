"""What saves Temporal's actions and polls, and that nothing is lost by it."""

import asyncio
import contextlib
import json
import subprocess
import sys
import time
from datetime import timedelta

from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import PollWorkflowTaskQueueRequest
from temporalio.service import RPCError

from perdure import Key, labels_of
from perdure.durable.messages import Wake
from perdure.durable.names import CHECKS, task_queue
from perdure.runtime.temporal.releases import pollers
from perdure.runtime.temporal.workflows import Workflows
from perdure.testing import consistently, eventually
from tests.support import ask_temporal, fetch, widgets


def scheduled(rig, name):
    events = (event.activity_task_scheduled_event_attributes for event in rig.history(name).events)
    return [each.activity_type.name for each in events if each.activity_type.name]


def checks(rig, name):
    """The attempt of the activity that repeats them, and the run's length."""
    run = rig.run(name)
    found = [each for each in run.raw_description.pending_activities if each.activity_id.startswith(CHECKS)]
    return found and (found[0].attempt, run.history_length)


def test_idle_checks_add_no_history_and_still_find_drift(rig):
    rig.start("--check-interval", "1s")
    rig.settle("calm", publish="x")
    attempt, length = eventually(lambda: checks(rig, "calm"))
    assert eventually(lambda: (now := checks(rig, "calm")) and now[0] > attempt + 2 and now)[1] == length
    for _ in range(2):
        (rig.outside / "calm").write_text("drift")
        eventually(lambda: rig.published("calm") == "x" and checks(rig, "calm"))
    rig.break_outside("calm")
    eventually(lambda: rig.phase("calm") == "Retrying")


def test_an_edit_ends_the_pause_between_checks_and_is_no_failure(rig):
    rig.start("--check-interval", "2s")
    rig.settle("calm", publish="x")
    eventually(lambda: checks(rig, "calm"))
    rig.settle("calm", publish="y")
    assert rig.published("calm") == "y"
    eventually(lambda: checks(rig, "calm"))
    assert {each.phase for each in rig.state("calm").passes} == {"Ready"}
    rig.delete("calm")
    eventually(lambda: not rig.get("calm") and not rig.run("calm"))


def test_checks_follow_the_interval_of_a_new_release(rig):
    old = rig.start("--check-interval", "1s")
    rig.settle("calm")
    eventually(lambda: checks(rig, "calm"))
    old.stop()
    rig.start()
    rig.idle("calm")
    assert rig.state("calm").check_at is None


def test_in_one_go_a_pass_is_one_activity_and_its_own_writes_start_no_other(rig):
    rig.start(release="third")
    rig.settle("first")  # the recheck at a start would look at any object that it finds
    eventually(lambda: rig.phase("first") == "Ready" and rig.idle("first"))
    rig.settle("whole", publish="x", data={"a": "1"})
    idle = rig.idle("whole")
    consistently(lambda: rig.idle("whole") == idle, 2)
    assert (rig.published("whole"), rig.data("whole")) == ("x", {"a": "1"})
    assert scheduled(rig, "whole") == ["publish"]
    assert [each.steps for each in rig.state("whole").passes] == [["add-finalizer", "publish", "stamp", "config"]]
    (rig.outside / "whole").write_text("drift")
    rig.patch("whole", labels={"somebody": "else"})
    eventually(lambda: rig.published("whole") == "x")
    rig.delete("whole")
    eventually(lambda: not rig.get("whole") and not rig.child("whole") and not rig.published("whole"))


def test_in_one_go_a_step_that_is_not_done_still_ends_the_pass(rig):
    rig.start(release="third")
    rig.break_outside("stuck")
    rig.apply("stuck", publish="x", notBefore=time.time() + 3600)
    assert eventually(lambda: rig.condition("stuck", "Reconciling"))["message"].startswith("publish: ")
    assert not labels_of(rig.get("stuck"))
    rig.mend_outside("stuck")
    eventually(lambda: rig.condition("stuck", "Reconciling").get("message") == "config: it is too early")
    eventually(lambda: rig.phase("stuck") == "Waiting")
    assert labels_of(rig.get("stuck")) and rig.state("stuck").resume_at


def test_an_edit_is_served_though_its_workflow_has_gone_unnoticed(rig):
    rig.start("--audit-interval", "1h")
    rig.settle("lost", data={"a": "1"})
    rig.idle("lost")
    rig.temporal("lost", lambda handle: handle.terminate())
    rig.settle("lost", data={"a": "2"})
    assert rig.data("lost") == {"a": "2"}


def test_updates_among_queries_and_evictions_leave_histories_that_replay(rig, tmp_path):
    operator, names = rig.start("--max-cached-workflows", "2"), "abc"
    for number in range(5):
        for name in names:
            rig.apply(name, data={"n": str(number)})
            eventually(lambda name=name: rig.run(name) and rig.state(name) and rig.ready(name))
    histories = [rig.history(name).to_json_dict() for name in names]
    for name, history in zip(names, histories, strict=True):
        (tmp_path / f"{name}.json").write_text(json.dumps(history))
    done = subprocess.run([sys.executable, "-m", "perdure", "replay", tmp_path], capture_output=True, text=True)
    assert done.stdout == "3 of 3 saved histories replay.\n", done.stderr
    assert "ondeterminism" not in operator.log()


def test_an_idle_worker_keeps_one_poll_of_each_sort(rig, metrics_address):
    def polls():
        lines = fetch(metrics_address, "metrics")[1].splitlines()
        return [float(line.split()[-1]) for line in lines if line.startswith("temporal_num_pollers{")]

    rig.start("--metrics-bind-address", metrics_address)
    eventually(lambda: polls() == [1, 1, 1])


def test_beside_a_worker_of_an_older_format_nothing_new_enters_a_history(rig):
    async def poll_once(client):
        queue = TaskQueue(name=task_queue("widget", rig.namespace))
        request = PollWorkflowTaskQueueRequest(namespace="default", task_queue=queue, identity="1@older")
        with contextlib.suppress(RPCError):
            await client.workflow_service.poll_workflow_task_queue(request, timeout=timedelta(seconds=2.5))

    ask_temporal(rig.lab, poll_once)
    rig.start(release="third")
    for text in "xy":
        rig.settle("shared", publish=text)
        rig.idle("shared")
    histories = ask_temporal(rig.lab, lambda client: runs_of(client, rig.workflow_id("shared")))
    assert "workflow_execution_signaled" in histories
    assert "update_accepted" not in histories and "and then" not in histories


async def runs_of(client, id):
    first = (await client.get_workflow_handle(id).describe()).raw_info.first_run_id
    runs = [client.get_workflow_handle(id, run_id=first), client.get_workflow_handle(id)]
    return "".join([repr((await each.fetch_history()).events) for each in runs])


def test_every_worker_is_seen_though_each_has_a_single_poll(rig):
    async def seen(client):
        service, names = client.workflow_service, {f"worker-{number}" for number in range(8)}
        queue = TaskQueue(name=rig.namespace)
        requests = (PollWorkflowTaskQueueRequest(namespace="default", task_queue=queue, identity=n) for n in names)
        polls = [asyncio.create_task(service.poll_workflow_task_queue(each)) for each in requests]
        async with asyncio.timeout(40):
            while (await pollers(client, queue.name)).keys() != names:
                await asyncio.sleep(0.2)
        return not any(each.done() for each in polls)

    assert ask_temporal(rig.lab, seen)


def test_temporal_tells_how_many_tasks_wait(rig):
    async def backlog(client):
        workflows = Workflows(client, widgets.first, rig.namespace)
        await client.start_workflow("Widget", id=rig.namespace, task_queue=workflows.task_queue)
        async with asyncio.timeout(40):
            while not (count := await workflows.backlog()):
                await asyncio.sleep(0.2)
        await client.get_workflow_handle(rig.namespace).terminate()
        return count

    assert ask_temporal(rig.lab, backlog) == 1


def test_an_update_that_no_worker_answers_is_given_up(rig, monkeypatch):
    async def accepted(client):
        workflows = Workflows(client, widgets.first, rig.namespace)
        workflows.updates, key = True, Key(rig.namespace, "alone")
        assert await workflows.wake(key, Wake())
        try:
            return await asyncio.wait_for(workflows.hand_over(key, Wake()), 60)
        finally:
            await client.get_workflow_handle(workflows.id(key)).terminate()

    monkeypatch.setattr("perdure.runtime.temporal.workflows._TIMEOUT", timedelta(seconds=3))
    assert ask_temporal(rig.lab, accepted) is False
