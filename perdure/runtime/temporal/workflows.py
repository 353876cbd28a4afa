"""One controller's workflows in Temporal: waking them, and finding those that are open."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager
from datetime import timedelta

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import TypedSearchAttributes
from temporalio.exceptions import TemporalError
from temporalio.service import RPCError, RPCStatusCode

from perdure.base.recent import Recent
from perdure.durable import display, names, search
from perdure.durable.messages import Standing, State, Wake
from perdure.engine.heart import REFUSALS
from perdure.objects.kind import Key
from perdure.runtime.temporal.listing import OPEN, Listed, list_open, on_queue, standing_of
from perdure.sdk.controller import Controller
from perdure.telemetry import metrics, traces

log = logging.getLogger(__name__)

_TIMEOUT = timedelta(seconds=10)
_RUN_PAUSE = 1  # the least time that Temporal keeps between the starts of two runs
_COMPLAINT_SECONDS = 30


def about_queue(client: Client, task_queue: str) -> DescribeTaskQueueRequest:
    return DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )


class Workflows:
    def __init__(self, client: Client, controller: Controller, site: str) -> None:
        """`site` is the cluster's id, and that of the scope if there is one."""
        self.client = client
        self.task_queue = names.task_queue(controller.name, site)
        self.searchable = True
        """False from the time that Temporal refuses the search attributes, until the `Indexer` finds them."""
        self.updates = False
        """True once every worker knows the Update, unless Temporal refuses those."""
        self._controller, self.site = controller, site
        self._ours = on_queue(self.task_queue)
        self._quiet_until = 0.0
        self._woken: Recent[Key, float] = Recent(20_000)

    def id(self, key: Key) -> str:
        return names.workflow_id(self._controller.name, self.site, key)

    async def wake(self, key: Key, wake: Wake) -> bool:
        """Signals an object's workflow, which is started if it is not open. False if Temporal did not accept that."""
        title = display.title(self._controller.kind.name, key)
        try:
            with self._waking(key, wake, "signal"):
                if not await self._signal_if_open(key, wake):
                    await self.signal(key, wake, title)
        except RPCError as error:
            if time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + _COMPLAINT_SECONDS
                log.warning("cannot wake the workflow of %s: %s; trying again", title, error.message)
            return False
        return True

    async def hand_over(self, key: Key, wake: Wake) -> bool:
        """Wakes an open workflow by an Update, which Temporal stores in one write with the pass, and not in three.

        It counts only once a worker has answered. False if none has, and then a signal must follow.
        """
        if not self.updates:
            return await self.wake(key, wake)
        try:
            with self._waking(key, wake, "update"):
                handle = self.client.get_workflow_handle(self.id(key))
                # The SDK's own timeout is for one call, which it repeats for as long as no worker answers.
                await asyncio.wait_for(handle.execute_update(names.UPDATE, wake), _TIMEOUT.total_seconds())
        except (TemporalError, TimeoutError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None  # the SDK reports a cancellation as a timeout
            if isinstance(error, RPCError) and error.status in REFUSALS:
                self.updates = False
            log.debug("no update of the workflow of %s: %s", key, error)
            return False
        return True

    @contextmanager
    def _waking(self, key: Key, wake: Wake, call: str) -> Iterator[None]:
        name, title = self._controller.name, display.title(self._controller.kind.name, key)
        attributes = {"perdure.controller": name, "perdure.object": title, "perdure.causes": "; ".join(wake.causes)}
        with traces.span(f"reconcile {name}", attributes, since=wake.since):
            wake.trace = traces.traceparent()
            with traces.call(call):
                yield
        self._woken[key] = time.monotonic()
        metrics.WAKES.add(1, {"controller": name})

    async def count(self) -> int:
        return (await self.client.count_workflows(f"{self._ours} AND {OPEN}", rpc_timeout=_TIMEOUT)).count

    async def backlog(self) -> int:
        """About how many workflow tasks wait for a worker. 0 also if Temporal does not say."""
        request = about_queue(self.client, self.task_queue)
        request.report_stats = True
        try:
            answer = await self.client.workflow_service.describe_task_queue(request, timeout=_TIMEOUT)
        except RPCError:
            return 0
        return answer.stats.approximate_backlog_count

    def open(self) -> AsyncIterator[Listed]:
        return list_open(self.client, self._ours)

    def unindexed(self) -> AsyncGenerator[Listed]:
        """The open workflows that lack the search attributes. It raises `RPCError` if those are not registered."""
        return list_open(self.client, f"{self._ours} AND {names.CONTROLLER.name} IS NULL")

    async def standing(self, key: Key) -> Standing | None:
        """None if the object has no open workflow. Unlike a list, this is never out of date."""
        try:
            run = await self.client.get_workflow_handle(self.id(key)).describe(rpc_timeout=_TIMEOUT)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return None
            raise
        return await standing_of(self.client, run.raw_info) if run.status == WorkflowExecutionStatus.RUNNING else None

    async def running(self, key: Key) -> frozenset[str]:
        """Names the activities that its workflow is waiting for. Empty also if Temporal does not say."""
        try:
            run = await self.client.get_workflow_handle(self.id(key)).describe(rpc_timeout=_TIMEOUT)
        except RPCError:
            return frozenset()
        ids = (each.activity_id for each in run.raw_description.pending_activities)
        return frozenset(f"{run.run_id}/{id}" for id in ids if not id.startswith(names.CHECKS))

    async def signal(self, key: Key, wake: Wake, title: str) -> None:
        searchable = self.searchable
        try:
            await self._signal_with_start(key, title, names.SIGNAL, [wake], searchable=searchable)
        except RPCError as error:
            if not (searchable and error.status == RPCStatusCode.INVALID_ARGUMENT):
                raise
            # The search attributes are not registered, or not yet known to every server.
            self.searchable = False
            await self._signal_with_start(key, title, names.SIGNAL, [wake], searchable=False)

    async def index(self, key: Key) -> None:
        """Has an open workflow set its search attributes.

        One that Temporal does not accept would hang the run. So this is sent as a start, for which it checks them all.
        """
        title = display.title(self._controller.kind.name, key)
        await self._signal_with_start(key, title, search.SIGNAL, [], searchable=True)

    async def _signal_with_start(
        self, key: Key, title: str, signal: str, args: list[Wake], *, searchable: bool
    ) -> None:
        standing = Standing(key=key, since=time.time())
        attributes = TypedSearchAttributes(search.attributes(self.task_queue, standing))
        await self.client.start_workflow(
            self._controller.workflow.name,
            State(kind=self._controller.kind.name, standing=standing, searchable=searchable),
            id=self.id(key),
            task_queue=self.task_queue,
            task_timeout=names.TASK_TIMEOUT,
            memo={names.MEMO: standing},
            search_attributes=attributes if searchable else None,
            static_summary=display.summary(title),
            start_signal=signal,
            start_signal_args=args,
            rpc_timeout=_TIMEOUT,
        )

    async def _signal_if_open(self, key: Key, wake: Wake) -> bool:
        """Without a start, a signal costs both sides less, but does not end the pause after two quick new runs."""
        if self._woken.get(key, float("inf")) > time.monotonic() - _RUN_PAUSE:
            return False
        try:
            await self.client.get_workflow_handle(self.id(key)).signal(names.SIGNAL, wake, rpc_timeout=_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
        return True
