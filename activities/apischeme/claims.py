"""What a name's Service and ledger entry are to the APIScheme of a pass."""

from __future__ import annotations

from dataclasses import dataclass

from activities.apischeme.ledger import DAMAGED, NAMED, holder_of, is_damaged, ledger_of, with_ledger
from activities.apischeme.rules import SERVICE_NAMESPACE, is_labelled_for
from activities.apischeme.settings import SchemeContext
from perdure import Json, Key, Refused
from perdure.apis.builtin import SERVICE
from perdure.apis.openshift import API_SCHEME


@dataclass(frozen=True)
class Claim:
    name: str
    held: bool
    service: Json | None = None
    """The Service of that name, if it exists and is ours."""
    obstacle: str = ""
    """Why the name cannot be used."""

    def require(self) -> None:
        if self.obstacle:
            raise Refused(self.obstacle, reason="NameInUse")


async def claim_on(ctx: SchemeContext, name: str, *, live: bool = False) -> Claim:
    schemes = await ctx.select(API_SCHEME, live=True) if live else await ctx.find(NAMED, name)
    service = await ctx.get(SERVICE, name, SERVICE_NAMESPACE, live=live)
    holder = holder_of(name, [ctx.raw, *(each for each in schemes if Key.of(each) != ctx.key)], service)
    if holder != ctx.key:
        who = f"APIScheme {holder}" if holder else "no APIScheme yet"
        return Claim(name, held=False, obstacle=f"the name {name} is held by {who}")
    if service and not is_labelled_for(service, ctx.key.name):
        return Claim(name, held=True, obstacle=f"Service {Key.of(service)} exists and belongs to something else")
    return Claim(name, held=True, service=service)


async def enter(ctx: SchemeContext, name: str, targets: list[str] | None) -> None:
    """Sets a name's entry in the ledger, or with None drops it."""
    if is_damaged(ctx.raw):
        # Writing over it would forget records that a person can still recover.
        raise Refused(f"{DAMAGED}: mend it or remove it", reason="DamagedLedger")
    ledger = ledger_of(ctx.raw)
    if ledger.get(name) != targets:
        ledger.pop(name, None)
        await ctx.update(ctx.kind, ctx.raw, with_ledger(ledger if targets is None else {**ledger, name: targets}))
