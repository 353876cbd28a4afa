"""Which exporters the standard OTEL_ variables ask for. The exporters read the other variables themselves."""

from __future__ import annotations

import logging
import re
from importlib.util import find_spec
from typing import Literal
from urllib.parse import unquote

from perdure.base.redaction import conceal
from perdure.telemetry.values import Environ, tidy

log = logging.getLogger(__name__)

Signal = Literal["TRACES", "METRICS"]
Exporter = Literal["http", "grpc", "console"]


def exporters(environ: Environ, *, served: bool) -> tuple[list[Exporter], list[Exporter]]:
    """Those for traces, and those for metrics. What cannot be used is a warning, and is removed from `environ`.

    Unlike in the standard, nothing is sent unless an endpoint or an exporter is named. `served` says that /metrics is
    served, which is all that the exporter `prometheus` can mean.
    """
    tidy(environ)
    if environ.get("OTEL_SDK_DISABLED") == "true":
        return [], []
    if "prometheus" in environ.get("OTEL_METRICS_EXPORTER", "") and not served:
        log.warning("OTEL_METRICS_EXPORTER names prometheus, which does nothing without --metrics-bind-address")
    return _exporters("TRACES", environ), _exporters("METRICS", environ)


def option(signal: Signal, name: str, environ: Environ) -> tuple[str, str]:
    """The variable that decides an option of OTLP, and its value."""
    own, general = f"OTEL_EXPORTER_OTLP_{signal}_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    variable = own if own in environ else general
    return variable, environ.get(variable, "")


def _exporters(signal: Signal, environ: Environ) -> list[Exporter]:
    named = environ.get(f"OTEL_{signal}_EXPORTER", "")
    found: list[Exporter] = []
    if "otlp" in named or (not named and option(signal, "ENDPOINT", environ)[1]):
        found += _otlp(signal, environ)
    if "console" in named:
        found.append("console")
    return found


def _otlp(signal: Signal, environ: Environ) -> list[Exporter]:
    # The exporters log a header that they cannot parse.
    for header in option(signal, "HEADERS", environ)[1].split(","):
        value = header.split("=", 1)[-1]
        conceal(value)
        conceal(unquote(value))
    variable, protocol = option(signal, "PROTOCOL", environ)
    if protocol != "grpc":
        return ["http"] if _has_url(signal, environ) else []
    if _has_grpc():
        return ["grpc"]
    log.warning("%s are not sent: %s is grpc, which needs: pip install 'perdure[grpc]'", signal.lower(), variable)
    return []


def _has_url(signal: Signal, environ: Environ) -> bool:
    variable, endpoint = option(signal, "ENDPOINT", environ)
    if not endpoint or re.match(r"https?://[^/]", endpoint, re.I):
        return True
    log.warning("%s is ignored for %s: expected a URL such as http://HOST:4318", variable, signal.lower())
    if signal not in variable:  # the other signal may use it, over gRPC
        return False
    del environ[variable]
    return bool(option(signal, "ENDPOINT", environ)[1]) and _has_url(signal, environ)


def _has_grpc() -> bool:
    return find_spec("opentelemetry.exporter.otlp.proto.grpc") is not None
