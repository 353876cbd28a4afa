"""The metrics that are read from memory when they are collected, which happens in another thread."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import get_args

from opentelemetry.metrics import CallbackOptions, Observation

from perdure.durable.messages import Phase
from perdure.engine.binding import Binding, watch_name
from perdure.kube.informer import Informer
from perdure.runtime.wakes.watcher import Watcher
from perdure.telemetry.metrics import METER, Series, gauge


def register(bindings: Sequence[Binding], watchers: Sequence[Watcher], temporal_up: Callable[[], bool]) -> None:
    """`watchers` may still be empty: it fills once Temporal answers."""

    def each_watch(value: Callable[[Informer], float]) -> Series:
        for binding in bindings:
            for kind, informer in binding.needed().items():
                yield value(informer), {"controller": binding.controller.name, "watch": watch_name(kind)}

    def each_watcher(value: Callable[[Watcher], float]) -> Series:
        return [(value(watcher), {"controller": watcher.binding.controller.name}) for watcher in watchers]

    def phases() -> Series:
        for watcher in filter(lambda watcher: watcher.running, watchers):
            gists = list(watcher.dispatcher.roster.open.values())
            counts = Counter((gist[0], gist[3]) if gist else ("Reconciling", False) for gist in gists)
            for phase in filter(lambda phase: phase != "Gone", get_args(Phase)):
                for deleting in (False, True):
                    labels = {"controller": watcher.binding.controller.name, "phase": phase}
                    yield counts[phase, deleting], {**labels, "deleting": str(deleting).lower()}

    def restarts(_: CallbackOptions) -> list[Observation]:
        return [Observation(count, dict(labels)) for count, labels in each_watch(lambda informer: informer.restarts)]

    gauge("perdure_objects", "Objects by phase, from the replica that sends wakes.", phases)
    gauge("perdure_leader", "Whether this replica sends wakes.", partial(each_watcher, lambda each: each.running))
    depths = partial(each_watcher, lambda each: len(each.dispatcher.queue))
    gauge("perdure_queue_depth", "Objects that wait to be compared or woken.", depths)
    healthy = partial(each_watch, lambda informer: informer.synced and not informer.error)
    gauge("perdure_watch_up", "Whether a watch keeps the cache current.", healthy)
    sizes = partial(each_watch, lambda informer: len(informer.store.objects))
    gauge("perdure_watch_objects", "Objects in the cache.", sizes)
    gauge("perdure_temporal_up", "Whether Temporal answers.", lambda: [(temporal_up(), {})])
    METER.create_observable_counter("perdure_watch_restarts", [restarts], description="Watches that broke or expired.")
    for binding in bindings:
        for own in binding.controller.gauges:
            gauge(own.name, own.description, partial(_when_synced, binding, partial(own.read, binding)))


def _when_synced(binding: Binding, read: Callable[[], Series]) -> Series:
    return read() if binding.informers[binding.controller.kind].synced else ()
