"""Starts every part of the operator, and stops them in order."""

from __future__ import annotations

import asyncio
import gc
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack
from functools import partial

from perdure.base.errors import UsageError
from perdure.engine.attempts import Pulse
from perdure.engine.binding import Binding, watch_name
from perdure.kube.clusters import Clusters
from perdure.kube.lease import Election
from perdure.objects.kind import LOCAL, Key
from perdure.runtime import gauges, startup, worker
from perdure.runtime.health import Health
from perdure.runtime.settings import ClusterSettings, RunSettings
from perdure.runtime.temporal.client import (
    Away,
    configuration,
    namespace_id,
    register_search_attributes,
)
from perdure.runtime.temporal.settings import TemporalSettings
from perdure.runtime.temporal.workflows import Workflows
from perdure.runtime.wakes.watcher import Watcher, first_lists
from perdure.sdk.controller import Controller
from perdure.sdk.settings import Settings
from perdure.telemetry.export import exporting

log = logging.getLogger(__name__)

_PROBE_SECONDS = 5

_Parts = Iterable[tuple[str, Callable[[], Awaitable[object]]]]


class Operator:
    def __init__(
        self,
        controllers: Mapping[Controller, Settings],
        cluster: ClusterSettings,
        temporal_settings: TemporalSettings,
        settings: RunSettings,
    ) -> None:
        self._controllers, self._cluster, self._settings = controllers, cluster, settings
        self._temporal = configuration(temporal_settings)
        self._names = [controller.name for controller in controllers]
        self._health = Health()
        self._bindings: list[Binding] = []
        self._watchers: list[Watcher] = []
        self._outage = ""
        self._stack = AsyncExitStack()

    async def run(self) -> None:
        """Runs until it is cancelled. A mistake in the configuration raises `UsageError`."""
        settings, health, pulse = self._settings, self._health, Pulse()
        async with self._stack as stack:
            clusters = await stack.enter_async_context(self._cluster.clusters(settings.watch_timeout))
            self._bindings += [Binding(each, own, clusters) for each, own in self._controllers.items()]
            await clusters.load_credentials()
            for controller, own in self._controllers.items():
                for warning in own.warnings():
                    log.warning("%s: %s", controller.name, warning)
            runtime = await stack.enter_async_context(exporting(prometheus=bool(settings.metrics_bind_address)))
            await self._serve()
            cluster_id = await startup.for_cluster(clusters, health)
            watches = clusters.informers.values()
            self._start((f"the watch of {watch_name(each.selection.kind)}", each.run) for each in watches)
            client = await startup.for_temporal(self._temporal, runtime, health)
            for binding in self._bindings:
                workflows = Workflows(client, binding.controller, cluster_id)
                self._watchers.append(Watcher(binding, workflows, settings.audit_interval))
            await self._register()
            # What exists now stays for good, so the collector need not look at it again.
            gc.freeze()
            # Collections are rare, to save CPU. Every third is a full one, since each run that ends is an old cycle.
            gc.set_threshold(10_000, 0, 0)
            self._start([("the pulse", pulse.run), ("the probe of Temporal", self._probe)])
            work = partial(worker.work, pulse=pulse, max_cached_workflows=settings.max_cached_workflows)
            self._start(self._each("the worker", work), excused=lambda: bool(self._outage))
            await self._lead(clusters)
            await asyncio.gather(*map(first_lists, self._bindings))
            health.starting = ""
            where = f"cluster {cluster_id}, with Temporal at {self._temporal['target_host']}"
            log.info("running %s for %s", ", ".join(self._names), where)
            await asyncio.Future()

    async def _serve(self) -> None:
        self._health.outages += [lambda: filter(None, [self._outage]), partial(self._broken_watches, local=True)]
        self._health.notes.append(partial(self._broken_watches, local=False))
        gauges.register(self._bindings, self._watchers, lambda: bool(self._watchers) and not self._outage)
        if self._settings.health_probe_bind_address or self._settings.metrics_bind_address:
            from perdure.runtime.server import serve

            await self._stack.enter_async_context(serve(self._settings, self._health))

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
            self._start([("the leader election", election.run)])
        else:
            lead(True)
        self._start(self._each("the watcher", while_leading))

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

    def _broken_watches(self, *, local: bool) -> Iterator[str]:
        for binding in self._bindings:
            for kind, informer in binding.needed().items():
                if informer.error and (kind.cluster == LOCAL) == local:
                    yield f"{binding.controller.name} {informer.error}"

    def _each(self, role: str, run: Callable[[Watcher], Awaitable[object]]) -> _Parts:
        return [(f"{role} of {watcher.binding.controller.name}", partial(run, watcher)) for watcher in self._watchers]

    def _start(self, parts: _Parts, excused: Callable[[], bool] = lambda: False) -> None:
        """These parts stop together, before those that were started earlier."""
        tasks = [asyncio.create_task(self._health.supervise(name, run, excused)) for name, run in parts]

        async def stop() -> None:
            for task in tasks:
                task.cancel()
            # A worker cannot finish its shutdown while Temporal is away.
            await asyncio.wait(tasks, timeout=1 if self._outage else worker.GRACE.total_seconds() + 3)

        self._stack.push_async_callback(stop)
