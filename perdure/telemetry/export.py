"""Sets up the exporters. The OpenTelemetry SDK is imported only if something is exported."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from temporalio.runtime import Runtime


@asynccontextmanager
async def exporting(*, prometheus: bool) -> AsyncIterator[Runtime | None]:
    """Gives the runtime that Temporal's client must use for the SDK's own metrics to be exported."""
    if prometheus:
        from opentelemetry import metrics
        from opentelemetry.exporter.prometheus import PrometheusMetricReader
        from opentelemetry.sdk.metrics import MeterProvider

        metrics.set_meter_provider(MeterProvider([PrometheusMetricReader(scope_info_enabled=False)]))
    yield None
