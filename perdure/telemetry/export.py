"""Sets up what is exported. Unless something is, no SDK is imported and no metric of Temporal's is kept."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from temporalio.runtime import MetricBuffer, MetricBufferDurationFormat, Runtime, TelemetryConfig

from perdure.telemetry import core_logs
from perdure.telemetry.metrics import Gauges
from perdure.telemetry.variables import exporters

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 3  # a collector that is away must not hold up a restart
_BUFFERED_UPDATES = 50_000  # drained every second


@asynccontextmanager
async def exporting(gauges: Gauges, *, prometheus: bool) -> AsyncIterator[Runtime]:
    """Gives the runtime that Temporal's client must use for the SDK's own logs and metrics to join ours.

    It sets the providers of the whole process, so only a program's entry point may use it.
    """
    traces, metrics = exporters(os.environ, served=prometheus)
    measured = prometheus or bool(metrics)
    buffer = MetricBuffer(_BUFFERED_UPDATES, MetricBufferDurationFormat.SECONDS) if measured else None
    runtime = Runtime(
        telemetry=TelemetryConfig(logging=core_logs.forwarding(), metrics=buffer, attach_service_name=False)
    )
    async with AsyncExitStack() as stack:
        shutdowns: list[Callable[[], object]] = []
        stack.enter_context(_flushing(shutdowns))
        if traces:
            from perdure.telemetry.providers import start_traces

            shutdowns.append(start_traces(traces).shutdown)
        if buffer:
            from temporalio.contrib.opentelemetry import MetricsExporter

            from perdure.telemetry.providers import start_metrics

            provider = start_metrics(metrics, gauges, prometheus=prometheus)
            shutdowns.append(provider.shutdown)
            await stack.enter_async_context(MetricsExporter(buffer, provider))
        yield runtime


@contextmanager
def _flushing(shutdowns: Sequence[Callable[[], object]]) -> Iterator[None]:
    try:
        yield
    finally:
        threads = [threading.Thread(target=shutdown, daemon=True) for shutdown in shutdowns]
        deadline = time.monotonic() + _FLUSH_SECONDS
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        if any(thread.is_alive() for thread in threads):
            log.warning("the last traces and metrics are lost: the collector did not take them in %s s", _FLUSH_SECONDS)
