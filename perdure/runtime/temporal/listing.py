"""Lists open workflows, with where each stands."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from datetime import timedelta
from typing import NamedTuple

from temporalio.api.workflow.v1 import WorkflowExecutionInfo
from temporalio.api.workflowservice.v1 import ListWorkflowExecutionsRequest, ListWorkflowExecutionsResponse
from temporalio.client import Client

from perdure.durable import names
from perdure.durable.messages import Standing

ANY_QUEUE = f"TaskQueue STARTS_WITH '{names.QUEUE_PREFIX}'"
OPEN = "ExecutionStatus = 'Running'"

_PAGE = 1000
_TIMEOUT = timedelta(seconds=60)  # a page can take a busy server over ten seconds


class Listed(NamedTuple):
    id: str
    task_queue: str
    workflow_type: str
    standing: Standing | None


def on_queue(task_queue: str) -> str:
    return f"TaskQueue = '{task_queue}'"


async def list_open(client: Client, query: str) -> AsyncGenerator[Listed]:
    async for run in list_runs(client, f"{query} AND {OPEN}"):
        yield Listed(run.execution.workflow_id, run.task_queue, run.type.name, await standing_of(client, run))


async def list_runs(client: Client, query: str) -> AsyncGenerator[WorkflowExecutionInfo]:
    """The SDK's own list would decode much more of each, and ask for a page only once the last has been read."""

    def fetch(token: bytes) -> asyncio.Task[ListWorkflowExecutionsResponse]:
        request = ListWorkflowExecutionsRequest(
            namespace=client.namespace, query=query, page_size=_PAGE, next_page_token=token
        )
        task = asyncio.create_task(client.workflow_service.list_workflow_executions(request, True, timeout=_TIMEOUT))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # the reader may have stopped
        return task

    coming: asyncio.Task[ListWorkflowExecutionsResponse] | None = fetch(b"")
    while coming:
        page = await coming
        coming = fetch(page.next_page_token) if page.next_page_token else None
        await asyncio.sleep(0)
        for run in page.executions:
            yield run


async def standing_of(client: Client, run: WorkflowExecutionInfo) -> Standing | None:
    """None for a workflow that somebody else has started on our task queue, or whose codec this client lacks."""
    if names.MEMO not in run.memo.fields:
        return None
    memo, codec = run.memo.fields[names.MEMO], client.data_converter.payload_codec
    try:
        return Standing.model_validate_json(((await codec.decode([memo]))[0] if codec else memo).data)
    except ValueError:
        return None
