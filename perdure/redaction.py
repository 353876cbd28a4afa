"""Keeps the values of Secrets and credentials out of every text that leaves the process."""

from __future__ import annotations

import base64
import binascii
import threading

from perdure.apis.kind import Json, Kind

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


def conceal_secret(secret: Json) -> None:
    for value in (secret.get("stringData") or {}).values():
        conceal(str(value or ""))
    for encoded in filter(None, (secret.get("data") or {}).values()):
        conceal(encoded)
        try:
            conceal(base64.b64decode(encoded).decode())
        except (binascii.Error, ValueError):
            continue


def blame(kind: Kind, error: Exception) -> str:
    """An error raised over an object that no step has read, and whose values are therefore not masked."""
    return type(error).__name__ if kind.name == "Secret" else repr(error)


def redact(text: str) -> str:
    with _lock:
        found = [value for value in _values if value in text]
    for value in sorted(found, key=len, reverse=True):
        text = text.replace(value, MASK)
    return text
