"""Tells the steps that are at work on an object of each change to it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from perdure.objects.kind import Json, Key, Kind


class Followers:
    """It listens to the watch of a controller's own kind."""

    def __init__(self) -> None:
        self._following: dict[Key, list[Callable[[Json], None]]] = {}

    @contextmanager
    def following(self, key: Key, notice: Callable[[Json], None]) -> Iterator[None]:
        self._following.setdefault(key, []).append(notice)
        try:
            yield
        finally:
            self._following[key].remove(notice)
            if not self._following[key]:
                del self._following[key]

    def changed(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        for notice in self._following.get(Key.of(new), ()) if new else ():
            notice(new or {})

    def listed(self, kind: Kind) -> None:
        pass
