"""What every step reads: the export, and whether its spec and its Slice let it go on."""

from __future__ import annotations

from activities.serviceexport import events, rules
from activities.serviceexport.names import CONTROL_NAMESPACE, Names
from activities.serviceexport.settings import ExportContext
from activities.serviceexport.slices import Slice, slice_of
from perdure import Json, Refused, Waiting, parse
from perdure.apis.kubeslice import SLICE, ServiceExportSpec


def names_of(ctx: ExportContext) -> Names:
    return Names(ctx.key.namespace, ctx.key.name, ctx.settings.cluster_name)


def status_of(ctx: ExportContext) -> Json:
    return ctx.raw.get("status") or {}


async def admitted(ctx: ExportContext) -> tuple[ServiceExportSpec, Slice]:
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


def require_way_in(spec: ServiceExportSpec, slice_: Slice) -> None:
    if not slice_.configured:
        raise Waiting(f"the Slice {spec.slice} has no status.sliceConfig yet", reason=events.NO_CONFIG.reason)
    if slice_.uses_gateway and not slice_.gateway:
        raise Waiting(f"the Slice {spec.slice} lists no ingress gateway pod with an address", reason="NoGatewayPod")


async def publishable(ctx: ExportContext) -> ServiceExportSpec:
    """The spec, checked again because it and the Slice can change between two steps."""
    spec, slice_ = await admitted(ctx)
    require_way_in(spec, slice_)
    return spec
