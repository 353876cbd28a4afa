"""Deletes an object that is ours and that no import claims. Imports have no finalizer, so this is all the clean-up."""

from __future__ import annotations

from activities.resourceimport.claims import IMPORT, as_target, claimants
from activities.resourceimport.groups import Group, group_of, unclaimed
from activities.resourceimport.lineage import HELD, is_held, looks_restored, predates_the_leader
from activities.resourceimport.settings import ImportContext
from perdure import Key, Waiting, step, suspended

_LEADER_CHANGED = "LeaderChanged"


@step(remote=True)
async def remove_orphan(ctx: ImportContext) -> None:
    target, settings = as_target(ctx.kind, ctx.raw), ctx.settings
    if not (group := await unclaimed(ctx, target)):
        return
    await _wait_if_kept(ctx, group)

    # The member first: in the other order, an object imported between the two reads would look like an orphan.
    group = await group_of(ctx, target, live=True)
    await _wait_if_kept(ctx, group)
    if group and await looks_restored(ctx) and await predates_the_leader(ctx, ctx.raw):
        await _hold(ctx, group)
    if group and not claimants(await ctx.select(IMPORT, settings.leader_namespace, live=True), target, settings):
        for kind, obj in group:
            await ctx.delete(kind, obj)


async def is_doomed(ctx: ImportContext, target: Key) -> bool:
    """Whether a sweep is about to delete this object."""
    group = await unclaimed(ctx, target)
    return bool(group) and not any(suspended(obj) for _, obj in group) and not _is_held(ctx, group)


async def _wait_if_kept(ctx: ImportContext, group: Group) -> None:
    for kind, obj in group:
        if suspended(obj):
            raise Waiting(f"no import claims {kind.name} {Key.of(obj)}, but it is suspended", reason="Suspended")
    if _is_held(ctx, group):
        await _hold(ctx, group)


def _is_held(ctx: ImportContext, group: Group) -> bool:
    return not ctx.settings.allow_empty_leader and any(is_held(obj) for _, obj in group)


async def _hold(ctx: ImportContext, group: Group) -> None:
    message = (
        f"the leader's namespace {ctx.settings.leader_namespace} was found with no ResourceImport at all, or none from "
        f"before, so this object has the label {HELD} and stays until its import is back. Check --leader-namespace. "
        "If the import is gone for good, delete the object, or pass --allow-empty-leader"
    )
    fresh = [(kind, obj) for kind, obj in group if not is_held(obj)]
    for kind, obj in fresh:
        await ctx.update(kind, obj, {"metadata": {"labels": {HELD: "true"}}})
    if fresh:
        await ctx.event(_LEADER_CHANGED, message, warning=True)
    raise Waiting(message, reason=_LEADER_CHANGED)
