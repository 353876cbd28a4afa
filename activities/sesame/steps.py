"""Admits a Sesame, keeps its children as they should be, and deletes them."""

from __future__ import annotations

import time
from collections.abc import Iterable
from functools import partial

from activities.sesame import drift
from activities.sesame.admission import admitted, occupant, valid
from activities.sesame.children import Children, children_of
from activities.sesame.ownership import BY_TARGET, LEGACY, RUNNING, SUPPORTING, owner_of, target_of
from activities.sesame.removal import delete_owned, occupied, owned, targeted
from activities.sesame.services import unpinned
from activities.sesame.settings import SesameContext
from activities.sesame.upkeep import keep
from perdure import Json, Key, Refused, Waiting, dig, step, terminating
from perdure.apis.builtin import NAMESPACE, SERVICE
from perdure.apis.sesame import SESAME
from perdure.objects.names import is_label

_EVERYTHING = RUNNING + SUPPORTING + LEGACY
_NEVER_DELETED = ("default", "kube-system", "sesame-operator")


@step
async def admit(ctx: SesameContext) -> None:
    try:
        await admitted(ctx)
    except Refused:
        await ctx.each(await occupied(ctx), partial(_yield_to_holder, ctx))
        raise


@step
async def leave_former_targets(ctx: SesameContext) -> None:
    """Only once the server has accepted the new installation, so that a move which is refused loses nothing."""
    if former := await _former_targets(ctx):
        target, children = (await admitted(ctx)).target, _children(ctx)
        running = (children.job, *children.workloads)
        if all([await ctx.get(child.kind, Key.of(child.manifest).name, target) for child in running]):
            await delete_owned(ctx, _EVERYTHING, former)


@step
async def ensure_namespace(ctx: SesameContext) -> None:
    await keep(ctx, _children(ctx).namespace)
    namespace = await ctx.get(NAMESPACE, target_of(ctx.raw))
    if namespace and terminating(namespace) and owner_of(namespace) == ctx.key:
        message = f"The namespace {target_of(ctx.raw)} is being deleted, and will be made again once it has gone."
        raise Waiting(message, reason="NamespaceTerminating")


@step
async def ensure_rbac(ctx: SesameContext) -> None:
    children = _children(ctx)
    await ctx.each(children.accounts_and_roles, partial(keep, ctx))
    await ctx.each(children.bindings, partial(keep, ctx))


@step
async def ensure_certgen_job(ctx: SesameContext) -> None:
    """Apart from the other workloads, so that their retries do not hide its timer."""
    child = _children(ctx).job
    job = await keep(ctx, child)
    if not job or (wait := drift.seconds_until_rerun(job, time.time())) is None:
        return
    if wait:
        message = f"The Job {Key.of(job)} has failed. It is run again {drift.FAILED_JOB_SECONDS} s after a failure."
        raise Waiting(message, reason="CertgenFailed", after=wait)
    await keep(ctx, child._replace(replaced_if=lambda _, found: found["metadata"]["uid"] == job["metadata"]["uid"]))


@step
async def ensure_workloads(ctx: SesameContext) -> None:
    children = _children(ctx).workloads
    if await _former_targets(ctx):  # the old Service may have a pinned port, which the new one gets afterwards
        children = [
            each._replace(manifest=unpinned(each.manifest)) if each.kind is SERVICE else each for each in children
        ]
    await ctx.each(children, partial(keep, ctx))


@step
async def delete_workloads(ctx: SesameContext) -> None:
    await delete_owned(ctx, RUNNING, await targeted(ctx))


@step
async def delete_config_and_rbac(ctx: SesameContext) -> None:
    await delete_owned(ctx, SUPPORTING + LEGACY, await targeted(ctx))


@step
async def delete_namespace(ctx: SesameContext) -> None:
    target = target_of(ctx.raw)
    if dig(ctx.raw, "spec", "namespace", "removeOnDeletion") is not True or target in _NEVER_DELETED:
        return
    namespace = await owned(ctx, NAMESPACE, target, target) if is_label(target) else None
    if not namespace or terminating(namespace) or _wanted_by_another(ctx, await ctx.find(BY_TARGET, target)):
        return
    # This takes everything in the namespace with it, so the cache's word that nobody else wants it is not enough.
    if not _wanted_by_another(ctx, await ctx.select(SESAME, live=True)):
        await ctx.delete(NAMESPACE, namespace)


def _children(ctx: SesameContext) -> Children:
    return children_of(valid(ctx), ctx.settings.sesame_image, ctx.settings.envoy_image)


async def _former_targets(ctx: SesameContext) -> list[str]:
    return [target for target in await occupied(ctx) if target != target_of(ctx.raw)]


async def _yield_to_holder(ctx: SesameContext, target: str) -> None:
    """If a race has left two Sesames with children for one target, the younger deletes its own."""
    ours = (None, ctx.key)
    if await occupant(ctx, target) not in ours and await occupant(ctx, target, live=True) not in ours:
        await delete_owned(ctx, _EVERYTHING, [target])


def _wanted_by_another(ctx: SesameContext, sesames: Iterable[Json]) -> bool:
    return any(Key.of(each) != ctx.key and target_of(each) == target_of(ctx.raw) for each in sesames)
