"""Keeps the values of Secrets and credentials out of every text that leaves the process."""

from __future__ import annotations

import threading

MASK = "[redacted]"
_SHORTEST = 6  # masking "true" or "5432" would garble messages and hide nothing
_MOST = 20_000

_values: dict[str, None] = {}
_lock = threading.Lock()


def conceal(value: str) -> None:
    """Masks `value` from now on in logs, histories, Events, spans and statuses."""
    value = value.strip()
    if len(value) < _SHORTEST:
        return
    with _lock:
        # Exceptions often quote a value through repr().
        for form in (value, repr(value)[1:-1]):
            _values.pop(form, None)
            _values[form] = None
        while len(_values) > _MOST:
            del _values[next(iter(_values))]


def redact(text: str) -> str:
    with _lock:
        found = [value for value in _values if value in text]
    for value in sorted(found, key=len, reverse=True):
        text = text.replace(value, MASK)
    return text
