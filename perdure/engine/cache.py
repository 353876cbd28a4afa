"""What the cache holds of one kind."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable

from perdure.kube.informer import Informer, Selection
from perdure.objects.index import Index
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.sdk.watches import Watch


def watch_name(kind: Kind) -> str:
    return kind.resource if kind.cluster == LOCAL else f"{kind.cluster}/{kind.resource}"


def selection_of(kind: Kind, watch: Watch, namespace: str) -> Selection:
    return Selection(kind, namespace, tuple(watch.labels.items()), watch.trim, watch.name)


class Cached:
    """The objects of a kind's watch or, if a declared watch does not hold the controller's children, of both.

    The children's watch comes last. Its copy of an object counts, since it is never trimmed.
    """

    def __init__(self, kind: Kind, informers: Iterable[Informer]) -> None:
        names = watch_name(kind), f"{watch_name(kind)}#children"
        self.informers = dict(zip(names, informers, strict=False))
        """By the names under which workflows keep their versions. One watch never reaches the other's."""

    @property
    def version(self) -> int:
        return max(informer.version for informer in self.informers.values())

    def get(self, key: Key) -> Json | None:
        for informer in reversed(self.informers.values()):
            if obj := informer.store.objects.get(key):
                return obj
        return None

    def find(self, index: Index, value: Hashable) -> list[Json]:
        return self._union(lambda informer: informer.store.find(index, value))

    def all(self) -> list[Json]:
        return self._union(lambda informer: informer.store.objects.snapshot())

    def scan(self, selected: Callable[[Json], bool]) -> list[Json]:
        return self._union(lambda informer: sorted(filter(selected, informer.store.objects.values()), key=Key.of))

    def holding(self, *objects: Json | None) -> dict[str, Informer]:
        """The watches that select any of these."""
        return {
            name: informer
            for name, informer in self.informers.items()
            if any(obj and informer.selection.holds(obj) for obj in objects)
        }

    def _union(self, read: Callable[[Informer], list[Json]]) -> list[Json]:
        found = [read(informer) for informer in self.informers.values()]
        if len(found) == 1:
            return found[0]
        return sorted({Key.of(obj): obj for objects in found for obj in objects}.values(), key=Key.of)
