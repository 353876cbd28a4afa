"""Works out an export's status, and brings the hub into line with that status."""

from __future__ import annotations

import time
from contextlib import nullcontext
from functools import partial

from activities.serviceexport import events, rules
from activities.serviceexport.inputs import admitted, names_of, publishable, require_way_in, status_of
from activities.serviceexport.names import SLICE_LABEL, fits_label
from activities.serviceexport.rules import PENDING, RECORD
from activities.serviceexport.selection import PODS, matches, searches
from activities.serviceexport.settings import ExportContext
from perdure import Exactly, Json, Waiting, dig, labels_of, step


@step
async def label_slice(ctx: ExportContext) -> None:
    """KubeSlice deletes a slice's exports by this label."""
    name = dig(ctx.raw, "spec", "slice")
    if name is not None and fits_label(name):
        await ctx.update(ctx.kind, ctx.raw, {"metadata": {"labels": {SLICE_LABEL: name}}})


@step
async def start_status(ctx: ExportContext) -> None:
    if status_of(ctx).get("exportStatus"):
        return
    ports = rules.exposed_ports(ctx.obj.spec.ports if ctx.obj.spec else ())
    async with events.START_FAILED.on_failure(ctx):
        await ctx.set_status({"exportStatus": PENDING, "dnsName": names_of(ctx).host, "exposedPorts": ports or None})
    await events.STARTED.record(ctx)


@step
async def find_endpoints(ctx: ExportContext) -> None:
    spec, slice_ = await admitted(ctx)
    found = [pod for terms in searches(ctx.key.namespace, spec.selector) for pod in await ctx.find(PODS, *terms)]
    pods = [pod for pod in found if matches(spec.selector, labels_of(pod))]
    if changes := rules.status_changes(status_of(ctx), rules.observed(names_of(ctx), spec, slice_, pods)):
        async with events.PORTS_FAILED.on_failure(ctx) if "exposedPorts" in changes else nullcontext():
            await ctx.set_status(changes)
        if changes.get("ingressGwPod"):
            await events.GATEWAY_FOUND.record(ctx)
    require_way_in(spec, slice_)


@step(remote=True)
async def publish_record(ctx: ExportContext) -> None:
    wanted = rules.record_spec(names_of(ctx), await publishable(ctx), status_of(ctx))
    if not await _write_record(ctx, wanted):
        if status_of(ctx).get("lastSync"):
            return
        # `lastSync` vouches for the hub, and the cache outlives a hub that has gone away.
        await _write_record(ctx, wanted, live=True)
    await ctx.set_status({"lastSync": int(time.time())})
    await events.SYNCED.record(ctx)


@step(remote=True)
async def delete_record(ctx: ExportContext) -> None:
    """It reads live: once the finalizer has gone, nothing would come back for what a cache had missed."""
    names = names_of(ctx)
    record = await ctx.get(RECORD, names.record, ctx.settings.hub_namespace, live=True)
    if record and rules.owns_record(names, record):
        await ctx.delete(RECORD, record)


@step
async def release(ctx: ExportContext) -> None:
    await ctx.remove_finalizer()
    await events.DELETED.record(ctx)


async def _write_record(ctx: ExportContext, wanted: Json, *, live: bool = False) -> bool:
    """Whether the record changed."""
    names, hub = names_of(ctx), ctx.settings.hub_namespace
    before = await ctx.get(RECORD, names.record, hub, live=live)
    stored = await ctx.ensure(
        RECORD,
        {"metadata": {"name": names.record, "namespace": hub}, "spec": wanted},
        ours=partial(rules.owns_record, names),
        correct=lambda record: {} if rules.record_holds(record, wanted) else {"spec": Exactly(wanted)},
    )
    if stored is None:
        message = f"the hub's record {names.record} belongs to {rules.holder_of(before or {})}"
        raise Waiting(message, reason=events.SYNC_FAILED.reason)
    # An older hub drops `servicePort`, so a write may change nothing.
    return bool(stored["spec"] != dig(before, "spec"))
