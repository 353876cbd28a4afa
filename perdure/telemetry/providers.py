"""The OpenTelemetry SDK's providers, with their exporters."""

from __future__ import annotations

import logging
import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version
from typing import Any

from opentelemetry.metrics import Histogram, set_meter_provider
from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
from opentelemetry.sdk.metrics.export import (
    AggregationTemporality,
    ConsoleMetricExporter,
    Gauge,
    Metric,
    MetricProducer,
    MetricReader,
    NumberDataPoint,
    PeriodicExportingMetricReader,
    ScopeMetrics,
    Sum,
)
from opentelemetry.sdk.metrics.view import ExplicitBucketHistogramAggregation, View
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from perdure.telemetry import metrics, traces
from perdure.telemetry.variables import Exporter, Signal, option

log = logging.getLogger(__name__)


def start_traces(exporters: Sequence[Exporter]) -> TracerProvider:
    provider = TracerProvider(resource=_resource(), shutdown_on_exit=False)
    for name in exporters:
        with _optional("traces"):
            exporter = ConsoleSpanExporter() if name == "console" else _otlp(name, "TRACES")
            provider.add_span_processor(BatchSpanProcessor(exporter))
    traces.start(provider)
    return provider


def start_metrics(exporters: Sequence[Exporter], gauges: metrics.Gauges, *, prometheus: bool) -> MeterProvider:
    readers: list[MetricReader] = []
    if prometheus:
        from perdure.telemetry.prometheus import reader

        readers.append(reader())
    for name in exporters:
        with _optional("metrics"):
            exporter = ConsoleMetricExporter() if name == "console" else _otlp(name, "METRICS")
            readers.append(PeriodicExportingMetricReader(exporter, metric_producers=[_Producer(gauges)]))
    # The default buckets are meant for milliseconds.
    seconds = ExplicitBucketHistogramAggregation(metrics.SECONDS)
    views = [View(instrument_type=Histogram, meter_name="temporalio", instrument_unit="s", aggregation=seconds)]
    provider = MeterProvider(
        readers, _resource(), exemplar_filter=AlwaysOffExemplarFilter(), shutdown_on_exit=False, views=views
    )
    set_meter_provider(provider)
    return provider


class _Producer(MetricProducer):
    def __init__(self, gauges: metrics.Gauges) -> None:
        self._gauges, self._began = gauges, time.time_ns()

    def produce(self, timeout_millis: float = 10_000) -> list[ScopeMetrics]:
        now, found = time.time_ns(), []
        for name, description, counter, series in self._gauges.read():
            points = [NumberDataPoint(labels, self._began if counter else 0, now, value) for value, labels in series]
            data = Sum(points, AggregationTemporality.CUMULATIVE, is_monotonic=True) if counter else Gauge(points)
            found.append(Metric(name, description, "", data))
        return [ScopeMetrics(InstrumentationScope("perdure.gauges"), found, "")]


def _otlp(protocol: str, signal: Signal) -> Any:
    module, name = ("trace", "OTLPSpanExporter") if signal == "TRACES" else ("metric", "OTLPMetricExporter")
    exporter = getattr(import_module(f"opentelemetry.exporter.otlp.proto.{protocol}.{module}_exporter"), name)
    if protocol == "http":
        return exporter()
    # Left to read the variable itself, this one fails on all but gzip, even on the standard's `none`.
    ways = import_module("grpc").Compression
    wanted = option(signal, "COMPRESSION", os.environ)[1]
    return exporter(compression={"gzip": ways.Gzip, "deflate": ways.Deflate}.get(wanted, ways.NoCompression))


def _resource() -> Resource:
    """Replicas need an instance id, or their series would overwrite each other."""
    ours = {
        "service.name": "perdure",
        "service.version": version("perdure"),
        "service.instance.id": f"{os.getpid()}@{socket.gethostname()}",  # as Temporal names the worker
    }
    return Resource.create(ours).merge(OTELResourceDetector().detect())


@contextmanager
def _optional(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the SDK has no error class for its settings
        log.warning("%s are not sent, since the OTEL_ variables cannot be used: %s", what, error)
