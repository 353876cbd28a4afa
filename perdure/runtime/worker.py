"""One controller's Temporal workers."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta

from temporalio.service import RPCError
from temporalio.worker import Interceptor, PollerBehaviorAutoscaling, Worker, WorkflowInterceptorClassInput
from temporalio.workflow import NondeterminismError

from perdure.durable import sandbox
from perdure.durable.loop import Details, ObjectWorkflow
from perdure.durable.names import OBSERVER
from perdure.durable.run_messages import RunTask, RunWake
from perdure.durable.runs import RunWorkflow
from perdure.engine.activity import Activity
from perdure.engine.attempts import Pulse
from perdure.engine.procedures.activity import RunActivity
from perdure.objects.errors import ApiError
from perdure.runtime.settings import GRACE_SECONDS
from perdure.runtime.temporal.connection import Connection
from perdure.runtime.temporal.releases import Release
from perdure.runtime.wakes.pacer import STICKY_SECONDS
from perdure.runtime.wakes.watcher import Watcher, first_lists

_LOOK_SECONDS = 5
_POLLERS = PollerBehaviorAutoscaling(minimum=1, initial=1, maximum=16)
"""Temporal limits the open polls of a namespace, so an idle worker keeps as few as it can."""


class _Observer(Interceptor):
    """Lets the workflow say, out of its sandbox, that a pass has ended."""

    def __init__(self, observe: Callable[..., object]) -> None:
        self._observe, self._loop = observe, asyncio.get_running_loop()

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[Details]:
        input.unsafe_extern_functions[OBSERVER] = lambda *what: self._loop.call_soon_threadsafe(self._observe, *what)
        return Details


async def _outwait_older(watcher: Watcher, release: Release) -> None:
    """In a rolling update, an older worker would fail a workflow whose history it cannot replay."""
    while not await release.understood():
        await asyncio.sleep(_LOOK_SECONDS)
    watcher.binding.understood = watcher.workflows.updates = True


@dataclass(frozen=True)
class Workers:
    """Each method runs a worker until it is cancelled, and then shuts that down cleanly."""

    temporal: Connection
    pulse: Pulse
    threads: ThreadPoolExecutor
    max_cached_workflows: int

    async def for_objects(self, watcher: Watcher, release: Release) -> None:
        dispatcher, watcher.binding.superseded = watcher.dispatcher, release.superseded
        activity = Activity(watcher.binding, self.pulse, dispatcher.busy).run
        queue, observer = watcher.workflows.task_queue, _Observer(dispatcher.passed)
        outwaiting = asyncio.create_task(_outwait_older(watcher, release))
        try:
            await self._work(watcher, release, queue, ObjectWorkflow, activity, observer)
        finally:
            outwaiting.cancel()

    async def for_runs(self, watcher: Watcher, release: Release) -> None:
        """A worker has room for only one workflow that serves any type, so the runs have a task queue of their own."""
        runs = watcher.runs.runs

        async def revive(task: RunTask) -> None:
            with contextlib.suppress(RPCError, ApiError):  # the audit comes back to it
                await runs.wake(task.key, task.procedure, task.run, RunWake())

        await self._work(
            watcher, release, runs.task_queue, RunWorkflow, RunActivity(watcher.binding, self.pulse, revive).run
        )

    async def _work(
        self,
        watcher: Watcher,
        release: Release,
        queue: str,
        workflow: type,
        activity: Callable[..., object],
        *interceptors: Interceptor,
    ) -> None:
        await first_lists(watcher.binding)
        worker = Worker(
            self.temporal.client,
            task_queue=queue,
            identity=release.identity,
            workflows=[workflow],
            activities=[activity],
            workflow_runner=sandbox.runner(),
            # Such a workflow would hang for good. One that has failed is started anew, from its object.
            workflow_failure_exception_types=[NondeterminismError],
            workflow_task_executor=self.threads,
            **self.temporal.extensions.for_worker(*interceptors),
            max_cached_workflows=self.max_cached_workflows,
            # Few enough that each ends well within its timeout on a busy process.
            max_concurrent_workflow_tasks=min(16, self.max_cached_workflows),
            workflow_task_poller_behavior=_POLLERS,
            activity_task_poller_behavior=_POLLERS,
            max_concurrent_local_activities=200,
            # Long steps must not use these up. What a waiting one holds is only memory.
            max_concurrent_activities=50_000,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=STICKY_SECONDS),
            max_heartbeat_throttle_interval=timedelta(seconds=1),
            graceful_shutdown_timeout=timedelta(seconds=GRACE_SECONDS),
        )
        with self.temporal.shared_with(worker):
            await worker.run()
