"""Finds what a Sesame owns, in any target, and deletes it. None of this needs a valid spec."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from activities.sesame.ownership import BY_OWNER, FINALIZER, name_in, owner_of, target_for, target_of
from activities.sesame.settings import SesameContext
from perdure import Json, Kind, finalizers_of
from perdure.objects.names import is_label


async def occupied(ctx: SesameContext) -> list[str]:
    """The targets for which this Sesame owns a child."""
    targets = {target_for(kind, each) for kind, index in BY_OWNER.items() for each in await ctx.find(index, ctx.key)}
    return sorted(filter(None, targets))


async def targeted(ctx: SesameContext) -> list[str]:
    return sorted({*await occupied(ctx), *filter(is_label, [target_of(ctx.raw)])})


async def delete_owned(ctx: SesameContext, names: Sequence[tuple[Kind, str]], targets: Sequence[str]) -> None:
    async def delete(place: tuple[tuple[Kind, str], str]) -> None:
        (kind, name), target = place
        if current := await owned(ctx, kind, name_in(target, kind, name), target):
            await ctx.delete(kind, current)

    await ctx.each(product(names, targets), delete)


async def owned(ctx: SesameContext, kind: Kind, name: str, target: str) -> Json | None:
    current = await ctx.get(kind, name, target)
    if owner_of(current) != ctx.key and ctx.deleting and FINALIZER in finalizers_of(ctx.raw):
        # This is the last look before the finalizer goes, so a child that the cache has yet to see would leak.
        current = await ctx.get(kind, name, target, live=True)
    return current if owner_of(current) == ctx.key else None
