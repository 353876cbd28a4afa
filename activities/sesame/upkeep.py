"""Brings one child to what it should be. Unlike `ctx.ensure`, it creates a child whole but corrects only parts."""

from __future__ import annotations

from activities.sesame import drift
from activities.sesame.admission import admitted
from activities.sesame.children import Child
from activities.sesame.ownership import owner_of
from activities.sesame.settings import SesameContext
from perdure import Json, Key, terminating
from perdure.apis.builtin import JOB, SERVICE


async def keep(ctx: SesameContext, child: Child) -> Json | None:
    """Creates, corrects or replaces a child. Returns it as stored, or None if it is foreign."""
    current = await _read(ctx, child)
    if current is None:
        return await _create(ctx, child)
    if owner_of(current) != ctx.key:
        return None
    if terminating(current):  # its going wakes the workflow, and the other children need not wait for that
        return current
    if child.replaced_if(child.manifest, current):
        return await replace(ctx, child, current)
    stored = await ctx.update(child.kind, current, child.corrected(child.manifest, current))
    if child.kind is SERVICE and (ranges := drift.lost_source_ranges(child.manifest, current)):
        message = f"The Service {Key.of(current)} is no longer a load balancer, and lost its source ranges: {ranges}"
        await ctx.event("SourceRangesRemoved", message, warning=True)
    return stored


async def _read(ctx: SesameContext, child: Child) -> Json | None:
    metadata = child.manifest["metadata"]
    return await ctx.get(child.kind, metadata["name"], metadata.get("namespace"))


async def _create(ctx: SesameContext, child: Child) -> Json:
    await admitted(ctx)  # a child is a claim on the target, which may have been taken since the pass began
    stored = await ctx.create(child.kind, child.manifest)
    # An admission webhook that edits the Job's pods would otherwise have it replaced, and so run, without end.
    if child.kind is JOB and (edited := drift.pod_difference(child.manifest, stored)):
        return await ctx.update(JOB, stored, {"metadata": {"annotations": {drift.STORED_AS: edited}}})
    return stored


async def replace(ctx: SesameContext, child: Child, current: Json) -> Json | None:
    await ctx.delete(child.kind, current)
    return None if await _read(ctx, child) else await _create(ctx, child)
