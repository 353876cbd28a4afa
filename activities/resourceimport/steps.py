"""One step for each kind of import. Each does nothing for an import of another kind."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from activities.resourceimport import events, manifests
from activities.resourceimport.claims import KINDS, claims, marked, targets
from activities.resourceimport.events import on_failure, report
from activities.resourceimport.groups import claiming
from activities.resourceimport.lineage import (
    HELD,
    IMPORT_UID,
    UNSETTLED,
    import_uid,
    is_held,
    is_settled,
    looks_restored,
)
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
        service = await _ensure(ctx, SERVICE, wanted, partial(marked, SERVICE), ports)
        if service is None:
            raise _conflict(target)
        # The original marks no ServiceImport, so whichever has the name is taken over.
        _, beside = targets(ctx.raw)
        await _ensure(ctx, SERVICE_IMPORT, manifests.service_import(beside, payload, service), lambda _: True)


@step
async def import_endpoints(ctx: ImportContext) -> None:
    if work := await _assignment(ctx, ENDPOINTS, "endpoints"):
        target, payload = work
        service = target._replace(kind=SERVICE.name)
        if not await ctx.get(ENDPOINTS, target.name, target.namespace) and await is_doomed(ctx, service):
            # Kubernetes would delete the new Endpoints along with it.
            raise Waiting(f"{_name(service)} is no longer imported, and is deleted first", reason="ChildTerminating")
        if not await _ensure(ctx, ENDPOINTS, manifests.endpoints(target, payload), partial(marked, ENDPOINTS)):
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
            stored = await _ensure(ctx, CLUSTER_NETWORK_POLICY, wanted, ours, {"spec": wanted["spec"]})
        if stored is None:  # its name was taken while the Tier was read
            raise _conflict(target)


@step
async def import_cluster_info(ctx: ImportContext) -> None:
    if work := await _assignment(ctx, CLUSTER_INFO_IMPORT, "clusterinfo"):
        await _ensure(ctx, CLUSTER_INFO_IMPORT, manifests.cluster_info(*work), lambda _: True)


@step
async def renew_claims(ctx: ImportContext) -> None:
    """Names this import on the objects that were made for an earlier one, and ends their hold."""
    for target in claims(ctx.raw, ctx.settings):
        kind = KINDS[target.kind]
        obj = await ctx.get(kind, target.name, target.namespace)
        if not obj or not marked(kind, obj) or terminating(obj) or await _first_claimant(ctx, target) != ctx.key:
            continue
        outdated = import_uid(obj) != _uid(ctx) if import_uid(obj) else await looks_restored(ctx)
        if outdated or is_held(obj):
            if not await is_settled(ctx):
                raise Waiting("the leader has changed, and objects without an import are being held first", after=1)
            await ctx.update(kind, obj, {"metadata": {"annotations": {IMPORT_UID: _uid(ctx)}, "labels": {HELD: None}}})


async def _ensure(
    ctx: ImportContext, kind: Kind, wanted: Json, ours: Callable[[Json], bool], kept: Json | None = None
) -> Json | None:
    """A new object names its import. Of one that exists, `kept` is corrected, or else all of `wanted`."""
    key, meta, manifest = Key.of(wanted), wanted["metadata"], wanted
    if not await ctx.get(kind, key.name, key.namespace):
        uid = _uid(ctx) if await is_settled(ctx) else UNSETTLED
        manifest = {**wanted, "metadata": {**meta, "annotations": {**meta.get("annotations", {}), IMPORT_UID: uid}}}
    return await ctx.ensure(kind, manifest, ours=ours, correct=lambda _: kept or wanted)


def _uid(ctx: ImportContext) -> str:
    return dig(ctx.raw, "metadata", "uid") or UNSETTLED  # an import that is only being previewed may have none


async def _first_claimant(ctx: ImportContext, target: Key) -> Key:
    return min([ctx.key, *map(Key.of, await claiming(ctx, target))])


async def _assignment(ctx: ImportContext, kind: Kind, *payload_path: str) -> tuple[Key, Json] | None:
    """The target of this kind and its payload, if the import has both. Raises if it may not be written yet."""
    target = next((each for each in claims(ctx.raw, ctx.settings) if each.kind == kind.name), None)
    payload = dig(ctx.raw, "spec", *payload_path)
    if target is None or payload is None:
        return None
    first = await _first_claimant(ctx, target)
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
