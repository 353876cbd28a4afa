"""Keeps the embedded server's database from growing with the number of edits. Its retention goes only by age."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from datetime import timedelta

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client
from temporalio.service import RPCError

from perdure.durable import names
from perdure.runtime.temporal.connection import Connection
from perdure.runtime.temporal.listing import list_runs

log = logging.getLogger(__name__)

KEPT = 200
"""Ended runs of each sort. So the many passes never push out a procedure's history."""

_SORTS = names.QUEUE_PREFIX, names.RUNS_PREFIX, names.LIMITS_PREFIX
_ROUND_SECONDS = 5
_AT_ONCE = 16
_TIMEOUT = timedelta(seconds=10)


async def keep_tidy(temporal: Connection) -> None:
    janitors = [Janitor(prefix) for prefix in _SORTS]
    while True:
        await asyncio.sleep(_ROUND_SECONDS)
        try:
            for janitor in janitors:
                await janitor.trim(temporal.client)
        except RPCError as error:
            log.debug("cannot delete old runs: %s", error.message)


class Janitor:
    """Asks once for the deletion of each old run. Temporal queues every request, and lists the run until it is done."""

    def __init__(self, queue_prefix: str) -> None:
        self._ended = f"TaskQueue STARTS_WITH '{queue_prefix}' AND ExecutionStatus != 'Running'"
        self._asked: set[str] = set()

    async def trim(self, client: Client) -> None:
        if (await client.count_workflows(self._ended, rpc_timeout=_TIMEOUT)).count <= KEPT:
            return
        old = [run.execution async for run in list_runs(client, self._ended)][KEPT:]  # the last to end come first
        self._asked &= {run.run_id for run in old}
        due = [run for run in old if run.run_id not in self._asked]
        for start in range(0, len(due), _AT_ONCE):
            await asyncio.gather(*(self._delete(client, run) for run in due[start : start + _AT_ONCE]))

    async def _delete(self, client: Client, run: WorkflowExecution) -> None:
        request = DeleteWorkflowExecutionRequest(namespace=client.namespace, workflow_execution=run)
        with contextlib.suppress(RPCError):  # if it is still listed in the next round, it is tried again
            await client.workflow_service.delete_workflow_execution(request, timeout=_TIMEOUT)
            self._asked.add(run.run_id)
