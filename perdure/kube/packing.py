"""Objects at rest. As bytes they take a fifth of the memory, and the garbage collector need not walk them."""

from __future__ import annotations

import marshal
from collections.abc import Iterator, MutableMapping

from perdure.objects.kind import Json, Key

_LARGEST = 8192  # a large object is often one that many others refer to, and each of them would unpack it


class Packed(MutableMapping[Key, Json]):
    """A dict of objects, which gives a fresh copy of all but the largest."""

    def __init__(self) -> None:
        self._held: dict[Key, bytes | Json] = {}

    def __len__(self) -> int:
        return len(self._held)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._held)

    def __contains__(self, key: object) -> bool:
        return key in self._held

    def __getitem__(self, key: Key) -> Json:
        return _unpacked(self._held[key])

    def __setitem__(self, key: Key, obj: Json) -> None:
        try:
            packed = marshal.dumps(obj)
        except ValueError:  # a `trim` has returned more than plain data
            self._held[key] = obj
        else:
            self._held[key] = packed if len(packed) <= _LARGEST else obj

    def __delitem__(self, key: Key) -> None:
        del self._held[key]

    def snapshot(self) -> list[Json]:
        """Unlike `values`, this is safe in another thread."""
        return [_unpacked(each) for each in list(self._held.values())]


def _unpacked(held: bytes | Json) -> Json:
    obj: Json = marshal.loads(held) if isinstance(held, bytes) else held
    return obj
