"""The objects that one sweep deletes together, and the imports that keep it from doing so."""

from __future__ import annotations

from activities.resourceimport.claims import BY_TARGET, KINDS, claims, filed_under, marked, partner
from activities.resourceimport.settings import ImportContext
from perdure import Json, Key, Kind, terminating
from perdure.apis.antrea import SERVICE_IMPORT
from perdure.apis.builtin import SERVICE

Group = list[tuple[Kind, Json]]


async def claiming(ctx: ImportContext, target: Key) -> list[Json]:
    return [each for each in await ctx.find(BY_TARGET, filed_under(target)) if target in claims(each, ctx.settings)]


async def unclaimed(ctx: ImportContext, target: Key) -> Group:
    return [] if await claiming(ctx, target) else await group_of(ctx, target)


async def group_of(ctx: ImportContext, target: Key, *, live: bool = False) -> Group:
    """What the sweep of `target` deletes, in order.

    A Service takes its ServiceImport along, and goes last, since it may be the only sign that the other is ours.
    """

    async def read(key: Key | None) -> Json | None:
        obj = await ctx.get(KINDS[key.kind], key.name, key.namespace, live=live) if key else None
        return obj if obj and not terminating(obj) else None

    kind, obj = KINDS[target.kind], await read(target)
    if obj is None:
        return []
    if kind == SERVICE_IMPORT and (key := partner(target)):
        service = await ctx.get(SERVICE, key.name, key.namespace, live=live)
        if service and marked(SERVICE, service):
            return [(kind, obj)] if terminating(service) else []
    if not marked(kind, obj):
        return []
    beside = await read(partner(target)) if kind == SERVICE else None
    return [(SERVICE_IMPORT, beside), (kind, obj)] if beside else [(kind, obj)]
