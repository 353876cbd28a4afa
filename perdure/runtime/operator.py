"""Starts the parts that work with Temporal: the workers, the watchers and the leader election."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

from temporalio.runtime import Runtime

from perdure.base.errors import UsageError
from perdure.engine.attempts import Pulse
from perdure.kube.clusters import Clusters
from perdure.kube.lease import Election
from perdure.objects.kind import Key
from perdure.runtime import gauges, waits
from perdure.runtime.startup import Parts, Startup
from perdure.runtime.temporal.client import namespace_id
from perdure.runtime.temporal.connection import Connection
from perdure.runtime.temporal.failures import Away
from perdure.runtime.temporal.indexer import Indexer
from perdure.runtime.temporal.limits import Limiter, Limits
from perdure.runtime.temporal.releases import Release
from perdure.runtime.temporal.settings import TemporalSettings
from perdure.runtime.temporal.workflows import Workflows
from perdure.runtime.wakes.pacer import STICKY_SECONDS
from perdure.runtime.wakes.watcher import Watcher
from perdure.runtime.worker import Workers

log = logging.getLogger(__name__)

_PROBE_SECONDS = 5


class Operator:
    def __init__(self, startup: Startup, temporal: TemporalSettings, chosen: Sequence[str] = ()) -> None:
        """`chosen` are the controllers as `--controllers` names them."""
        self._chosen = chosen
        self._startup, self._settings = startup, startup.settings
        self._temporal = Connection(temporal)
        self._watchers: list[Watcher] = []
        self._outage = ""
        startup.health.outages.append(lambda: filter(None, [self._outage]))
        gauges.of_workflows(startup.gauges, self._watchers, lambda: bool(self._watchers) and not self._outage)

    async def run(self, runtime: Runtime | None = None) -> None:
        """Runs in the start-up's block until it is cancelled. A mistake in the configuration raises `UsageError`."""
        startup, settings, temporal, pulse = self._startup, self._settings, self._temporal, Pulse()
        for binding in startup.bindings:
            gauges.of_controller(startup.gauges, binding)
        await waits.for_temporal(partial(temporal.open, runtime), startup.health)
        for binding in startup.bindings:
            workflows = Workflows(temporal.client, binding.controller, startup.cluster_id)
            startup.stack.enter_context(temporal.shared_with(workflows))
            self._watchers.append(Watcher(binding, workflows, settings.audit_interval))
        indexer = Indexer([each.workflows for each in self._watchers], self._leads, settings.audit_interval)
        await indexer.register()
        # Workflow code only computes, so more threads would only compete for the interpreter.
        threads = ThreadPoolExecutor(2, thread_name_prefix="workflow")
        startup.stack.callback(threads.shutdown, wait=False)
        startup.start([("the pulse", pulse.run), ("the probe of Temporal", partial(self._probe, indexer))])
        startup.start([("the renewal of Temporal's credentials", temporal.renew), ("the indexer", indexer.run)])
        self._share_limits(threads)
        releases = {each: Release(each.workflows, (self._chosen, each.binding.settings)) for each in self._watchers}
        workers = Workers(temporal, pulse, threads, settings.max_cached_workflows)
        runners = [each for each in self._watchers if each.binding.controller.workflow.procedures]
        working = [
            *self._each("the worker", lambda each: workers.for_objects(each, releases[each])),
            *self._each("the worker of the runs", lambda each: workers.for_runs(each, releases[each]), runners),
        ]
        startup.start(working, excused=lambda: bool(self._outage))
        startup.start(self._each("the lookout", lambda each: each.binding.lookout.run(each.wake_reader)))
        await self._lead(startup.clusters)
        await startup.finish()
        where = f"cluster {startup.cluster_id}, with Temporal at {temporal.address}"
        log.info("running %s for %s", ", ".join(self._names), where)
        await asyncio.Future()

    @property
    def _names(self) -> list[str]:
        return [binding.controller.name for binding in self._startup.bindings]

    def _share_limits(self, threads: ThreadPoolExecutor) -> None:
        limits, bindings = Limits(self._temporal, self._startup.cluster_id), self._startup.bindings
        limited = [each for each in bindings if any(step.limit for step in each.controller.workflow.steps.values())]
        for binding in limited:
            binding.pace.limiter = Limiter(limits, binding.controller.name)
        if limited:
            work = partial(limits.work, threads, timedelta(seconds=STICKY_SECONDS))
            self._startup.start([("the worker of the limits", work)], excused=lambda: bool(self._outage))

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

    async def _probe(self, indexer: Indexer) -> None:
        """Notices that Temporal is away or has lost its database. Either is followed by an audit."""
        known = ""
        while True:
            try:
                found = await namespace_id(self._temporal.client)
            except (Away, UsageError) as error:
                if not self._outage:
                    log.warning("%s; waiting for it", error)
                self._outage = str(error)
            else:
                if self._outage or known not in ("", found):
                    log.info("Temporal is back%s", "" if known in ("", found) else ", without its workflows")
                    await indexer.register()
                    indexer.now()
                    for watcher in self._watchers:
                        watcher.audit_now()
                self._outage, known = "", found
            await asyncio.sleep(1 if self._outage else _PROBE_SECONDS)

    def _leads(self, workflows: Workflows) -> bool:
        return any(watcher.running and watcher.workflows is workflows for watcher in self._watchers)

    def _each(self, role: str, run: Callable[[Watcher], Awaitable[object]], some: list[Watcher] | None = None) -> Parts:
        watchers = self._watchers if some is None else some
        return [(f"{role} of {watcher.binding.controller.name}", partial(run, watcher)) for watcher in watchers]
