"""One step for each kind of import. Each does nothing for an import of another kind."""

from __future__ import annotations

from functools import partial

from activities.resourceimport import events, manifests
from activities.resourceimport.claims import BY_TARGET, claimants, claims, filed_under, marked, targets
from activities.resourceimport.events import on_failure, report
from activities.resourceimport.settings import ImportContext
from activities.resourceimport.sweep import is_doomed
from perdure import Json, Key, Kind, Refused, Waiting, dig, step, terminating
from perdure.apis.antrea import CLUSTER_INFO_IMPORT, CLUSTER_NETWORK_POLICY, SERVICE_IMPORT, TIER
from perdure.apis.builtin import ENDPOINTS, NAMESPACE, SERVICE


@step
async def import_service(ctx: ImportContext) -> None:
    if work := await _assignment(ctx, SERVICE, "serviceImport", "spec"):
        target, payload = work
        wanted = manifests.service(target, payload)
        ports = {"spec": {"ports": wanted["spec"]["ports"]}}
        service = await ctx.ensure(SERVICE, wanted, ours=partial(marked, SERVICE), correct=lambda _: ports)
        if service is None:
            raise _conflict(target)
        # The original marks no ServiceImport, so whichever has the name is taken over.
        _, beside = targets(ctx.raw)
        await ctx.ensure(SERVICE_IMPORT, manifests.service_import(beside, payload, service), ours=lambda _: True)


@step
async def import_endpoints(ctx: ImportContext) -> None:
    if work := await _assignment(ctx, ENDPOINTS, "endpoints"):
        target, payload = work
        service = target._replace(kind=SERVICE.name)
        if not await ctx.get(ENDPOINTS, target.name, target.namespace) and await is_doomed(ctx, service):
            # Kubernetes would delete the new Endpoints along with it.
            raise Waiting(f"{_name(service)} is no longer imported, and is deleted first", reason="ChildTerminating")
        if not await ctx.ensure(ENDPOINTS, manifests.endpoints(target, payload), ours=partial(marked, ENDPOINTS)):
            raise _conflict(target)


@step
async def import_policy(ctx: ImportContext) -> None:
    if work := await _assignment(ctx, CLUSTER_NETWORK_POLICY, "clusternetworkpolicy"):
        target, payload = work
        ours = partial(marked, CLUSTER_NETWORK_POLICY)
        policy = await ctx.get(CLUSTER_NETWORK_POLICY, target.name)
        if policy and not ours(policy):
            await report(ctx, events.CONFLICT)
            raise _conflict(target)
        await _require_tier(ctx, payload.get("tier"), policy)
        wanted = manifests.policy(target, payload)
        async with on_failure(ctx, events.NOT_UPDATED if policy else events.NOT_CREATED):
            stored = await ctx.ensure(
                CLUSTER_NETWORK_POLICY, wanted, ours=ours, correct=lambda _: {"spec": wanted["spec"]}
            )
        if stored is None:  # its name was taken while the Tier was read
            raise _conflict(target)


@step
async def import_cluster_info(ctx: ImportContext) -> None:
    if work := await _assignment(ctx, CLUSTER_INFO_IMPORT, "clusterinfo"):
        await ctx.ensure(CLUSTER_INFO_IMPORT, manifests.cluster_info(*work), ours=lambda _: True)


async def _assignment(ctx: ImportContext, kind: Kind, *payload_path: str) -> tuple[Key, Json] | None:
    """The target of this kind and its payload, if the import has both. Raises if it may not be written yet."""
    target = next((each for each in claims(ctx.raw, ctx.settings) if each.kind == kind.name), None)
    payload = dig(ctx.raw, "spec", *payload_path)
    if target is None or payload is None:
        return None
    first = min([ctx.key, *claimants(await ctx.find(BY_TARGET, filed_under(target)), target, ctx.settings)])
    if first != ctx.key:
        raise Waiting(f"ResourceImport {first.name} also claims {_name(target)}, and sorts first", reason="Outranked")
    if kind.namespaced:
        await _require_namespace(ctx, target.namespace)
    return target, payload


async def _require_namespace(ctx: ImportContext, name: str) -> None:
    if not name:
        raise Refused("spec.namespace is empty, so the import has no place in this cluster", reason="InvalidObject")
    namespace = await ctx.get(NAMESPACE, name)
    if namespace is None or terminating(namespace):
        state = "is being deleted" if namespace else "does not exist"
        raise Waiting(f"Namespace {name} {state}; the import goes on once it is created", reason="NamespaceMissing")


async def _require_tier(ctx: ImportContext, name: str | None, policy: Json | None) -> None:
    async with on_failure(ctx, events.TIER_UNREADABLE):
        # Going without a policy may let traffic through, so the cache's word that there is no Tier is not enough.
        if name and (await ctx.get(TIER, name) or await ctx.get(TIER, name, live=True)):
            return
    if policy:
        async with on_failure(ctx, events.NOT_DELETED):
            await ctx.delete(CLUSTER_NETWORK_POLICY, policy)
    raise Waiting(await report(ctx, events.NO_TIER), reason="TierMissing")


def _conflict(target: Key) -> Waiting:
    return Waiting(f"{_name(target)} conflicts with the import: it exists and was not imported", reason="Conflict")


def _name(target: Key) -> str:
    return f"{target.kind} {Key(target.namespace, target.name)}"
