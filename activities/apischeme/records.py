"""Publishes and withdraws the A records of one name, and knows which of them are ours."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from activities.apischeme import unconfirmed
from activities.apischeme.claims import Claim
from activities.apischeme.cloud import AtName, Balancer, ChangedMeanwhile, Cloud, Record, ZoneGone
from activities.apischeme.ledger import enter, ledger_of
from activities.apischeme.settings import SchemeContext
from activities.apischeme.status import was_ready
from perdure import Refused

T = TypeVar("T")

_REREADS = 2


async def publish(ctx: SchemeContext, cloud: Cloud, claim: Claim, balancer: Balancer) -> None:
    await deciding_again(partial(_publish, ctx, cloud, claim, balancer))


async def withdraw(ctx: SchemeContext, cloud: Cloud, claim: Claim) -> None:
    await deciding_again(partial(_withdraw, ctx, cloud, claim))


async def delete_record(ctx: SchemeContext, cloud: Cloud, seen: AtName) -> None:
    await ctx.act(f"delete {_describe(seen)}", cloud.delete, seen, ctx.active)


async def _publish(ctx: SchemeContext, cloud: Cloud, claim: Claim, balancer: Balancer) -> None:
    survey = await ctx.probe(cloud.survey, cloud.platform.record_name(claim.name))
    listed = ledger_of(ctx.raw).get(claim.name, [])
    for seen in survey.found:
        if seen.blocker:
            raise Refused(f"{seen.name} has {seen.blocker} in the {seen.zone}", reason="NameInUse")
        # Once we have published under a name, a wrong record there is drift.
        if seen.a and not listed and not await _is_ours(ctx, cloud, claim, seen.a):
            message = f"{seen.name} has an A record in the {seen.zone} that belongs to something else"
            raise Refused(message, reason="NameInUse")
    if survey.found:
        await enter(ctx, claim.name, list(dict.fromkeys([*listed, *balancer.targets])))
    for seen in survey.found:
        if not cloud.is_right(seen.a, balancer):
            change = f"{'update' if seen.a else 'create'} {_describe(seen)}: {', '.join(balancer.targets)}"
            await unconfirmed.write(ctx, cloud, claim.name, seen, balancer, change)
    if survey.missing:
        raise Refused("; ".join(survey.missing), reason="ZoneMissing")
    await enter(ctx, claim.name, sorted(balancer.targets))


async def _withdraw(ctx: SchemeContext, cloud: Cloud, claim: Claim) -> None:
    async def delete(seen: AtName) -> None:
        if seen.a and await _is_ours(ctx, cloud, claim, seen.a):
            await delete_record(ctx, cloud, seen)
        elif seen.a:
            ctx.warn(f"the {_describe(seen)} belongs to something else, and stays")

    survey = await ctx.probe(cloud.survey, cloud.platform.record_name(claim.name))
    await ctx.each(survey.found, delete)


async def _is_ours(ctx: SchemeContext, cloud: Cloud, claim: Claim, record: Record) -> bool:
    """For a name that we hold. The ledger comes first, since it needs no call that could fail."""
    return (
        record.points_at(ledger_of(ctx.raw).get(claim.name, ()))
        or (claim.service is not None and await ctx.probe(cloud.leads_to, record, claim.service))
        or await ctx.probe(cloud.is_abandoned, record, was_ready=was_ready(ctx.raw))
    )


async def deciding_again(attempt: Callable[[], Awaitable[T]]) -> T:
    """Losing a race for a record is no failure: read again and decide again. Losing it each time is one."""
    for _ in range(_REREADS):
        with suppress(ChangedMeanwhile, ZoneGone):
            return await attempt()
    return await attempt()


def _describe(seen: AtName) -> str:
    return f"A record {seen.name} in the {seen.zone}"
