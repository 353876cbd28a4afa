"""The metrics that are counted as things happen. Those that are read when scraped are in `runtime.gauges`."""

from __future__ import annotations

from opentelemetry import metrics

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

METER = metrics.get_meter("perdure")

WAKES = METER.create_counter("perdure_wakes", description="Wakes that Temporal accepted.")
PASSES = METER.create_counter("perdure_passes", description="Passes, by the phase that they ended in.")
WRITES = METER.create_counter("perdure_writes", description="Changes made to Kubernetes objects and outside systems.")
STEP_FAILURES = METER.create_counter("perdure_step_failures", description="Attempts of steps that failed.")
STEP_DURATION = METER.create_histogram(
    "perdure_step_duration",
    unit="s",
    description="How long an attempt of a step took.",
    explicit_bucket_boundaries_advisory=_SECONDS,
)
CONVERGENCE = METER.create_histogram(
    "perdure_convergence",
    unit="s",
    description="From the first event of a change to the end of the pass that left nothing to do.",
    explicit_bucket_boundaries_advisory=_SECONDS,
)
