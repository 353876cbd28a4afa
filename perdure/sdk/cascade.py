"""Keeps Kubernetes' garbage collector from children that must wait their turn, and tells how their owner was deleted.

Such a child has no owner reference. In its place one empty ControllerRevision, the *marker*, has one. After
`--cascade=orphan` that reference is gone, which still shows when an operator comes back long afterwards.
"""

from __future__ import annotations

import time
from typing import Any

from perdure.apis.builtin import CONTROLLER_REVISION
from perdure.objects.errors import ApiError
from perdure.objects.fields import annotations_of, finalizers_of, owned_by, protections, terminating
from perdure.objects.kind import LOCAL, Json, Key
from perdure.sdk import records
from perdure.sdk.context import Context

HOME = "default"
"""For the marker of a cluster-scoped owner."""

_ORPHANED = "orphaned"
_TRUSTED_SECONDS = 600  # a watch would need the right to read every workload's history


def is_marked(ctx: Context[Any, Any]) -> bool:
    return _state(ctx) is not None


def detaches(ctx: Context[Any, Any], held: bool) -> bool:
    """Whether a step's children go without an owner reference. All do while something protects their owner."""
    protected = bool(protections(ctx.raw)) and ctx.controller.releases in finalizers_of(ctx.raw)
    return (held or protected) and (is_marked(ctx) or not ctx._access.keeps_records)


async def prepare(ctx: Context[Any, Any], held: bool) -> None:
    """Comes before the children. If the marker is forbidden, they keep their references, which orphaning needs."""
    controller, present = ctx.controller, finalizers_of(ctx.raw)
    idle = ctx.kind.cluster != LOCAL or controller.ensure_until_gone or terminating(ctx.raw)
    if idle or not (ctx._access.keeps_records and (held or protections(ctx.raw))):
        return
    if not held and controller.releases not in present:  # nothing else will delete them now
        await ctx.update(ctx.kind, ctx.raw, {"metadata": {"finalizers": [*present, controller.releases]}})
    key, meta, memory = _key(ctx), ctx.raw["metadata"], ctx._access.memory
    if is_marked(ctx) and time.monotonic() < memory.get(key, {}).get("until", 0):
        return
    owner = {"apiVersion": ctx.kind.api_version, "kind": ctx.kind.name, "name": meta["name"], "uid": meta["uid"]}
    marker = {"metadata": {"name": key.name, "namespace": key.namespace, "ownerReferences": [owner]}}
    try:
        if await ctx._access.fetch(CONTROLLER_REVISION, key) is None:
            await ctx.create(CONTROLLER_REVISION, {**marker, "revision": 0, "data": {"marks": "how it is deleted"}})
        memory[key] = {"until": time.monotonic() + _TRUSTED_SECONDS}
    except ApiError as error:
        if error.status != 403:
            raise
        ctx.warn(f"a foreground deletion can take its children out of turn, until this is allowed: {error}")
    else:
        await records.write(ctx, {records.marker_key(controller): meta["uid"]})


async def is_orphaning(ctx: Context[Any, Any]) -> bool:
    """Whether the owner was deleted with `--cascade=orphan`."""
    orphaning = "orphan" in finalizers_of(ctx.raw)
    if not (is_marked(ctx) and terminating(ctx.raw) and ctx._access.keeps_records):
        return orphaning or _state(ctx) == _ORPHANED
    marker = await _marker(ctx)
    if not (orphaning or _state(ctx) == _ORPHANED or (marker and not owned_by(marker, ctx.raw))):
        return False
    # Noted first: after a crash, a marker that has gone would stand for a foreground deletion.
    await records.write(ctx, {records.marker_key(ctx.controller): f"{ctx.raw['metadata']['uid']}/{_ORPHANED}"})
    if marker:
        await ctx.delete(CONTROLLER_REVISION, marker)
    return True


def _state(ctx: Context[Any, Any]) -> str | None:
    """None also for a copy of the owner, which needs a marker of its own."""
    uid, _, state = annotations_of(ctx.raw).get(records.marker_key(ctx.controller), "").partition("/")
    return state if uid == ctx.raw["metadata"]["uid"] else None


def _key(ctx: Context[Any, Any]) -> Key:
    return Key(ctx.key.namespace or HOME, f"perdure-{ctx.controller.name}-{ctx.raw['metadata']['uid']}")


async def _marker(ctx: Context[Any, Any]) -> Json | None:
    return await ctx._access.get(CONTROLLER_REVISION, _key(ctx), True)
