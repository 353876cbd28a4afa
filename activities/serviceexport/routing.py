"""The steps that bring Istio into line with an export's status."""

from __future__ import annotations

from functools import partial

from activities.serviceexport import events, istio
from activities.serviceexport.inputs import names_of, publishable, status_of
from activities.serviceexport.names import CONTROL_NAMESPACE, fits_label
from activities.serviceexport.settings import ExportContext
from perdure import Failed, Json, Refused, Waiting, step
from perdure.apis.istio import SERVICE_ENTRY, VIRTUAL_SERVICE
from perdure.apis.kubeslice import ServiceExportSpec


@step
async def program_istio(ctx: ExportContext) -> None:
    """In this order, so that the route never names a host that has no entry."""
    spec = await publishable(ctx)
    if not status_of(ctx).get("lastSync"):
        # Only if this step is repeated after a later pass, whose endpoints may be those of a gap in the Slice.
        raise Waiting("the status has changed since it was published", after=1)
    await _write_entries(ctx, spec)
    await _write_route(ctx, spec)
    await _prune_entries(ctx)


async def _write_entries(ctx: ExportContext, spec: ServiceExportSpec) -> None:
    if not (endpoints := istio.routed(status_of(ctx))):
        return
    names = names_of(ctx)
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


async def _write_route(ctx: ExportContext, spec: ServiceExportSpec) -> None:
    names, endpoints = names_of(ctx), istio.routed(status_of(ctx))
    route = await ctx.get(VIRTUAL_SERVICE, names.stem, CONTROL_NAMESPACE)
    if endpoints:
        # The record settles who has this name, so whatever holds it is overwritten.
        wanted = istio.route_for(names, spec, endpoints, route)
        await (ctx.update(VIRTUAL_SERVICE, route, wanted) if route else ctx.create(VIRTUAL_SERVICE, wanted))
    elif route and istio.owns_route(names, route):
        await ctx.delete(VIRTUAL_SERVICE, route)


async def _prune_entries(ctx: ExportContext) -> None:
    _, spare = istio.assign(istio.routed(status_of(ctx)), await ctx.find(istio.ENTRIES, ctx.key))
    await ctx.each(spare.values(), partial(ctx.delete, SERVICE_ENTRY))


@step
async def delete_istio_objects(ctx: ExportContext) -> None:
    """It reads live, as `delete_record` does."""
    names = names_of(ctx)
    async with events.DELETE_FAILED.on_failure(ctx):
        if fits_label(names.name):  # or else no entry has the label, and the server would refuse to look
            entries = await ctx.select(SERVICE_ENTRY, CONTROL_NAMESPACE, istio.entry_labels(names), live=True)
            await ctx.each(entries, partial(ctx.delete, SERVICE_ENTRY))
        route = await ctx.get(VIRTUAL_SERVICE, names.stem, CONTROL_NAMESPACE, live=True)
        if route and istio.owns_route(names, route):
            await ctx.delete(VIRTUAL_SERVICE, route)
