"""Works out what to send so that an object follows a manifest, without fighting what the server adds to it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from perdure.base.digest import digest
from perdure.objects.kind import Json
from perdure.objects.patches import Exactly, difference, plain

_SHARED = ("metadata", "labels", "annotations")  # others write here too, so only our own keys are ever removed


def shape(value: Any) -> Any:
    """Which fields a manifest sets. It holds no value, since it is stored in the open and may be a Secret's."""
    if isinstance(value, dict):
        return {key: shape(value[key]) for key in sorted(value) if value[key] is not None}
    return digest([shape(item) for item in value]) if isinstance(value, list) else 1


def changes(wanted: Json, stored: Json, before: Json, accepted: Collection[str] = ()) -> Json:
    """What to give `Context.update`. `before` is the shape of the last manifest, whose other fields are removed.

    A list is left alone while its items have all that is wanted of them. Otherwise it is replaced as a whole, so that
    the server fills in its defaults afresh: a default such as `targetPort` follows from a field that may have changed.
    A difference whose mark is `accepted` is none.
    """
    found: Json = {}
    for key in before.keys() - wanted.keys():
        shared = key in _SHARED and isinstance(before[key], dict) and isinstance(stored.get(key), dict)
        found[key] = changes({}, stored[key], before[key]) if shared else None
    for key, want in wanted.items():
        have, was = stored.get(key), before.get(key)
        if _merged(want, have):
            found[key] = changes(want, stored[key], was if isinstance(was, dict) else {}, accepted)
        elif was not in (None, shape(want)) or not (_holds(have, want) or _mark(key, want, have) in accepted):
            found[key] = want
    return found


def rewritten(wanted: Json, stored: Json, path: str = "") -> Iterator[tuple[str, str]]:
    """The path and a mark of each field that is not stored as it is wanted, such as `cpu: 0.5`, which becomes 500m."""
    for key, want in wanted.items():
        have = stored.get(key)
        if _merged(want, have):
            yield from rewritten(want, stored[key], f"{path}{key}.")
        elif not _holds(have, want):
            yield path + key, _mark(key, want, have)


def _merged(want: object, have: object) -> bool:
    return isinstance(want, dict) and isinstance(have, dict) and not isinstance(want, Exactly)


def _mark(key: str, want: object, have: object) -> str:
    return digest([key, want, have])


def _holds(have: Any, want: Any) -> bool:
    # Servers drop an empty mapping, but in a list's item `emptyDir: {}` means something.
    return (have is None and plain(want) == {}) or _covers(have, want)


def _covers(have: Any, want: Any) -> bool:
    if isinstance(want, Exactly) and isinstance(have, dict):
        return not difference(have, want, exact=True)
    if isinstance(want, dict) and isinstance(have, dict):
        return all(_covers(have.get(key), item) for key, item in want.items())
    if isinstance(want, list) and isinstance(have, list):
        return len(have) == len(want) and all(map(_covers, have, want))
    return bool(have == want or (have is None and want == []))
