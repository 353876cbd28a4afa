"""Compares an object with what is wanted of it. The result is a JSON merge patch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from perdure.objects.kind import Json


class Exactly(dict[str, Any]):
    """In a manifest, a mapping that replaces the stored one: keys that it lacks are removed, at every depth.

    Without it, mappings are merged, lists are replaced, and None removes a key.
    """


def difference(current: Json, wanted: Json, exact: bool = False) -> Json:
    """The smallest merge patch that makes `current` as wanted. Absent, None and an empty list count as equal."""
    patch: Json = {}
    for key, want in wanted.items():
        have = current.get(key)
        if have == want:
            continue
        if not isinstance(want, dict):
            if not _same(have, want):
                patch[key] = plain(want)
        elif isinstance(have, dict):
            if inner := difference(have, want, exact or isinstance(want, Exactly)):
                patch[key] = inner
        # Servers drop an empty `labels`, but inside an exact value `emptyDir: {}` means something.
        elif (whole := plain(want)) or exact or have is not None:
            patch[key] = whole
    if exact:
        patch.update({key: None for key, have in current.items() if key not in wanted and not _same(have, None)})
    return patch


def _same(have: Any, want: Any) -> bool:
    if have == want:
        return True
    if isinstance(have, dict) and isinstance(want, dict):
        return not difference(have, want, exact=True)
    if isinstance(have, list) and isinstance(want, list):
        return len(have) == len(want) and all(map(_same, have, want))
    return have in (None, []) and want in (None, [])


def plain(value: Any) -> Any:
    """A copy without the keys that are None."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if item is not None}
    return [plain(item) for item in value] if isinstance(value, list) else value


def patched(current: Json, patch: Json) -> Json:
    """What the server makes of `current` and a merge patch."""
    result = dict(current)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = patched(current[key] if isinstance(current.get(key), dict) else {}, value)
        else:
            result[key] = value
    return result


def overwritten(current: Any, patch: Any) -> Any:
    """The parts of `current` that `patch` touches."""
    if isinstance(current, dict) and isinstance(patch, dict):
        return {key: overwritten(current.get(key), value) for key, value in patch.items()}
    return current


def fields(patch: Json, depth: int = 2) -> Iterator[str]:
    """The names of what a patch changes, without the values."""
    for key, value in patch.items():
        if depth > 1 and isinstance(value, dict) and value:
            yield from (f"{key}.{inner}" for inner in fields(value, depth - 1))
        else:
            yield key
