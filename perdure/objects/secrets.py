"""What a Secret is, and how its values are kept out of all that Perdure shows."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Mapping

from perdure.base.redaction import MASK, conceal
from perdure.objects.fields import dig
from perdure.objects.kind import Json, Kind

_PARTS = ("data", "stringData")


def is_secret(kind: Kind) -> bool:
    """In any cluster. Another group's kind of that name is none."""
    return kind.resource == "secrets"


def concealed(kind: Kind, obj: Json | None) -> Json | None:
    """Returns `obj`. If it is a Secret, however malformed, its values are masked from now on."""
    for part in _PARTS if obj and is_secret(kind) else ():
        values = dig(obj, part)
        for value in map(str, filter(None, values.values())) if isinstance(values, Mapping) else ():
            conceal(value)
            if part == "data":
                with contextlib.suppress(ValueError):
                    conceal(base64.b64decode(value).decode())
    return obj


def blame(kind: Kind, error: Exception) -> str:
    """An error raised over an object that no step has read, and whose values are therefore not masked."""
    return type(error).__name__ if is_secret(kind) else repr(error)


def masked(secret: Json | None, before: Json | None) -> Json | None:
    """A Secret with a mask for each value, which tells whether that differs from what it was `before`."""

    def mask(part: str, name: str, value: object) -> str:
        return MASK if dig(before, part, name) in (None, value) else f"{MASK} (changed)"

    if secret is None:
        return None
    parts = [part for part in _PARTS if secret.get(part)]
    return secret | {part: {name: mask(part, name, value) for name, value in secret[part].items()} for part in parts}
