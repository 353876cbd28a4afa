"""`run.workflow`, with a worker that knows nothing of Perdure."""

import asyncio

import pytest
from temporalio import workflow
from temporalio.client import WorkflowExecutionStatus
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from perdure.testing import consistently, eventually
from tests.procedures.subjects import A_MOMENT
from tests.support import ask_temporal


@workflow.defn
class Ticket:
    closed = False

    @workflow.signal
    def close(self):
        self.closed = True

    @workflow.run
    async def run(self, label):
        if label == "denied":
            raise ApplicationError("the board has said no")
        try:
            await workflow.wait_condition(lambda: self.closed)
        finally:
            await workflow.wait_condition(lambda: self.closed)
        return {"takenOn": "2030-01-02", "files": [label]}


def serving(it, test):
    async def serve(client):
        async with Worker(
            client, task_queue=it.namespace, workflows=[Ticket], workflow_runner=UnsandboxedWorkflowRunner()
        ):
            await asyncio.to_thread(test)

    ask_temporal(it.kit.lab, serve)


def tickets(it):
    async def listed(client):
        return [each async for each in client.list_workflows(f"TaskQueue = '{it.namespace}'")]

    return ask_temporal(it.kit.lab, listed)


def test_it_runs_once_though_the_workflow_that_started_it_is_terminated(it):
    def test():
        run = it.upgrade("delegating", label="T-1").at("ticket")
        ticket = eventually(lambda: tickets(it))[0]
        it.run_workflow(run, lambda handle: handle.terminate())
        ask_temporal(it.kit.lab, lambda client: client.get_workflow_handle(ticket.id).signal("close"))
        it.ready()

    serving(it, test)
    assert (it.did(), len(tickets(it))) == (["T-1"], 1)


def test_its_failure_is_the_actions(it):
    serving(it, lambda: it.upgrade("delegating", label="denied").ended())
    assert "the board has said no" in it.shows("Stalled", "RolledBack")


@pytest.mark.parametrize("leave", ["abort", "delete"])
def test_it_is_cancelled_and_waited_for_when_the_run_is_left(it, leave):
    def test():
        it.upgrade("delegating")
        ticket = eventually(lambda: tickets(it))[0]
        it.abort() if leave == "abort" else it.cluster.delete(it.manifest)
        eventually(lambda: it.record().run.entries["ticket"].cancelling)
        consistently(lambda: it.record().run, A_MOMENT)
        ask_temporal(it.kit.lab, lambda client: client.get_workflow_handle(ticket.id).signal("close"))
        eventually(lambda: not (it.get() and it.record().run), 20)
        eventually(lambda: [each.status for each in tickets(it)] == [WorkflowExecutionStatus.CANCELED])

    serving(it, test)


def test_a_rollback_does_not_wait_for_ever_for_a_workflow_that_nobody_serves(it):
    it.upgrade("delegating").at("ticket")
    eventually(lambda: tickets(it))
    it.abort()
    it.says("Reconciling", "it is being cancelled")
    it.skip(30)
    it.shows("Stalled", "RolledBack")
