"""A target has room for one Sesame, its holder. A valid Sesame that holds its target is admitted."""

from __future__ import annotations

from activities.sesame.installation import Installation, installation_of
from activities.sesame.ownership import BY_TARGET, RUNNING, SUPPORTING, name_in, owner_of
from activities.sesame.settings import SesameContext
from perdure import Json, Key, Refused, terminating
from perdure.apis.sesame import SESAME

NOT_ADMITTED = "NotAdmitted"


def valid(ctx: SesameContext) -> Installation:
    """This Sesame's installation. The step is refused if the Sesame is not valid."""
    wanted = installation_of(ctx.raw)
    if isinstance(wanted, str):
        raise Refused(wanted, reason=NOT_ADMITTED)
    return wanted


async def admitted(ctx: SesameContext) -> Installation:
    """As `valid`, but the step is also refused if another Sesame holds the target."""
    wanted = valid(ctx)
    holder = await occupant(ctx, wanted.target) or await _first_in_line(ctx, wanted.target)
    if holder != ctx.key:
        raise Refused(f"The namespace {wanted.target} is held by the Sesame {holder}.", reason=NOT_ADMITTED)
    return wanted


async def occupant(ctx: SesameContext, target: str, *, live: bool = False) -> Key | None:
    """The oldest existing Sesame that owns a child for `target`, the Namespace aside."""
    owners = {
        owner_of(await ctx.get(kind, name_in(target, kind, name), target, live=live))
        for kind, name in RUNNING + SUPPORTING
    }
    sesames = [
        ctx.raw if owner == ctx.key else await ctx.get(SESAME, owner.name, owner.namespace, live=live)
        for owner in filter(None, owners)
    ]
    oldest = min(filter(None, sesames), key=_seniority, default=None)
    return Key.of(oldest) if oldest else None


async def _first_in_line(ctx: SesameContext, target: str) -> Key:
    rivals = [each for each in await ctx.find(BY_TARGET, target) if Key.of(each) != ctx.key and not terminating(each)]
    in_line = sorted([ctx.raw, *rivals], key=_seniority)
    return next(Key.of(each) for each in in_line if isinstance(installation_of(each), Installation))


def _seniority(sesame: Json) -> tuple[str, Key]:
    # A Sesame that is only being previewed has no time yet, and is the youngest.
    return sesame["metadata"].get("creationTimestamp") or "9999", Key.of(sesame)
