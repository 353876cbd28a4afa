"""What Sesame adds to `ctx.ensure` for each child."""

from __future__ import annotations

from functools import partial

from activities.sesame import drift
from activities.sesame.admission import admitted
from activities.sesame.children import Child
from activities.sesame.ownership import owner_of
from activities.sesame.settings import SesameContext
from perdure import Json, Key, terminating
from perdure.apis.builtin import JOB, SERVICE


async def keep(ctx: SesameContext, child: Child) -> Json | None:
    """Returns the child as stored, or None if it is foreign or on its way out."""
    kind, manifest, key = child.kind, child.manifest, Key.of(child.manifest)

    def ours(found: Json) -> bool:
        # One that is going wakes the workflow when it has gone, and the other children need not wait for that.
        return owner_of(found) == ctx.key and not terminating(found)

    replace, correct = partial(child.replaced_if, manifest), partial(child.corrected, manifest)
    before = await ctx.get(kind, key.name, key.namespace)
    if before is None or (ours(before) and replace(before)):
        await admitted(ctx)  # a new child is a claim on the target, which may have been taken since the pass began
    stored = await ctx.ensure(kind, manifest, ours=ours, replace=replace, correct=correct)
    if stored is None:
        return None
    if before is None or before["metadata"]["uid"] != stored["metadata"]["uid"]:
        # An admission webhook that edits the Job's pods would otherwise have it replaced, and so run, without end.
        if kind is JOB and (edited := drift.pod_difference(manifest, stored)):
            return await ctx.update(JOB, stored, {"metadata": {"annotations": {drift.STORED_AS: edited}}})
    elif kind is SERVICE and (ranges := drift.lost_source_ranges(manifest, before)):
        message = f"The Service {key} is no longer a load balancer, and lost its source ranges: {ranges}"
        await ctx.event("SourceRangesRemoved", message, warning=True)
    return stored
