"""Spans. Until a provider is given, they cost nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from perdure.base.redaction import redact

_PROPAGATOR = TraceContextTextMapPropagator()
_NOTHING = nullcontext()
_tracer: trace.Tracer | None = None


def start(provider: trace.TracerProvider) -> None:
    global _tracer
    _tracer = provider.get_tracer("perdure")


def span(
    name: str, attributes: Mapping[str, str], *, parent: str = "", since: float = 0
) -> AbstractContextManager[None]:
    """A span under the `traceparent` given, or else the root of a new trace."""
    if _tracer is None:
        return _NOTHING
    context = _PROPAGATOR.extract({"traceparent": parent}, Context())
    return _current(_tracer.start_span(name, context, attributes=attributes, start_time=int(since * 1e9) or None))


def within(name: str) -> AbstractContextManager[None]:
    """A span under the current one."""
    return _NOTHING if _tracer is None else _current(_tracer.start_span(name))


def call(name: str, method: str = "") -> AbstractContextManager[None]:
    """A span for a request to another system, if it is made on behalf of a pass."""
    if _tracer is None or not trace.get_current_span().is_recording():
        return _NOTHING
    attributes = {"http.request.method": method} if method else {}
    return _current(_tracer.start_span(redact(name), kind=SpanKind.CLIENT, attributes=attributes))


def fail(message: str) -> None:
    trace.get_current_span().set_status(StatusCode.ERROR, redact(message))


def traceparent() -> str:
    """The current span, in the form that a signal carries."""
    carrier: dict[str, str] = {}
    if _tracer:
        _PROPAGATOR.inject(carrier)
    return carrier.get("traceparent", "")


def trace_id() -> str:
    return traceparent()[3:35]


@contextmanager
def _current(span: trace.Span) -> Iterator[None]:
    # The SDK's own record of an exception would not be redacted.
    with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
        try:
            yield
        except Exception as error:
            fail(str(error))
            raise
