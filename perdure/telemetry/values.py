"""Reads the values of OTEL_ variables as the specification says, since the SDK fails on many that it should ignore."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, MutableMapping
from importlib.metadata import entry_points

log = logging.getLogger(__name__)

Environ = MutableMapping[str, str]

_OTLP = "EXPORTER_OTLP_(TRACES_|METRICS_)?"
_CHOICES = {
    f"SDK_DISABLED|{_OTLP}INSECURE": ("true", "false"),
    f"{_OTLP}PROTOCOL": ("http/protobuf", "grpc"),
    f"{_OTLP}COMPRESSION": ("gzip", "deflate", "none"),
    f"{_OTLP}TEMPORALITY_PREFERENCE": ("cumulative", "delta", "lowmemory"),
    f"{_OTLP}DEFAULT_HISTOGRAM_AGGREGATION": ("explicit_bucket_histogram", "base2_exponential_bucket_histogram"),
}
_LISTS = {
    "OTEL_TRACES_EXPORTER": ("otlp", "console", "none"),
    "OTEL_METRICS_EXPORTER": ("otlp", "console", "prometheus", "none"),
}
_NUMBERS = {
    r"\w+_(COUNT|LENGTH)_LIMIT|BSP_SCHEDULE_DELAY": (r"\d{1,12}", "a whole number"),
    r"BSP_(MAX_\w+_SIZE|EXPORT_TIMEOUT)|METRIC_EXPORT_(INTERVAL|TIMEOUT)": (
        r"0*[1-9]\d{0,11}",
        "a whole number above 0",
    ),
    f"{_OTLP}TIMEOUT": (r"(?=.*[1-9])\d{1,9}(\.\d+)?", "a number above 0"),
}
_PROVIDERS = ("OTEL_PYTHON_TRACER_PROVIDER", "OTEL_PYTHON_METER_PROVIDER")
_QUEUE, _BATCH, _USUAL_QUEUE, _USUAL_BATCH = "OTEL_BSP_MAX_QUEUE_SIZE", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 2048, 512


def tidy(environ: Environ) -> None:
    """Leaves each variable as the SDK takes it, or removes it. An empty one is unset, and a wrong one a warning."""
    for name in [name for name in environ if name.startswith("OTEL_")]:
        given = environ.pop(name).strip()
        if value := given and _usable(name, given):
            environ[name] = value
    queue = int(environ.get(_QUEUE, _USUAL_QUEUE))
    if int(environ.get(_BATCH, _USUAL_BATCH)) > queue:
        if _BATCH in environ:
            log.warning("%s is lowered to the size of the queue, %d", _BATCH, queue)
        environ[_BATCH] = str(queue)


def _usable(name: str, value: str) -> str:
    if name in _PROVIDERS:
        return _ignored(name, value, "Perdure sets up its own providers")
    if name == "OTEL_PROPAGATORS":
        return _chosen(name, value.split(","), [*sorted(entry_points(group="opentelemetry_propagator").names), "none"])
    if name in _LISTS:
        return _chosen(name, value.split(","), _LISTS[name])
    for names, choices in _CHOICES.items():
        if re.fullmatch(f"OTEL_({names})", name):
            return _chosen(name, [value], choices)
    for names, (form, meaning) in _NUMBERS.items():
        if re.fullmatch(f"OTEL_({names})", name) and not re.fullmatch(form, value, re.ASCII):
            return _ignored(name, value, f"expected {meaning}")
    return value


def _chosen(name: str, words: list[str], choices: Collection[str]) -> str:
    given = dict.fromkeys(filter(None, (word.strip().lower() for word in words)))
    for word in given:
        if word not in choices:
            _ignored(name, word, f"choose from {', '.join(choices)}")
    return ",".join(word for word in given if word in choices)


def _ignored(name: str, value: str, why: str) -> str:
    log.warning("%s: %r is ignored: %s", name, value, why)
    return ""
