"""The metrics that are counted as things happen, and a place for those that are read when they are collected."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping

from opentelemetry import metrics

log = logging.getLogger(__name__)

Series = Iterable[tuple[float, Mapping[str, str]]]

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

METER = metrics.get_meter("perdure")

WAKES = METER.create_counter("perdure_wakes", description="Wakes that Temporal accepted.")
PASSES = METER.create_counter("perdure_passes", description="Passes, by the phase that they ended in.")
WRITES = METER.create_counter("perdure_writes", description="Changes made to Kubernetes objects and outside systems.")
STEP_FAILURES = METER.create_counter("perdure_step_failures", description="Attempts of steps that failed.")
STEP_DURATION = METER.create_histogram(
    "perdure_step_duration",
    unit="s",
    description="How long an attempt of a step took.",
    explicit_bucket_boundaries_advisory=SECONDS,
)
CONVERGENCE = METER.create_histogram(
    "perdure_convergence",
    unit="s",
    description="From the first event of a change until nothing was left to do, with retries and waits.",
    explicit_bucket_boundaries_advisory=SECONDS,
)

# These bypass the SDK's gauges, which remember every series that they have ever had, and take only 2,000.
_gauges: dict[str, tuple[str, list[Callable[[], Series]]]] = {}


def gauge(name: str, description: str, read: Callable[[], Series]) -> None:
    """`read` is called in another thread. Several may share a name."""
    _gauges.setdefault(name, (description, []))[1].append(read)


def read_gauges() -> Iterator[tuple[str, str, list[tuple[float, dict[str, str]]]]]:
    """The name, description and present series of each gauge that has any."""
    for name, (description, readers) in list(_gauges.items()):
        found: dict[frozenset[tuple[str, str]], float] = {}
        for read in readers:
            try:
                found |= {frozenset((k, str(v)) for k, v in labels.items()): float(value) for value, labels in read()}
            except Exception as error:
                log.warning("cannot read the metric %s: %r", name, error)
        if found:
            yield name, description, [(value, dict(labels)) for labels, value in found.items()]
