"""The metrics that are read from memory when they are collected, which happens in another thread."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import get_args

from opentelemetry.metrics import CallbackOptions, Observation

from perdure.durable.messages import Phase
from perdure.engine.binding import Binding, watch_name
from perdure.kube.informer import Informer
from perdure.runtime.watcher import Watcher
from perdure.telemetry.metrics import METER

log = logging.getLogger(__name__)

Series = Iterable[tuple[float, Mapping[str, str]]]


def register(bindings: Sequence[Binding], watchers: Sequence[Watcher], temporal_up: Callable[[], bool]) -> None:
    """`watchers` may still be empty: it fills once Temporal answers."""

    def each_watch(value: Callable[[Informer], float]) -> Series:
        for binding in bindings:
            for kind, informer in binding.informers.items():
                if not (informer.missing and binding.controller.watched[kind].optional):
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

    _gauge("perdure_objects", "Objects by phase, from the replica that sends wakes.", phases)
    _gauge("perdure_leader", "Whether this replica sends wakes.", partial(each_watcher, lambda each: each.running))
    depths = partial(each_watcher, lambda each: len(each.dispatcher.queue))
    _gauge("perdure_queue_depth", "Objects that wait to be compared or woken.", depths)
    healthy = partial(each_watch, lambda informer: informer.synced and not informer.error)
    _gauge("perdure_watch_up", "Whether a watch keeps the cache current.", healthy)
    sizes = partial(each_watch, lambda informer: len(informer.store.objects))
    _gauge("perdure_watch_objects", "Objects in the cache.", sizes)
    _gauge("perdure_temporal_up", "Whether Temporal answers.", lambda: [(temporal_up(), {})])
    restarts = _observer("perdure_watch_restarts", partial(each_watch, lambda informer: informer.restarts))
    METER.create_observable_counter("perdure_watch_restarts", [restarts], description="Watches that broke or expired.")
    for binding in bindings:
        for gauge in binding.controller.gauges:
            _gauge(gauge.name, gauge.description, partial(_when_synced, binding, partial(gauge.read, binding)))


def _when_synced(binding: Binding, read: Callable[[], Series]) -> Series:
    return read() if binding.informers[binding.controller.kind].synced else ()


def _gauge(name: str, description: str, read: Callable[[], Series]) -> None:
    METER.create_observable_gauge(name, [_observer(name, read)], description=description)


def _observer(name: str, read: Callable[[], Series]) -> Callable[[CallbackOptions], Iterable[Observation]]:
    def observe(_: CallbackOptions) -> Iterator[Observation]:
        try:
            yield from [Observation(float(value), dict(labels)) for value, labels in read()]
        except Exception as error:
            log.warning("cannot read the metric %s: %r", name, error)

    return observe
