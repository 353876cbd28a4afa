"""Works out an export's status, then brings the hub and Istio into line with that status."""

from __future__ import annotations

import time
from contextlib import nullcontext
from functools import partial

from activities.serviceexport import events, istio, rules
from activities.serviceexport.names import CONTROL_NAMESPACE, SLICE_LABEL, Names, fits_label
from activities.serviceexport.rules import PENDING, RECORD
from activities.serviceexport.selection import PODS, matches, searches
from activities.serviceexport.settings import ExportContext
from activities.serviceexport.slices import Slice, slice_of
from perdure import Exactly, Failed, Json, Refused, Waiting, dig, labels_of, parse, step, terminating
from perdure.apis.istio import SERVICE_ENTRY, VIRTUAL_SERVICE
from perdure.apis.kubeslice import SLICE, ServiceExportSpec


@step
async def label_slice(ctx: ExportContext) -> None:
    """KubeSlice deletes a slice's exports by this label."""
    name = dig(ctx.raw, "spec", "slice")
    if name is not None and fits_label(name):
        await ctx.update(ctx.kind, ctx.raw, {"metadata": {"labels": {SLICE_LABEL: name}}})


@step
async def start_status(ctx: ExportContext) -> None:
    if _status(ctx).get("exportStatus"):
        return
    ports = rules.exposed_ports(ctx.obj.spec.ports if ctx.obj.spec else ())
    async with events.START_FAILED.on_failure(ctx):
        await ctx.set_status({"exportStatus": PENDING, "dnsName": _names(ctx).host, "exposedPorts": ports or None})
    await events.STARTED.record(ctx)


@step
async def find_endpoints(ctx: ExportContext) -> None:
    spec, slice_ = await _admitted(ctx)
    found = [pod for terms in searches(ctx.key.namespace, spec.selector) for pod in await ctx.find(PODS, *terms)]
    pods = [pod for pod in found if matches(spec.selector, labels_of(pod))]
    if changes := rules.status_changes(_status(ctx), rules.observed(_names(ctx), spec, slice_, pods)):
        async with events.PORTS_FAILED.on_failure(ctx) if "exposedPorts" in changes else nullcontext():
            await ctx.set_status(changes)
        if changes.get("ingressGwPod"):
            await events.GATEWAY_FOUND.record(ctx)
    _require_way_in(spec, slice_)


@step(remote=True)
async def publish_record(ctx: ExportContext) -> None:
    wanted = rules.record_spec(_names(ctx), await _publishable(ctx), _status(ctx))
    if not await _write_record(ctx, wanted):
        if _status(ctx).get("lastSync"):
            return
        # `lastSync` vouches for the hub, and the cache outlives a hub that has gone away.
        await _write_record(ctx, wanted, live=True)
    await ctx.set_status({"lastSync": int(time.time())})
    await events.SYNCED.record(ctx)


@step
async def program_istio(ctx: ExportContext) -> None:
    """In this order, so that the route never names a host that has no entry."""
    await _write_entries(ctx)
    await _write_route(ctx)
    await _prune_entries(ctx)


async def _write_entries(ctx: ExportContext) -> None:
    if not (endpoints := istio.routed(_status(ctx))):
        return
    names, spec = _names(ctx), await _publishable(ctx)
    if not fits_label(names.name):
        message = "on a slice with an ingress gateway, an export's name must fit a label: at most 63 characters"
        raise Refused(message, reason=events.INVALID.reason)
    used, spare = istio.assign(endpoints, await ctx.find(istio.ENTRIES, ctx.key))

    async def write(endpoint: Json) -> None:
        entry_named = partial(istio.entry_for, names, spec, endpoint)
        if entry := used.get(endpoint["dnsName"]):
            await ctx.update(SERVICE_ENTRY, entry, entry_named(entry["metadata"]["name"]))
            return
        choices = names.entries(endpoint["name"])
        for name in choices:
            if name in spare:  # ours, with a host that somebody has changed
                await ctx.update(SERVICE_ENTRY, spare.pop(name), entry_named(name))
                return
            if await ctx.get(SERVICE_ENTRY, name, CONTROL_NAMESPACE) is None:
                await ctx.create(SERVICE_ENTRY, entry_named(name))
                return
        raise Failed(f"other ServiceEntries hold both {' and '.join(choices)}", reason="EntryNamesTaken")

    await ctx.each(endpoints, write)


async def _write_route(ctx: ExportContext) -> None:
    names, endpoints = _names(ctx), istio.routed(_status(ctx))
    route = await ctx.get(VIRTUAL_SERVICE, names.route, CONTROL_NAMESPACE)
    if endpoints:
        # The record settles who has this name, so whatever holds it is overwritten.
        wanted = istio.route_for(names, await _publishable(ctx), endpoints, route)
        await (ctx.update(VIRTUAL_SERVICE, route, wanted) if route else ctx.create(VIRTUAL_SERVICE, wanted))
    elif route and istio.owns_route(names, route):
        await ctx.delete(VIRTUAL_SERVICE, route)


async def _prune_entries(ctx: ExportContext) -> None:
    _, spare = istio.assign(istio.routed(_status(ctx)), await ctx.find(istio.ENTRIES, ctx.key))
    await ctx.each(spare.values(), partial(ctx.delete, SERVICE_ENTRY))


# The delete steps read live: once the finalizer has gone, nothing would come back for what a cache had missed.


@step(remote=True)
async def delete_record(ctx: ExportContext) -> None:
    names = _names(ctx)
    record = await ctx.get(RECORD, names.record, ctx.settings.hub_namespace, live=True)
    if record and rules.owns_record(names, record):
        await ctx.delete(RECORD, record)


@step
async def delete_istio_objects(ctx: ExportContext) -> None:
    names = _names(ctx)
    async with events.DELETE_FAILED.on_failure(ctx):
        if fits_label(names.name):  # or else no entry has the label, and the server would refuse to look
            entries = await ctx.select(SERVICE_ENTRY, CONTROL_NAMESPACE, istio.entry_labels(names), live=True)
            await ctx.each(entries, partial(ctx.delete, SERVICE_ENTRY))
        route = await ctx.get(VIRTUAL_SERVICE, names.route, CONTROL_NAMESPACE, live=True)
        if route and istio.owns_route(names, route):
            await ctx.delete(VIRTUAL_SERVICE, route)


@step
async def release(ctx: ExportContext) -> None:
    await ctx.remove_finalizer()
    await events.DELETED.record(ctx)


def _names(ctx: ExportContext) -> Names:
    return Names(ctx.key.namespace, ctx.key.name, ctx.settings.cluster_name)


def _status(ctx: ExportContext) -> Json:
    return ctx.raw.get("status") or {}


async def _admitted(ctx: ExportContext) -> tuple[ServiceExportSpec, Slice]:
    """The spec, if it is valid, and its Slice, if the export's namespace has joined it."""
    if ctx.raw.get("spec") is None:
        raise Refused("there is no spec: give a slice, a selector and ports", reason=events.INVALID.reason)
    spec = parse(ServiceExportSpec, ctx.raw["spec"])
    if mistakes := "; ".join(rules.mistakes(spec)):
        raise Refused(mistakes, reason=events.INVALID.reason)
    found = await ctx.get(SLICE, spec.slice, CONTROL_NAMESPACE)
    if found is None:
        raise Waiting(f"there is no Slice {spec.slice!r} in {CONTROL_NAMESPACE}", reason=events.NO_SLICE.reason)
    slice_ = slice_of(found)
    if ctx.key.namespace not in slice_.namespaces:
        message = f"the namespace {ctx.key.namespace} has not joined the Slice {spec.slice}"
        raise Waiting(message, reason=events.NOT_A_MEMBER.reason)
    return spec, slice_


def _require_way_in(spec: ServiceExportSpec, slice_: Slice) -> None:
    if not slice_.configured:
        raise Waiting(f"the Slice {spec.slice} has no status.sliceConfig yet", reason=events.NO_CONFIG.reason)
    if slice_.uses_gateway and not slice_.gateway:
        raise Waiting(f"the Slice {spec.slice} lists no ingress gateway pod with an address", reason="NoGatewayPod")


async def _publishable(ctx: ExportContext) -> ServiceExportSpec:
    """The spec, checked again because it and the Slice can change between two steps."""
    spec, slice_ = await _admitted(ctx)
    _require_way_in(spec, slice_)
    return spec


async def _write_record(ctx: ExportContext, wanted: Json, *, live: bool = False) -> bool:
    """Whether the record changed."""
    names, hub = _names(ctx), ctx.settings.hub_namespace
    record = await ctx.get(RECORD, names.record, hub, live=live)
    if record is None:
        await ctx.create(RECORD, {"metadata": {"name": names.record, "namespace": hub}, "spec": wanted})
        return True
    if not rules.owns_record(names, record):
        holder = "{}/{} in {}".format(*(dig(record, "spec", field) for field in rules.OWNER_FIELDS))
        raise Waiting(f"the hub's record {names.record} belongs to {holder}", reason=events.SYNC_FAILED.reason)
    if terminating(record):
        raise Waiting(f"the hub is still deleting the earlier record {names.record}", reason="RecordTerminating")
    if rules.record_holds(record, wanted):
        return False
    # An older hub drops `servicePort`, so a write may change nothing.
    stored = await ctx.update(RECORD, record, {"spec": Exactly(wanted)})
    return bool(stored["spec"] != record["spec"])
