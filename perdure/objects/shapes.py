"""A shape says which fields a manifest sets. It holds no value, since it is stored in the open and may be a Secret's.

A mapping's shape maps its keys to their shapes, and a keyed list's does so for its items. A plain value's is 1. That of
any other list is a digest, and so is that of whatever was too large to be spelt out.
"""

from __future__ import annotations

from typing import Any

import orjson

from perdure.base.digest import digest
from perdure.objects.layout import Layout
from perdure.objects.patches import Exactly

_LARGEST = 16_000
_FOLDED_SIZE = 16


def outline(value: Any) -> Any:
    """The shape as if no list had keys. It needs no schema, and is all that the first release noted."""
    if isinstance(value, dict):
        return {key: outline(value[key]) for key in sorted(value) if value[key] is not None}
    return digest([outline(item) for item in value]) if isinstance(value, list) else 1


def shape(value: Any, layout: Layout) -> Any:
    if isinstance(value, dict):
        return {key: shape(value[key], layout.of(key)) for key in sorted(value) if value[key] is not None}
    if layout.is_keyed(value) and not isinstance(value, Exactly):
        return {key: shape(item, layout.item) for key, item in layout.by_key(value).items()}
    return outline(value)


def folded(whole: Any) -> str:
    return f"#{digest(whole, 12)}"


def abridged(whole: Any, room: int = _LARGEST) -> Any:
    """With its largest parts folded, so that it fits in an annotation."""
    if not isinstance(whole, dict) or _size(whole) <= max(room, _FOLDED_SIZE):
        return whole
    room -= sum(_size(key) + 2 + min(_size(part), _FOLDED_SIZE) for key, part in whole.items())
    if room < 0:
        return folded(whole)
    parts = {}
    for key in sorted(whole, key=lambda key: _size(whole[key])):
        least = min(_size(whole[key]), _FOLDED_SIZE)
        parts[key] = abridged(whole[key], room + least)
        room -= _size(parts[key]) - least
    return {key: parts[key] for key in whole}


def union(one: Any, other: Any) -> Any:
    """The fields of both, as far as `one` is spelt out."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return one
    return {key: union(part, other.get(key)) for key, part in (other | one).items()}


def _size(value: object) -> int:
    return len(orjson.dumps(value))
