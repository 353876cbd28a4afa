"""The metrics that are read from memory when they are collected, which happens in another thread."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import get_args

from perdure.durable.messages import Phase
from perdure.engine.binding import Binding
from perdure.kube.informer import Informer
from perdure.runtime.wakes.watcher import Watcher
from perdure.telemetry.metrics import Gauges, Series


def of_watches(gauges: Gauges, bindings: Sequence[Binding]) -> None:
    def each(value: Callable[[Informer], float]) -> Series:
        for binding in bindings:
            for name, informer in binding.needed().items():
                yield value(informer), {"controller": binding.controller.name, "watch": name}

    healthy = partial(each, lambda informer: informer.synced and not informer.error)
    gauges.add("perdure_watch_up", "Whether a watch keeps the cache current.", healthy)
    sizes = partial(each, lambda informer: len(informer.store.objects))
    gauges.add("perdure_watch_objects", "Objects in the cache.", sizes)
    restarts = partial(each, lambda informer: informer.restarts)
    gauges.add("perdure_watch_restarts", "Watches that broke or expired.", restarts, counter=True)


def of_workflows(gauges: Gauges, watchers: Sequence[Watcher], temporal_up: Callable[[], bool]) -> None:
    """`watchers` may still be empty: it fills once Temporal answers."""

    def each(value: Callable[[Watcher], float]) -> Series:
        return [(value(watcher), {"controller": watcher.binding.controller.name}) for watcher in watchers]

    def phases() -> Series:
        for watcher in filter(lambda watcher: watcher.running, watchers):
            gists = list(watcher.dispatcher.roster.open.values())
            counts = Counter((gist[0], gist[3]) if gist else ("Reconciling", False) for gist in gists)
            for phase in filter(lambda phase: phase != "Gone", get_args(Phase)):
                for deleting in (False, True):
                    labels = {"controller": watcher.binding.controller.name, "phase": phase}
                    yield counts[phase, deleting], {**labels, "deleting": str(deleting).lower()}

    gauges.add("perdure_objects", "Objects by phase, from the replica that sends wakes.", phases)
    gauges.add("perdure_leader", "Whether this replica sends wakes.", partial(each, lambda watcher: watcher.running))
    depths = partial(each, lambda watcher: len(watcher.dispatcher.queue))
    gauges.add("perdure_queue_depth", "Objects that wait to be compared or woken.", depths)
    gauges.add("perdure_temporal_up", "Whether Temporal answers.", lambda: [(temporal_up(), {})])


def of_controller(gauges: Gauges, binding: Binding) -> None:
    for own in binding.controller.gauges:
        gauges.add(own.name, own.description, partial(_when_synced, binding, partial(own.read, binding)))


def _when_synced(binding: Binding, read: Callable[[], Series]) -> Series:
    return read() if binding.informers[binding.controller.kind].synced else ()
