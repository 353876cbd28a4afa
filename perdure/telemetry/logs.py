"""Log lines, as text or JSON, that name the controller, the object and the step."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType

import orjson

from perdure.redaction import redact
from perdure.telemetry import traces
from perdure.text import printable

_about: ContextVar[Mapping[str, str]] = ContextVar("about", default=MappingProxyType({}))


@contextmanager
def about(**fields: str) -> Iterator[None]:
    """Adds `controller`, `object` or `step` to every line logged within."""
    token = _about.set({**_about.get(), **fields})
    try:
        yield
    finally:
        _about.reset(token)


def start(form: str, level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if form == "json" else _Text())
    # Libraries stay at warnings: the cloud SDKs log credentials at lower levels.
    logging.basicConfig(handlers=[handler], level=max(logging.WARNING, logging.getLevelName(level.upper())), force=True)
    logging.getLogger("perdure").setLevel(level.upper())
    logging.captureWarnings(True)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created).strftime("%H:%M:%S.%f")[:-3]
        where = f"[{' '.join(fields.values())}] " if (fields := _about.get()) else ""
        trace = f" (trace {trace_id})" if (trace_id := traces.trace_id()) else ""
        lines = [f"{time} {record.levelname:<7} {where}{redact(record.getMessage())}{trace}"]
        if record.exc_info:
            lines += [f"    {line}" for line in redact(self.formatException(record.exc_info)).split("\n")]
        return "\n".join(map(printable, lines))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": redact(record.getMessage()),
            **_about.get(),
            "trace_id": traces.trace_id(),
            "exception": redact(self.formatException(record.exc_info)) if record.exc_info else "",
        }
        return orjson.dumps(
            {key: value.encode(errors="replace").decode() for key, value in line.items() if value}
        ).decode()
