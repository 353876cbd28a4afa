"""The cached objects of one watch, with their indexes."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from perdure.apis.kind import Json, Key, Kind

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Index:
    """Files each object of a watched kind under the values that `values` returns, for `find` to look up."""

    kind: Kind
    values: Callable[[Json], Iterable[Hashable]]

    def of(self, obj: Json) -> frozenset[Hashable]:
        try:
            return frozenset(self.values(obj))
        except Exception as error:  # one malformed object must not end the watch
            log.warning("cannot index %s %s: %r", self.kind.name, Key.of(obj), error)
            return frozenset()


class Store:
    def __init__(self) -> None:
        self.objects: dict[Key, Json] = {}
        self._indexes: dict[Index, dict[Hashable, dict[Key, None]]] = {}

    def add_index(self, index: Index) -> None:
        """Only before the first object arrives."""
        self._indexes.setdefault(index, {})

    def find(self, index: Index, value: Hashable) -> list[Json]:
        if index not in self._indexes:
            raise LookupError(f"this index of {index.kind.name} is not among the indexes of the controller's Watch")
        # Gauges are read from another thread, so an object can go between the two look-ups.
        return list(filter(None, map(self.objects.get, sorted(self._indexes[index].get(value, ())))))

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
