"""One controller's Temporal worker."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from temporalio.worker import Interceptor, PollerBehaviorSimpleMaximum, Worker, WorkflowInterceptorClassInput

from perdure.durable import sandbox
from perdure.durable.loop import ObjectWorkflow
from perdure.durable.names import OBSERVER
from perdure.engine.activity import Activity
from perdure.engine.attempts import Pulse
from perdure.runtime.settings import GRACE_SECONDS
from perdure.runtime.temporal.connection import Connection
from perdure.runtime.temporal.releases import Release
from perdure.runtime.wakes.pacer import STICKY_SECONDS
from perdure.runtime.wakes.watcher import Watcher, first_lists


class _Observer(Interceptor):
    """Lets the workflow say, out of its sandbox, that a pass has ended."""

    def __init__(self, observe: Callable[..., object]) -> None:
        self._observe, self._loop = observe, asyncio.get_running_loop()

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> None:
        input.unsafe_extern_functions[OBSERVER] = lambda *what: self._loop.call_soon_threadsafe(self._observe, *what)


async def work(
    watcher: Watcher,
    release: Release,
    temporal: Connection,
    pulse: Pulse,
    threads: ThreadPoolExecutor,
    max_cached_workflows: int,
) -> None:
    """Runs until it is cancelled, and then shuts down cleanly."""
    await first_lists(watcher.binding)
    dispatcher, workflows = watcher.dispatcher, watcher.workflows
    watcher.binding.superseded = release.superseded
    worker = Worker(
        temporal.client,
        task_queue=workflows.task_queue,
        identity=release.identity,
        workflows=[ObjectWorkflow],
        activities=[Activity(watcher.binding, pulse, dispatcher.busy).run],
        workflow_runner=sandbox.runner(),
        workflow_task_executor=threads,
        interceptors=[_Observer(dispatcher.passed)],
        max_cached_workflows=max_cached_workflows,
        # Few enough that each ends well within its timeout on a busy process.
        max_concurrent_workflow_tasks=min(16, max_cached_workflows),
        workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(16),
        max_concurrent_local_activities=200,
        # Long steps must not use these up. What a waiting one holds is only memory.
        max_concurrent_activities=50_000,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=STICKY_SECONDS),
        max_heartbeat_throttle_interval=timedelta(seconds=1),
        graceful_shutdown_timeout=timedelta(seconds=GRACE_SECONDS),
    )
    with temporal.shared_with(worker):
        await worker.run()
