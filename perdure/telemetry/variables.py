"""Which exporters the standard OTEL_ variables ask for. The exporters read the other variables themselves."""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Literal
from urllib.parse import unquote

from perdure.base.errors import UsageError
from perdure.base.redaction import conceal

Signal = Literal["TRACES", "METRICS"]
Exporter = Literal["http", "grpc", "console"]


def exporters(signal: Signal, environ: Mapping[str, str], *, served: bool) -> list[Exporter]:
    """Unlike in the standard, nothing is sent unless an endpoint or an exporter is named.

    `served` says that /metrics is served, which is all that the exporter `prometheus` can mean.
    """
    if environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    variable = f"OTEL_{signal}_EXPORTER"
    given = environ.get(variable, "").strip().lower() or ("otlp" if _otlp(signal, "ENDPOINT", environ)[1] else "none")
    found: list[Exporter] = []
    for name in dict.fromkeys(map(str.strip, given.split(","))):
        if name == "otlp":
            found.append(_protocol(signal, environ))
        elif name == "console":
            found.append("console")
        elif name == "prometheus" and signal == "METRICS":
            if not served:
                raise UsageError(f"{variable} names prometheus: give --metrics-bind-address as well")
        elif name != "none":
            raise UsageError(f"{variable}: there is no exporter {name!r}: choose from otlp, console and none")
    return found


def _protocol(signal: Signal, environ: Mapping[str, str]) -> Exporter:
    # The exporters log a header that they cannot parse.
    for header in _otlp(signal, "HEADERS", environ)[1].split(","):
        value = header.split("=", 1)[-1]
        conceal(value)
        conceal(unquote(value))
    variable, protocol = _otlp(signal, "PROTOCOL", environ)
    if protocol == "grpc":
        if not _has_grpc():
            raise UsageError(f"{variable} is grpc, which needs an extra: pip install 'perdure[grpc]'")
        return "grpc"
    if protocol not in ("", "http/protobuf"):
        raise UsageError(f"{variable}: {protocol!r} is not supported: choose http/protobuf or grpc")
    variable, endpoint = _otlp(signal, "ENDPOINT", environ)
    if endpoint and not re.match(r"https?://[^/]", endpoint, re.I):
        raise UsageError(f"{variable}: expected a URL such as http://HOST:4318")
    return "http"


def _otlp(signal: Signal, option: str, environ: Mapping[str, str]) -> tuple[str, str]:
    """The variable that decides an option, and its value."""
    own, general = f"OTEL_EXPORTER_OTLP_{signal}_{option}", f"OTEL_EXPORTER_OTLP_{option}"
    variable = own if environ.get(own, "").strip() else general
    return variable, environ.get(variable, "").strip()


def _has_grpc() -> bool:
    return find_spec("opentelemetry.exporter.otlp.proto.grpc") is not None
