"""Which APIScheme holds a name, and whether that name's Service is its own."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from activities.apischeme.ledger import NAMED, ledger_of
from activities.apischeme.rules import FINALIZER, SCHEME_LABEL, SERVICE_NAMESPACE, dns_name_of, is_labelled_for
from activities.apischeme.settings import SchemeContext
from perdure import Json, Key, Refused, finalizers_of, labels_of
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


def holder_of(name: str, schemes: Iterable[Json], service: Json | None) -> Key | None:
    """The one APIScheme that may touch the Service and the records of this name."""

    def rank(scheme: Json) -> tuple[bool, bool, str, Key]:
        key, created = Key.of(scheme), scheme["metadata"].get("creationTimestamp")
        # An object that is only being previewed has no age, and comes last.
        return labels_of(service).get(SCHEME_LABEL) != key.name, not created, created or "", key

    schemes = list(schemes)
    candidates = [each for each in schemes if name in ledger_of(each)] or [
        each for each in schemes if dns_name_of(each) == name and FINALIZER in finalizers_of(each)
    ]
    return Key.of(min(candidates, key=rank)) if candidates else None
