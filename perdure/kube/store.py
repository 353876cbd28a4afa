"""The cached objects of one watch, with their indexes."""

from __future__ import annotations

from collections.abc import Hashable

from perdure.kube.packing import Packed
from perdure.objects.index import AllOf, Index
from perdure.objects.kind import Json, Key


class Store:
    def __init__(self) -> None:
        self.objects = Packed()
        self._indexes: dict[Index, dict[Hashable, dict[Key, None]]] = {}

    def add_index(self, index: Index) -> None:
        """Only before the first object arrives."""
        self._indexes.setdefault(index, {})

    def find(self, index: Index, value: Hashable) -> list[Json]:
        if index not in self._indexes:
            raise LookupError(f"this index of {index.kind.name} is not among the indexes of the controller's Watch")
        if isinstance(value, AllOf):
            fewest, *others = sorted((self._indexes[index].get(each, {}) for each in value), key=len)
            keys = [key for key in sorted(fewest) if all(key in other for other in others)]
        else:
            keys = self.keys_under(index, value)
        # Gauges are read from another thread, so an object can go between the two look-ups.
        return list(filter(None, map(self.objects.get, keys)))

    def files(self, index: Index, value: Hashable) -> bool:
        return value in self._indexes[index]

    def keys_under(self, index: Index, value: Hashable) -> list[Key]:
        return sorted(self._indexes[index].get(value, ()))

    def put(self, key: Key, new: Json | None) -> Json | None:
        """Stores an object, or removes it. Returns the one that was there."""
        old = self.objects.get(key)
        if new is None:
            self.objects.pop(key, None)
        else:
            self.objects[key] = new
        for index, entries in self._indexes.items():
            before = index.of(old) if old else frozenset()
            after = index.of(new) if new else frozenset()
            for value in before - after:
                del entries[value][key]
                if not entries[value]:
                    del entries[value]
            for value in after - before:
                entries.setdefault(value, {})[key] = None
        return old
