"""Log lines, as text or JSON, that name the controller, the object and the step."""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType

import orjson

from perdure.base.recent import Recent
from perdure.base.redaction import redact, redact_warily
from perdure.base.text import printable
from perdure.telemetry import traces

_REPETITIVE = ("opentelemetry", "perdure.temporal")
_REPEAT_SECONDS = 60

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
    handler.addFilter(_Repeats())
    # Libraries stay at warnings: the cloud SDKs log credentials at lower levels.
    logging.basicConfig(handlers=[handler], level=max(logging.WARNING, logging.getLevelName(level.upper())), force=True)
    logging.getLogger("perdure").setLevel(level.upper())
    logging.captureWarnings(True)


class _Repeats(logging.Filter):
    """A server that is away makes these libraries say the same thing many times a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._said: Recent[str, float] = Recent(100)
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING or not record.name.startswith(_REPETITIVE):
            return True
        with self._lock:
            if due := record.created - self._said.get(str(record.msg), 0) > _REPEAT_SECONDS:
                self._said[str(record.msg)] = record.created
        return due


def _masked(record: logging.LogRecord, text: str) -> str:
    return redact(text) if record.name.startswith("perdure.") else redact_warily(text)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created).strftime("%H:%M:%S.%f")[:-3]
        where = f"[{' '.join(fields.values())}] " if (fields := _about.get()) else ""
        trace = f" (trace {trace_id})" if (trace_id := traces.trace_id()) else ""
        lines = [f"{time} {record.levelname:<7} {where}{_masked(record, record.getMessage())}{trace}"]
        if record.exc_info:
            lines += [f"    {line}" for line in _masked(record, self.formatException(record.exc_info)).split("\n")]
        return "\n".join(map(printable, lines))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": _masked(record, record.getMessage()),
            **_about.get(),
            "trace_id": traces.trace_id(),
            "exception": _masked(record, self.formatException(record.exc_info)) if record.exc_info else "",
        }
        return orjson.dumps(
            {key: value.encode(errors="replace").decode() for key, value in line.items() if value}
        ).decode()
