"""The objects that an object owns: those that its steps keep as they should be, or would delete along with it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Literal

from perdure.base.errors import Waiting
from perdure.engine.binding import Binding
from perdure.engine.preview import Findings, Preview
from perdure.engine.reads import Seen
from perdure.objects.fields import owned_by, timestamp
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.patches import patched, plain
from perdure.sdk.access import Call, Write
from perdure.sdk.steps import Stage

State = Literal["present", "differs", "missing", "unwanted", "foreign"]


class _Survey(Preview):
    """Asks neither for dry runs nor anything of an outside system, so it needs only the right to read."""

    def __init__(self, binding: Binding, obj: Json) -> None:
        super().__init__(binding, Key.of(obj), Findings())
        self.owned: dict[tuple[Kind, Key], State] = {}
        self.read: dict[tuple[Kind, Key], State] = {}
        self.seen[self.kind] = {self.key: Seen(obj, math.inf)}

    async def survey(self, stages: Iterable[Stage]) -> None:
        """Unlike a pass, this goes on after a step that is not done."""
        for stage in stages:
            for step in stage.steps:
                await self.attempt(step.name, step.run)

    async def get(self, kind: Kind, key: Key, live: bool) -> Json | None:
        obj, watch = await super().get(kind, key, live), self.binding.controller.watched.get(kind)
        if obj and watch and watch.writes and kind != self.kind:
            self.read[kind, key] = "foreign"
        return obj

    def keeps(self, write: Write) -> None:
        self.owned.setdefault((write.kind, write.key), "present")

    async def write(self, write: Write) -> Json:
        place, stored = (write.kind, write.key), None
        if write.current is None:
            self.owned[place] = "differs" if self.owned.get(place) == "unwanted" else "missing"
            stored = patched(
                plain(write.wanted), {"metadata": {"uid": "", "resourceVersion": "0", "creationTimestamp": timestamp()}}
            )
        elif write.verb == "update":
            self.owned[place] = "missing" if self.owned.get(place) == "missing" else "differs"
            stored = patched(write.current, write.patch)
        else:
            self.owned[place] = "unwanted"
        self.seen.setdefault(write.kind, {})[write.key] = Seen(stored, math.inf)
        return stored or write.current or {}

    async def vet(self, write: Write) -> None:
        pass

    async def probe(self, call: Call, name: str) -> Any:
        raise Waiting("outside systems are not asked")


async def belongings(binding: Binding, obj: Json) -> dict[tuple[Kind, Key], State]:
    """From a listed cache. A `foreign` object is of a kind that the controller writes, and was read and left alone."""
    controller, deleting = binding.controller, binding.controller.deleting(obj)
    keeping = _Survey(binding, obj)
    if not deleting:
        await keeping.survey(controller.workflow.ensure)
    going = _Survey(binding, patched(obj, {"metadata": {"deletionTimestamp": timestamp()}}))
    await going.survey(controller.workflow.delete)

    found = dict(keeping.read)
    found |= {place: "unwanted" if deleting else "present" for place, was in going.owned.items() if was == "unwanted"}
    for kind, watch in controller.watched.items():
        for child in binding.all(kind) if watch.writes else ():
            if owned_by(child, obj):
                found[kind, Key.of(child)] = "present"
    found |= keeping.owned
    found.pop((controller.kind, Key.of(obj)), None)
    return dict(sorted(found.items(), key=lambda each: (each[0][0].name, each[0][1])))
