from temporalio.service import RPCError, RPCStatusCode

from perdure.runtime.temporal.janitor import KEPT, Janitor
from perdure.testing import eventually
from tests.support import ask_temporal


def test_a_deletion_is_asked_for_again_only_if_it_was_refused(lab, ns):
    janitor, asked = Janitor(ns), []

    async def litter(client):
        for number in range(KEPT + 2):
            await (await client.start_workflow("Old", id=f"{ns}-{number}", task_queue=ns)).terminate()

    async def listed(client):
        return (await client.count_workflows(f"TaskQueue = '{ns}' AND ExecutionStatus = 'Terminated'")).count

    async def put_off(request, **_):
        """Like a server that is behind with its deletions, and refuses the first."""
        asked.append(request.workflow_execution.workflow_id)
        if len(asked) == 1:
            raise RPCError("busy", RPCStatusCode.RESOURCE_EXHAUSTED, b"")

    async def three_rounds(client):
        client.workflow_service.delete_workflow_execution = put_off
        for _ in range(3):
            await janitor.trim(client)

    ask_temporal(lab.temporal_address, litter)
    eventually(lambda: ask_temporal(lab.temporal_address, listed) == KEPT + 2)
    ask_temporal(lab.temporal_address, three_rounds)
    assert asked == [f"{ns}-1", f"{ns}-0", f"{ns}-1"]
