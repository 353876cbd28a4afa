"""Asks the lab's Temporal which workflows are open, and whether they are at work."""

from __future__ import annotations

import asyncio
import time
from datetime import UTC, datetime, timedelta
from typing import Self

from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionResponse
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError

from perdure.lab import Lab, LabError

# Lists are costly and come late. They only supply ids, so most ask just for the runs that have begun lately.
_LIST_SECONDS, _FULL_LIST_SECONDS = 1, 30
_LIST_LAG = timedelta(seconds=5)
_PATIENCE = 180  # on a starved machine, Temporal can miss a call's own deadline


class OpenWorkflows:
    def __init__(self, lab: Lab) -> None:
        self._address = lab.temporal_address
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._ids: set[str] = set()
        self._listed = self._listed_fully = self._next_list = 0.0

    def __enter__(self) -> Self:
        self._client = self._runner.run(Client.connect(self._address, lazy=True))
        return self

    def __exit__(self, *_: object) -> None:
        self._runner.close()

    def of(self, name: str) -> list[str]:
        """The ids that contain `name`."""
        return list(self._open(name))

    def busy(self, name: str) -> bool:
        """Whether one of them has a task or an activity outstanding, as it has for a while after a crash."""
        runs = self._open(name).values()
        return any(run.HasField("pending_workflow_task") or run.pending_activities for run in runs)

    def _open(self, name: str) -> dict[str, DescribeWorkflowExecutionResponse]:
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                return self._runner.run(self._describe(name))
            except RPCError as error:
                if time.monotonic() > deadline:
                    raise LabError(f"Temporal does not say which workflows are open: {error.message}") from None
                time.sleep(1)

    async def _describe(self, name: str) -> dict[str, DescribeWorkflowExecutionResponse]:
        found = {}
        await self._list()
        for each in sorted(each for each in self._ids if name in each):
            run = await self._client.get_workflow_handle(each).describe()
            if run.status in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
                found[each] = run.raw_description
        return found

    async def _list(self) -> None:
        now, query = time.time(), "ExecutionStatus = 'Running'"
        if now < self._next_list:
            return
        if now < self._listed_fully + _FULL_LIST_SECONDS:
            query += f" AND StartTime > '{(datetime.fromtimestamp(self._listed, UTC) - _LIST_LAG).isoformat()}'"
        else:
            self._listed_fully = now
        self._ids |= {run.id async for run in self._client.list_workflows(query)}
        # A slow list means a busy server, which more lists would only slow further.
        self._listed, self._next_list = now, time.time() + max(_LIST_SECONDS, 4 * (time.time() - now))
