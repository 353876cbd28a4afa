"""Sets and removes the annotation that suspends an object, with the user's own credentials."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence

from perdure.admin import targets
from perdure.admin.fleet import Fleet, blind_spots, list_once
from perdure.admin.targets import Target
from perdure.base.errors import UsageError
from perdure.objects.fields import annotations_of, suspended
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.names import SUSPEND


async def set_suspended(fleet: Fleet, candidates: Sequence[Target], suspend: bool) -> AsyncIterator[tuple[str, bool]]:
    """Gives each object that carries the annotation, and whether it had to be changed."""
    if len({(each.kind, each.place) for each in candidates}) > 1:
        kinds = " or ".join(sorted({f"{each.kind.name.lower()}.{each.kind.group}" for each in candidates}))
        raise UsageError(f"that could mean several objects: write {kinds}, or choose one with --controllers")
    target = candidates[0]
    for kind, obj in await _carriers(fleet, target):
        needed = not suspended(obj) if suspend else SUSPEND in annotations_of(obj)
        if needed:
            patch = {"metadata": {"uid": obj["metadata"]["uid"], "annotations": {SUSPEND: "true" if suspend else None}}}
            await fleet.client(target.controller, kind).patch(kind, Key.of(obj), patch)
        yield f"{kind.name} {Key.of(obj)}", needed


async def _carriers(fleet: Fleet, target: Target) -> list[tuple[Kind, Json]]:
    obj, suspends = await targets.fetch(fleet, target), target.controller.suspends
    if obj is None:
        raise await targets.not_found(fleet, target)
    if target.key.kind or suspends is None:
        return [(target.kind, obj)]
    binding = fleet.bind(target.controller)
    await list_once(binding.watches.values())
    if errors := blind_spots(binding):
        raise errors[0]
    if not (found := list(suspends(binding, obj))):
        raise UsageError(f"{target} is suspended on the objects that are made for it, and there is none yet")
    return found
