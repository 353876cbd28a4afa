"""Asks a Temporal which workflows are open, and whether they are at work."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Self

from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionResponse
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from perdure.durable.converter import CONVERTER
from perdure.durable.names import BAR, CHECKS, SIGNAL
from perdure.durable.run_messages import RunWake
from perdure.lab import Lab, LabError, Process
from perdure.testing.waiting import eventually

# Lists are costly and come late. They only supply ids, so most ask just for the runs that have begun lately.
_LIST_SECONDS, _FULL_LIST_SECONDS = 1, 30
_LIST_LAG = timedelta(seconds=5)

_PATIENCE = 180  # on a starved machine, Temporal can miss a call's own deadline


def embedded_address(operator: Process) -> str:
    """Where the server is that it has last started. Empty if it has none."""
    return "".join(re.findall(r"embedded Temporal at ([\d.:]+),", operator.log())[-1:])


def is_leading(operator: Process) -> bool:
    """Whether it has the Lease, and a Temporal of its own."""
    news = re.findall(r"standing by: |leading alone ", operator.log() if operator.running else "")
    return news[-1:] == ["leading alone "]


def address_in(lab: Lab) -> str:
    """That of the Temporal in which work is done."""
    return next((embedded_address(each) for each in lab.operators if is_leading(each)), lab.temporal_address)


class OpenWorkflows:
    def __init__(self, address: Callable[[], str]) -> None:
        self._address, self._connected_to = address, ""
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._ids: set[str] = set()
        self._listed = self._listed_fully = self._next_list = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._runner.close()

    def of(self, name: str) -> list[str]:
        """The ids that contain `name`."""
        return list(self._open(name))

    def busy(self, name: str) -> bool:
        """Whether one of them has a task or an activity outstanding, as it has for a while after a crash."""
        return any(map(_at_work, self._open(name).values()))

    def look(self, run: str, wake: RunWake, timeout: float) -> bool:
        """Has a procedure's run look at its record, and waits until it has. False if it has no workflow just now."""
        found = [each for each in self.of(run) if each.endswith(run)]
        for each in found:
            try:
                self._runner.run(self._client.get_workflow_handle(each).signal(SIGNAL, wake))
            except RPCError:
                return False
            eventually(partial(self._has_no_task, each), timeout)
        return bool(found)

    def _has_no_task(self, workflow: str) -> bool:
        return not ((run := self._open(workflow).get(workflow)) and run.HasField("pending_workflow_task"))

    def _open(self, name: str) -> dict[str, DescribeWorkflowExecutionResponse]:
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                return self._runner.run(self._describe(name))
            except (RPCError, RuntimeError) as error:  # the second if a first connection fails
                if time.monotonic() > deadline:
                    raise LabError(f"Temporal does not say which workflows are open: {error}") from None
                time.sleep(1)

    async def _describe(self, name: str) -> dict[str, DescribeWorkflowExecutionResponse]:
        found = {}
        if (address := self._address()) != self._connected_to:
            self._client = await Client.connect(address, data_converter=CONVERTER, lazy=True)
            self._connected_to = address
        await self._list()
        for each in sorted(each for each in self._ids if name in each):
            try:
                run = await self._client.get_workflow_handle(each).describe()
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:  # it was lost with the database
                    raise
                continue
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


def _at_work(run: DescribeWorkflowExecutionResponse) -> bool:
    working = [each for each in run.pending_activities if not each.activity_id.startswith((BAR, CHECKS))]
    return run.HasField("pending_workflow_task") or bool(working)
