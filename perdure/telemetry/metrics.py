"""The metrics that are counted as things happen, and a place for those that are read when they are collected."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from opentelemetry import metrics

log = logging.getLogger(__name__)

Series = Iterable[tuple[float, Mapping[str, str]]]

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


def _meter() -> metrics.Meter:
    """The provider comes later. With this variable set, the API would load one now, and fail on an unknown name."""
    hidden = {name: os.environ.pop(name) for name in ["OTEL_PYTHON_METER_PROVIDER"] if name in os.environ}
    try:
        return metrics.get_meter("perdure")
    finally:
        os.environ.update(hidden)


_METER = _meter()

WAKES = _METER.create_counter("perdure_wakes", description="Wakes that Temporal accepted.")
PASSES = _METER.create_counter("perdure_passes", description="Passes, by the phase that they ended in.")
WRITES = _METER.create_counter("perdure_writes", description="Changes made to Kubernetes objects and outside systems.")
STEP_FAILURES = _METER.create_counter("perdure_step_failures", description="Attempts of steps that failed.")
STEP_DURATION = _METER.create_histogram(
    "perdure_step_duration",
    unit="s",
    description="How long an attempt of a step took.",
    explicit_bucket_boundaries_advisory=SECONDS,
)
CONVERGENCE = _METER.create_histogram(
    "perdure_convergence",
    unit="s",
    description="From the first event of a change until nothing was left to do, with retries and waits.",
    explicit_bucket_boundaries_advisory=SECONDS,
)
RUNS = _METER.create_counter("perdure_runs", description="Runs of procedures that have ended, by their outcome.")
RUN_DURATION = _METER.create_histogram(
    "perdure_run_duration",
    unit="s",
    description="How long a run of a procedure took, with its waits and its rollback.",
    explicit_bucket_boundaries_advisory=(1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 86400, 7 * 86400),
)


class Reading(NamedTuple):
    name: str
    description: str
    counter: bool
    """Its values only rise."""
    series: list[tuple[float, dict[str, str]]]


class Gauges:
    """The metrics that are read when they are collected, which happens in another thread.

    They bypass the SDK's gauges, which remember every series that they have ever had, and take only 2,000.
    """

    def __init__(self) -> None:
        self._known: dict[str, tuple[str, bool, list[Callable[[], Series]]]] = {}

    def add(self, name: str, description: str, read: Callable[[], Series], *, counter: bool = False) -> None:
        """Several may share a name."""
        self._known.setdefault(name, (description, counter, []))[2].append(read)

    def read(self) -> Iterator[Reading]:
        """Each that has a series now."""
        for name, (description, counter, readers) in list(self._known.items()):
            found: dict[frozenset[tuple[str, str]], float] = {}
            for read in readers:
                try:
                    found |= {frozenset((k, str(v)) for k, v in tags.items()): float(value) for value, tags in read()}
                except Exception as error:
                    log.warning("cannot read the metric %s: %r", name, error)
            if found:
                yield Reading(name, description, counter, [(value, dict(tags)) for tags, value in found.items()])
