"""What this process keeps for each object, for as long as that exists."""

from __future__ import annotations

from perdure.kube.packing import Packed
from perdure.objects.kind import Json, Key, Kind


class Memories:
    """It listens to the watch of a controller's own kind."""

    def __init__(self) -> None:
        self._kept: dict[Key, Packed] = {}

    def of(self, key: Key) -> Packed:
        if key not in self._kept:
            self._kept[key] = Packed()
        return self._kept[key]

    def changed(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if old and not (new and new["metadata"]["uid"] == old["metadata"]["uid"]):
            self._kept.pop(Key.of(old), None)

    def listed(self, kind: Kind) -> None:
        pass
