"""The metrics in Prometheus's text format."""

from __future__ import annotations

import threading
from collections.abc import Iterator

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector

from perdure.telemetry.metrics import Gauges

# Two scrapes at once would take each other's readings from the SDK, and repeat or lack whole families.
_scraping = threading.Lock()


def reader() -> PrometheusMetricReader:
    return PrometheusMetricReader(scope_info_enabled=False)


def scrape(gauges: Gauges) -> bytes:
    with _scraping:
        return generate_latest() + generate_latest(_Collector(gauges))


class _Collector(Collector):
    def __init__(self, gauges: Gauges) -> None:
        self._gauges = gauges

    def collect(self) -> Iterator[Metric]:
        for name, description, counter, series in self._gauges.read():
            family = Metric(name, description, "counter" if counter else "gauge")
            for value, labels in series:
                family.add_sample(f"{name}_total" if counter else name, labels, value)
            yield family
