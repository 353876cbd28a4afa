"""Starts the parts that work with Temporal: the workers, the watchers and the leader election."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from temporalio.runtime import Runtime

from perdure.base.errors import UsageError
from perdure.engine.attempts import Pulse
from perdure.kube.clusters import Clusters
from perdure.kube.lease import Election
from perdure.objects.kind import Key
from perdure.runtime import gauges, waits, worker
from perdure.runtime.startup import Parts, Startup
from perdure.runtime.temporal.client import Away, configuration, namespace_id, register_search_attributes
from perdure.runtime.temporal.settings import TemporalSettings
from perdure.runtime.temporal.workflows import Workflows
from perdure.runtime.wakes.watcher import Watcher

log = logging.getLogger(__name__)

_PROBE_SECONDS = 5


class Operator:
    def __init__(self, startup: Startup, temporal: TemporalSettings) -> None:
        self._startup, self._settings = startup, startup.settings
        self._temporal = configuration(temporal)
        self._watchers: list[Watcher] = []
        self._outage = ""
        startup.health.outages.append(lambda: filter(None, [self._outage]))
        gauges.of_workflows(startup.gauges, self._watchers, lambda: bool(self._watchers) and not self._outage)

    async def run(self, runtime: Runtime | None = None) -> None:
        """Runs in the start-up's block until it is cancelled. A mistake in the configuration raises `UsageError`."""
        startup, settings, pulse = self._startup, self._settings, Pulse()
        for binding in startup.bindings:
            gauges.of_controller(startup.gauges, binding)
        client = await waits.for_temporal(self._temporal, runtime, startup.health)
        for binding in startup.bindings:
            workflows = Workflows(client, binding.controller, startup.cluster_id)
            self._watchers.append(Watcher(binding, workflows, settings.audit_interval))
        await self._register()
        # Workflow code only computes, so more threads would only compete for the interpreter.
        threads = ThreadPoolExecutor(2, thread_name_prefix="workflow")
        startup.stack.callback(threads.shutdown, wait=False)
        startup.start([("the pulse", pulse.run), ("the probe of Temporal", self._probe)])
        work = partial(worker.work, pulse=pulse, threads=threads, max_cached_workflows=settings.max_cached_workflows)
        startup.start(self._each("the worker", work), excused=lambda: bool(self._outage))
        await self._lead(startup.clusters)
        await startup.finish()
        where = f"cluster {startup.cluster_id}, with Temporal at {self._temporal['target_host']}"
        log.info("running %s for %s", ", ".join(self._names), where)
        await asyncio.Future()

    @property
    def _names(self) -> list[str]:
        return [binding.controller.name for binding in self._startup.bindings]

    async def _lead(self, clusters: Clusters) -> None:
        leading = asyncio.Event()
        following = asyncio.Event()

        def lead(now: bool) -> None:
            (leading if now else following).set()
            (following if now else leading).clear()

        async def while_leading(watcher: Watcher) -> None:
            while await leading.wait():
                async with asyncio.TaskGroup() as tasks:
                    sending = tasks.create_task(watcher.run())
                    await following.wait()
                    sending.cancel()

        if self._settings.leader_elect:
            namespace = (
                self._settings.leader_elect_namespace or (await clusters.local.credentials.connection()).namespace
            )
            lease = Key(namespace, "-".join(["perdure", *sorted(self._names)])[:253].rstrip("-"))
            seconds = self._settings.leader_elect_lease_duration
            election = Election(clusters.local, lease, seconds, lead, able=lambda: not self._outage)
            self._startup.start([("the leader election", election.run)])
        else:
            lead(True)
        self._startup.start(self._each("the watcher", while_leading))

    async def _probe(self) -> None:
        """Notices that Temporal is away or has lost its database. Either is followed by an audit."""
        client, known = self._watchers[0].workflows.client, ""
        while True:
            try:
                found = await namespace_id(client)
            except (Away, UsageError) as error:
                if not self._outage:
                    log.warning("%s; waiting for it", error)
                self._outage = str(error)
            else:
                if self._outage or known not in ("", found):
                    log.info("Temporal is back%s", "" if known in ("", found) else ", without its workflows")
                    await self._register()
                    for watcher in self._watchers:
                        watcher.audit.now()
                self._outage, known = "", found
            await asyncio.sleep(1 if self._outage else _PROBE_SECONDS)

    async def _register(self) -> None:
        searchable = await register_search_attributes(self._watchers[0].workflows.client)
        for watcher in self._watchers:
            watcher.workflows.searchable = searchable

    def _each(self, role: str, run: Callable[[Watcher], Awaitable[object]]) -> Parts:
        return [(f"{role} of {watcher.binding.controller.name}", partial(run, watcher)) for watcher in self._watchers]
