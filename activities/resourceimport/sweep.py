"""Deletes an object that is ours and that no import claims. Imports have no finalizer, so this is all the clean-up."""

from __future__ import annotations

from activities.resourceimport.claims import (
    BY_TARGET,
    IMPORT,
    KINDS,
    MARKED,
    as_target,
    claimants,
    filed_under,
    marked,
    partner,
)
from activities.resourceimport.settings import ImportContext
from perdure import Json, Key, Kind, Waiting, step, suspended, terminating
from perdure.apis.antrea import SERVICE_IMPORT
from perdure.apis.builtin import SERVICE

MOST_FOR_AN_EMPTY_LEADER = 10

Group = list[tuple[Kind, Json]]


@step(remote=True)
async def remove_orphan(ctx: ImportContext) -> None:
    target, settings = as_target(ctx.kind, ctx.raw), ctx.settings
    if not (group := await _unclaimed(ctx, target)):
        return
    _hold_if_suspended(group)
    await _hold_if_leader_is_empty(ctx)

    # The member first: in the other order, an object imported between the two reads would look like an orphan.
    group = await _group(ctx, target, live=True)
    _hold_if_suspended(group)
    if group and not claimants(await ctx.select(IMPORT, settings.leader_namespace, live=True), target, settings):
        for kind, obj in group:
            await ctx.delete(kind, obj)


async def is_doomed(ctx: ImportContext, target: Key) -> bool:
    """Whether a sweep is about to delete this object."""
    group = await _unclaimed(ctx, target)
    return bool(group) and not any(suspended(obj) for _, obj in group)


async def _unclaimed(ctx: ImportContext, target: Key) -> Group:
    claimed = claimants(await ctx.find(BY_TARGET, filed_under(target)), target, ctx.settings)
    return [] if claimed else await _group(ctx, target)


async def _group(ctx: ImportContext, target: Key, *, live: bool = False) -> Group:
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


def _hold_if_suspended(group: Group) -> None:
    for kind, obj in group:
        if suspended(obj):
            raise Waiting(f"no import claims {kind.name} {Key.of(obj)}, but it is suspended", reason="Suspended")


async def _hold_if_leader_is_empty(ctx: ImportContext) -> None:
    """A wrong namespace looks like an empty one. A leader that was seen to empty, on the watch, is not blank."""
    if ctx.settings.allow_empty_leader or not ctx.blank(IMPORT):
        return
    doomed: set[Key] = set()
    for kind, index in MARKED.items():
        for obj in await ctx.find(index, True):
            group = await _group(ctx, as_target(kind, obj))
            if not any(suspended(each) for _, each in group):
                doomed.update(as_target(*each) for each in group)
            if len(doomed) > MOST_FOR_AN_EMPTY_LEADER:
                raise Waiting(
                    f"the leader's namespace {ctx.settings.leader_namespace} has no ResourceImport at all, and more "
                    f"than {MOST_FOR_AN_EMPTY_LEADER} imported objects would be deleted, so none is: "
                    "check --leader-namespace, or pass --allow-empty-leader",
                    reason="LeaderEmpty",
                )
