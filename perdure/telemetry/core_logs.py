"""The log of the Temporal SDK's Rust core, which would otherwise go straight to stderr in a format of its own."""

from __future__ import annotations

import logging
from typing import Any

from temporalio.runtime import LogForwardingConfig, LoggingConfig, TelemetryFilter

log = logging.getLogger("perdure.temporal")


def forwarding() -> LoggingConfig:
    log.addFilter(_reword)
    plain = LogForwardingConfig(
        log, append_target_to_name=False, prepend_target_on_message=False, append_log_fields_to_message=False
    )
    return LoggingConfig(TelemetryFilter(core_level="WARN", other_level="ERROR"), plain)


def _reword(record: logging.LogRecord) -> bool:
    entry: Any = getattr(record, "temporal_log", None)
    if entry is None:
        return True
    fields = "".join(f" {name}={value}" for name, value in entry.fields.items())
    record.msg, record.args = f"Temporal SDK: {entry.message.replace('%', '%%')}%s", (fields and f":{fields}",)
    # Every poller reports each of its retries, and the operator has said once that Temporal is away.
    if entry.target.endswith("::retry"):
        record.levelno, record.levelname = logging.DEBUG, "DEBUG"
    return log.isEnabledFor(record.levelno)
