"""Tells a leader whose imports were deleted from one that is being restored.

A restored import is a new object, with a new uid. So the leader is the one that the member knows for as long as some
imported object still has the very import that it was made for: a *witness*. Without one, each object that lacks an
import gets a label, which holds it until its import is back. Only after that do the restored imports get witnesses of
their own. So the hold depends neither on the order of the restore nor on anything that the operator remembers.
"""

from __future__ import annotations

from collections.abc import AsyncIterator

from activities.resourceimport.claims import BY_UID, IMPORT, KINDS, MARKED, as_target
from activities.resourceimport.groups import Group, claiming, group_of
from activities.resourceimport.settings import ImportContext
from perdure import Json, Key, annotations_of, labels_of, suspended

IMPORT_UID = "perdure.io/import-uid"
HELD = "perdure.io/held"
UNSETTLED = "unsettled"  # in place of a uid, on a new object that must not be a witness yet
MOST_WITHOUT_A_WITNESS = 10

_last_witness: list[Key] = []  # only a hint, which spares most searches


def is_held(obj: Json) -> bool:
    return HELD in labels_of(obj)


def import_uid(obj: Json) -> str | None:
    return annotations_of(obj).get(IMPORT_UID)


async def looks_restored(ctx: ImportContext) -> bool:
    """Whether there is no witness, and more to that than the deletion of a few imports."""
    if ctx.settings.allow_empty_leader or await _has_witness(ctx):
        return False
    count = 0
    async for target, group in _at_stake(ctx):
        if any(import_uid(obj) for _, obj in group) and await claiming(ctx, target):
            return True  # its import has been made again
        count += len(group)
    # A wrong namespace looks like an empty one. A leader that was seen to empty, on the watch, is not blank.
    return count > MOST_WITHOUT_A_WITNESS and (ctx.blank(IMPORT) or bool(await ctx.select(IMPORT)))


async def predates_the_leader(ctx: ImportContext, obj: Json) -> bool:
    """False if any import, even one that is not for this member, was already there when the object was made."""
    born, oldest = _created(obj), min(map(_created, await ctx.select(IMPORT)), default=None)
    # Times are in whole seconds. In a tie, only an object with a uid is known to have had another import.
    return oldest is None or oldest > born or (oldest == born and bool(import_uid(obj)))


async def is_settled(ctx: ImportContext) -> bool:
    """Whether an import may get a witness: all that this would leave to a sweep has been held."""
    if await looks_restored(ctx):
        async for target, group in _at_stake(ctx):
            if not any(is_held(obj) for _, obj in group) and not await claiming(ctx, target):
                return False
    return True


async def _has_witness(ctx: ImportContext) -> bool:
    for hint in _last_witness:
        if (obj := await ctx.get(KINDS[hint.kind], hint.name, hint.namespace)) and await _is_witness(ctx, hint, obj):
            return True
    for kind, index in MARKED.items():
        for obj in await ctx.find(index, True):
            if await _is_witness(ctx, as_target(kind, obj), obj):
                _last_witness[:] = [as_target(kind, obj)]
                return True
    return False


async def _is_witness(ctx: ImportContext, target: Key, obj: Json) -> bool:
    if uid := import_uid(obj):
        return bool(await ctx.find(BY_UID, uid))
    # An object that was adopted names no import, so their ages have to tell.
    return any(_created(each) <= _created(obj) for each in await claiming(ctx, target))


async def _at_stake(ctx: ImportContext) -> AsyncIterator[tuple[Key, Group]]:
    """All that would be deleted if the leader had no import."""
    for kind, index in MARKED.items():
        for obj in await ctx.find(index, True):
            group = await group_of(ctx, target := as_target(kind, obj))
            if group and not any(suspended(each) for _, each in group):
                yield target, group


def _created(obj: Json) -> str:
    return obj["metadata"].get("creationTimestamp") or "9999"  # what is only being previewed is the youngest
