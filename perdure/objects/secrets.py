"""Secrets, whose values must stay out of every message."""

from __future__ import annotations

import base64
import binascii

from perdure.base.redaction import conceal
from perdure.objects.kind import Json, Kind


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
