"""The objects that an object owns: those that its steps keep as they should be, or would delete along with it."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

from perdure.base.errors import Waiting
from perdure.engine.binding import Binding
from perdure.engine.preview import Findings, Preview
from perdure.engine.reads import Seen
from perdure.engine.step import Overtaken
from perdure.objects.errors import ApiError
from perdure.objects.fields import owned_by, timestamp
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.patches import patched, plain
from perdure.objects.resource import as_kind
from perdure.sdk.access import Call, Write
from perdure.sdk.context import Context
from perdure.sdk.ownership import Owner
from perdure.sdk.pruning import ChildrenStep
from perdure.sdk.steps import Stage

State = Literal["present", "differs", "missing", "unwanted", "foreign"]


class _Survey(Preview):
    """Asks neither for dry runs nor anything of an outside system, so it needs only the right to read."""

    def __init__(self, binding: Binding, obj: Json) -> None:
        super().__init__(binding, Key.of(obj), Findings())
        self.owned: dict[tuple[Kind, Key], State] = {}
        self.read: dict[tuple[Kind, Key], State] = {}
        self._by_hand = {as_kind(watch.kind) for watch in binding.controller.watches if watch.writes} - {self.kind}
        self.seen[self.kind] = {self.key: Seen(obj, math.inf)}

    async def survey(self, stages: Iterable[Stage]) -> None:
        """Unlike a pass, this goes on after a step that is not done."""
        for stage in stages:
            for step in stage.steps:
                await self.attempt(step.name, step.run)
                if isinstance(step, ChildrenStep):
                    await self.attempt(step.name, partial(self._judge_namesakes, step))

    async def _judge_namesakes(self, step: ChildrenStep, ctx: Context[Any, Any]) -> None:
        """Whose the objects are that have a wanted name, and that the step has not kept up."""
        for kind, manifest in (await step.family.wanted(ctx)).values():
            key = Key.of(manifest)
            if (kind, key) not in self.owned and (found := await ctx.get(kind, key.name, key.namespace)):
                self.owned[kind, key] = "present" if Owner(ctx, kind).owns(found) else "foreign"

    async def get(self, kind: Kind, key: Key, live: bool) -> Json | None:
        obj = await super().get(kind, key, live)
        if obj and kind in self._by_hand:
            self.read[kind, key] = "foreign"
        return obj

    def keeps(self, write: Write) -> None:
        self.owned.setdefault((write.kind, write.key), "present")

    async def write(self, write: Write) -> Json:
        place, stored = (write.kind, write.key), None
        if write.current is None:
            with contextlib.suppress(ApiError):
                # The server would refuse the creation, and the step would then see the namesake that its watch hides.
                if place not in self.owned and await self.get_live(*place):
                    raise Overtaken(f"{write.kind.name} {write.key} exists")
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
    """From a listed cache. A `foreign` object has a child's name, or a step by hand may write it and has left it."""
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
