"""Keeps one mirror for each source of a global Service, and no other."""

from __future__ import annotations

from functools import partial

from activities.globalservice.rules import MIRRORS, SOURCES, is_global, is_ours, mirror_of, served_by
from perdure import ApiError, Context, Json, Refused, Waiting, step, terminating
from perdure.apis.builtin import ENDPOINT_SLICE
from perdure.apis.hybridnet import REMOTE_ENDPOINT_SLICE


@step
async def prune_mirrors(ctx: Context) -> None:
    wanted = {source["metadata"]["name"] for source in await _sources(ctx)}
    stale = [mirror for mirror in await ctx.find(MIRRORS, ctx.key) if mirror["metadata"]["name"] not in wanted]
    await ctx.each(stale, partial(_prune, ctx))


@step
async def mirror_sources(ctx: Context) -> None:
    await ctx.each(await _sources(ctx), partial(_mirror, ctx))


async def _sources(ctx: Context) -> list[Json]:
    return await ctx.find(SOURCES, ctx.key) if is_global(ctx.raw) else []


async def _prune(ctx: Context, mirror: Json) -> None:
    if terminating(mirror):
        return
    # Deleting a mirror cuts traffic, so the cache's word that its source has gone is not enough.
    source = await ctx.get(REMOTE_ENDPOINT_SLICE, mirror["metadata"]["name"], live=True) if is_global(ctx.raw) else None
    if source is None or ctx.key not in served_by(source):
        await ctx.delete(ENDPOINT_SLICE, mirror)


async def _mirror(ctx: Context, source: Json) -> None:
    name = source["metadata"]["name"]
    wanted = mirror_of(source, ctx.raw, await ctx.get(ENDPOINT_SLICE, name))
    try:
        stored = await ctx.ensure(
            ENDPOINT_SLICE,
            wanted,
            ours=lambda found: is_ours(found) or terminating(found),  # a local slice that is going is no conflict
            replace=lambda found: found["addressType"] != wanted["addressType"],  # which is immutable
        )
    except ApiError as error:
        if not error.invalid:
            raise
        message = f"The mirror of RemoteEndpointSlice {name} was refused: {error.message}"
        await ctx.event("EndpointSliceRejected", message, warning=True)
        raise Refused(message, reason="EndpointSliceRejected") from None
    if stored is None:
        message = f"RemoteEndpointSlice {name} is not mirrored: a local EndpointSlice has that name"
        await ctx.event("EndpointSliceConflict", message, warning=True)
        raise Waiting(message, reason="EndpointSliceConflict")
