"""Keeps a load balancer Service for the API server, and a name for it in the cluster's zones."""

from __future__ import annotations

from datetime import UTC, datetime

from activities.apischeme.claims import Claim, claim_on
from activities.apischeme.cloud import Balancer, NoBalancer
from activities.apischeme.connection import connect
from activities.apischeme.late import take_over_notes
from activities.apischeme.ledger import DAMAGED, enter, is_damaged, ledger_of, names_of
from activities.apischeme.records import publish, withdraw
from activities.apischeme.rules import RESYNC, SERVICE_NAMESPACE, faults, resync_is_due, service_for
from activities.apischeme.settings import SchemeContext
from activities.apischeme.status import NO_BALANCER
from perdure import Refused, Waiting, dig, step, terminating, timestamp
from perdure.apis.builtin import SERVICE
from perdure.apis.openshift import ManagementIngress

_NOT_READY = "Load balancer isn't ready"


@step(remote=True)
async def check_inputs(ctx: SchemeContext) -> None:
    await connect(ctx)
    _wanted(ctx)


@step
async def reserve_name(ctx: SchemeContext) -> None:
    for name in ledger_of(ctx.raw):
        if not (await claim_on(ctx, name)).held and not (await claim_on(ctx, name, live=True)).held:
            await enter(ctx, name, None)
    name, ledger = _wanted(ctx).dns_name, ledger_of(ctx.raw)
    claim = await claim_on(ctx, name, live=name not in ledger)
    claim.require()
    await enter(ctx, name, ledger.get(name, []))
    await take_over_notes(ctx, claim.service)


@step
async def ensure_service(ctx: SchemeContext) -> None:
    wanted, service = _wanted(ctx), (await _claim(ctx)).service
    if service and terminating(service):
        raise Waiting(_NOT_READY, reason=NO_BALANCER)
    if not wanted.allowed_cidr_blocks:
        ctx.warn("allowedCIDRBlocks is empty, so the load balancer lets every address reach the API server")
    manifest = service_for(ctx.key.name, wanted.dns_name, wanted.allowed_cidr_blocks, service)
    await (ctx.update(SERVICE, service, manifest) if service else ctx.create(SERVICE, manifest))


@step
async def copy_allow_list(ctx: SchemeContext) -> None:
    """An old name still lets people in until it is retired, whatever is wrong with the new one."""
    wanted = ctx.obj.spec.management_api_server_ingress

    async def copy(name: str) -> None:
        service = (await claim_on(ctx, name)).service
        if service and dig(service, "spec", "type") == "LoadBalancer":
            await ctx.update(SERVICE, service, {"spec": {"loadBalancerSourceRanges": wanted.allowed_cidr_blocks}})

    await ctx.each(_old_names(ctx, wanted), copy)


@step(remote=True)
async def publish_records(ctx: SchemeContext) -> None:
    claim = await _claim(ctx)
    if claim.service is None or terminating(claim.service):
        raise Waiting(_NOT_READY, reason=NO_BALANCER)
    cloud = await connect(ctx)
    balancer = await ctx.probe(cloud.find_balancer, claim.service)
    if balancer is NoBalancer.NOT_READY:
        ctx.look_past(Waiting(_NOT_READY, reason=NO_BALANCER))
        balancer = Balancer(("(the new load balancer)",))  # only a preview gets here
    if balancer is NoBalancer.DELETED:
        if resync_is_due(claim.service, datetime.now(UTC)):
            # Any changed annotation makes the cloud controller build the balancer again.
            await ctx.update(SERVICE, claim.service, {"metadata": {"annotations": {RESYNC: timestamp()}}})
        raise Waiting(cloud.deleted_message, reason=NO_BALANCER)
    await publish(ctx, cloud, claim, balancer)


@step(remote=True)
async def retire_old_names(ctx: SchemeContext) -> None:
    async def retire(name: str) -> None:
        claim = await claim_on(ctx, name, live=True)
        if claim.held:
            await withdraw(ctx, await connect(ctx), claim)
        if claim.service:
            await ctx.delete(SERVICE, claim.service)
        await enter(ctx, name, None)

    await ctx.each(_old_names(ctx, _wanted(ctx)), retire)


@step(remote=True)
async def withdraw_records(ctx: SchemeContext) -> None:
    """The Service stays: it may be the administrators' last way in, and its address cannot be had back."""

    async def release(name: str) -> None:
        claim = await claim_on(ctx, name, live=True)
        if claim.service:
            ctx.warn(
                f"Service {SERVICE_NAMESPACE}/{name} and its load balancer stay, with their last allow list. "
                f"To remove them: kubectl -n {SERVICE_NAMESPACE} delete service {name}"
            )
        if claim.held:
            await withdraw(ctx, await connect(ctx), claim)

    if is_damaged(ctx.raw):
        ctx.warn(f"{DAMAGED}: records that only its damaged part names will stay")
    await ctx.each(names_of(ctx.raw), release)


def _wanted(ctx: SchemeContext) -> ManagementIngress:
    wanted = ctx.obj.spec.management_api_server_ingress
    if found := "; ".join(faults(ctx.key.name, wanted.dns_name)):
        raise Refused(found, reason="InvalidSpec")
    return wanted


async def _claim(ctx: SchemeContext) -> Claim:
    claim = await claim_on(ctx, _wanted(ctx).dns_name)
    claim.require()
    return claim


def _old_names(ctx: SchemeContext, wanted: ManagementIngress) -> list[str]:
    return sorted(ledger_of(ctx.raw).keys() - {wanted.dns_name})
