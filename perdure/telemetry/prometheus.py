"""The metrics in Prometheus's text format."""

from __future__ import annotations

import threading
from collections.abc import Iterator

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from prometheus_client import REGISTRY, Metric, generate_latest
from prometheus_client.registry import Collector

from perdure.telemetry import metrics

# Two scrapes at once would take each other's readings from the SDK, and repeat or lack whole families.
_scraping = threading.Lock()


def reader() -> PrometheusMetricReader:
    REGISTRY.register(_Gauges())
    return PrometheusMetricReader(scope_info_enabled=False)


def scrape() -> bytes:
    with _scraping:
        return generate_latest()


class _Gauges(Collector):
    def collect(self) -> Iterator[Metric]:
        for name, description, series in metrics.read_gauges():
            family = Metric(name, description, "gauge")
            for value, labels in series:
                family.add_sample(name, labels, value)
            yield family
