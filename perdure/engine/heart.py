"""An attempt's heartbeats. They tell Temporal that it lives, save its progress, and bring back a cancellation."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionRequest, UpdateActivityOptionsRequest
from temporalio.service import RPCError, RPCStatusCode

from perdure.durable.calls import HEARTBEAT, LONG_HEARTBEAT

log = logging.getLogger(__name__)

RPC_TIMEOUT = timedelta(seconds=3)
REFUSALS = RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNIMPLEMENTED
"""How a Temporal answers a call that it has turned off, or does not know."""

_BEAT = 1.0
_YOUNG = 30  # until then, a dead worker is noticed within seconds
_SLOW_BEAT = 30


class Heart:
    """It beats every second. Each beat is a billed action, so that of a long step slows down after a while."""

    def __init__(self, details: Callable[[], list[Any]]) -> None:
        self.vouched = time.monotonic()
        """When Temporal last said that this attempt counts."""
        self._details, self._info, self._slow = details, activity.info(), False
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(_BEAT, self._beat)
        self._refused = False
        """The timeout is still the long one, since Temporal does not let it be changed."""
        self._slowing: asyncio.Task[None] | None = None

    async def prepare(self) -> None:
        """The SDK holds an attempt to the timeout that it was scheduled with, so only the long one allows a pause."""
        if (self._info.heartbeat_timeout or HEARTBEAT) >= LONG_HEARTBEAT:
            self._slowing = asyncio.create_task(self._slow_down())
            await self._set_timeout(HEARTBEAT)

    def stop(self) -> None:
        self._timer.cancel()
        if self._slowing:
            self._slowing.cancel()
        if self._slow:
            self._send()  # the next attempt gets the last progress

    def progressed(self) -> None:
        """Any thread may say so."""
        if not self._slow:
            self._loop.call_soon_threadsafe(self._send)

    async def ask(self) -> None:
        """Beats, and waits for the answer. It raises unless the attempt still counts."""
        asked = time.monotonic()
        this = activity.client().get_async_activity_handle(task_token=self._info.task_token)
        await this.heartbeat(*self._details(), rpc_timeout=RPC_TIMEOUT)
        self.vouched = asked
        if self._slow:
            self._send()  # the SDK's own timer knows only of the beats that go through it

    def _send(self) -> None:
        activity.heartbeat(*self._details())

    def _beat(self) -> None:
        self._send()
        self._timer = self._loop.call_later(_BEAT, self._beat)

    async def _slow_down(self) -> None:
        """From then on it reads its state every second, which is free, and beats if that is in any doubt."""
        await asyncio.sleep(_YOUNG)
        while not (self._refused or await self._set_timeout(LONG_HEARTBEAT)):
            await asyncio.sleep(_YOUNG)
        self._timer.cancel()
        self._slow, last, heard = True, None, 0.0
        while True:
            asked = time.monotonic()
            if (beat := await self._last_beat()) not in (None, last):
                last, heard = beat, asked
            if beat is None or time.monotonic() > heard + _SLOW_BEAT:
                self._send()
            else:
                self.vouched = asked
            await asyncio.sleep(_BEAT)

    async def _set_timeout(self, timeout: timedelta) -> bool:
        """Whether Temporal has said that it is set."""
        client = activity.client()
        request = UpdateActivityOptionsRequest(
            namespace=client.namespace, execution=self._execution, identity=client.identity, id=self._info.activity_id
        )
        request.activity_options.heartbeat_timeout.FromTimedelta(timeout)
        request.update_mask.paths.append("heartbeat_timeout")
        try:
            await client.workflow_service.update_activity_options(request, timeout=RPC_TIMEOUT)
        except RPCError as error:
            # After any other error, the change may have been made all the same.
            self._refused |= timeout == HEARTBEAT and error.status in REFUSALS
            log.info("the heartbeat timeout cannot be changed: %s", error.message)
            return False
        return True

    async def _last_beat(self) -> int | None:
        """When Temporal last heard this attempt. None unless it says that the attempt runs, and is still wanted."""
        client, info = activity.client(), self._info
        request = DescribeWorkflowExecutionRequest(namespace=client.namespace, execution=self._execution)
        try:
            run = await client.workflow_service.describe_workflow_execution(request, timeout=RPC_TIMEOUT)
        except RPCError:
            return None
        if run.workflow_execution_info.HasField("close_time"):
            return None
        ours = info.activity_id, info.attempt, PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
        found = (each for each in run.pending_activities if (each.activity_id, each.attempt, each.state) == ours)
        return next((each.last_heartbeat_time.ToMilliseconds() for each in found), None)

    @property
    def _execution(self) -> WorkflowExecution:
        return WorkflowExecution(workflow_id=self._info.workflow_id or "", run_id=self._info.workflow_run_id or "")
