"""The cached objects of one watch, with their indexes."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from perdure.apis.kind import Json, Key, Kind
from perdure.kube.packing import Packed
from perdure.redaction import blame

log = logging.getLogger(__name__)


class AllOf(frozenset[Hashable]):
    """In place of one value to look up: the objects that are filed under every one of these."""


@dataclass(frozen=True, eq=False)
class Index:
    """Files each object of a watched kind under the values that `values` returns, for `find` to look up."""

    kind: Kind
    values: Callable[[Json], Iterable[Hashable]]

    def of(self, obj: Json) -> frozenset[Hashable]:
        try:
            return frozenset(self.values(obj))
        except Exception as error:  # one malformed object must not end the watch
            log.warning("cannot index %s %s: %s", self.kind.name, Key.of(obj), blame(self.kind, error))
            return frozenset()

    def files(self, obj: Json, value: Hashable) -> bool:
        """Whether a look-up of `value` would find this object."""
        return value <= self.of(obj) if isinstance(value, AllOf) else value in self.of(obj)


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
        values = value if isinstance(value, AllOf) else (value,)
        fewest, *others = sorted((self._indexes[index].get(each, {}) for each in values), key=len)
        keys = sorted(fewest)
        for other in others:
            keys = [key for key in keys if key in other]
        # Gauges are read from another thread, so an object can go between the two look-ups.
        return list(filter(None, map(self.objects.get, keys)))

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
