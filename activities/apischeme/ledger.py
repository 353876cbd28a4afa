"""The ledger of what an APIScheme has published.

An entry is written before the change that it describes, so clean-up needs neither the Service nor Temporal's history.
"""

from __future__ import annotations

import json

from activities.apischeme.rules import dns_name_of, is_dns_name
from activities.apischeme.settings import SchemeContext
from perdure import Index, Json, Refused, annotations_of
from perdure.apis.openshift import API_SCHEME

LEDGER = "perdure.io/published-dns"
DAMAGED = f"the annotation {LEDGER} is not a JSON object from each dnsName to a list of targets"
BY_HAND = (
    "mend it or remove it and, in the same edit, set the annotation perdure.io/apischeme.records.revision to edited"
)

Ledger = dict[str, list[str]]


def ledger_of(scheme: Json) -> Ledger:
    """The entries that can be read."""
    stored = _stored(scheme)
    return {
        name: targets
        for name, targets in (stored.items() if isinstance(stored, dict) else ())
        if is_dns_name(name) and isinstance(targets, list) and all(isinstance(each, str) for each in targets)
    }


def is_damaged(scheme: Json) -> bool:
    return ledger_of(scheme) != _stored(scheme)


def with_ledger(ledger: Ledger) -> Json:
    text = json.dumps(ledger, sort_keys=True, separators=(",", ":"))
    return {"metadata": {"annotations": {LEDGER: text if ledger else None}}}


def names_of(scheme: Json) -> list[str]:
    """The names that an APIScheme uses or asks for."""
    return sorted(filter(None, {*ledger_of(scheme), dns_name_of(scheme)}))


NAMED = Index(API_SCHEME, names_of)


async def enter(ctx: SchemeContext, name: str, targets: list[str] | None) -> None:
    """Sets a name's entry in the ledger, or with None drops it."""
    if is_damaged(ctx.raw):
        # Writing over it would forget records that a person can still recover.
        raise Refused(f"{DAMAGED}: {BY_HAND}", reason="DamagedLedger")
    ledger = ledger_of(ctx.raw)
    if ledger.get(name) != targets:
        ledger.pop(name, None)
        await ctx.update(ctx.kind, ctx.raw, with_ledger(ledger if targets is None else {**ledger, name: targets}))


def _stored(scheme: Json) -> object:
    try:
        return json.loads(annotations_of(scheme).get(LEDGER) or "{}")
    except (ValueError, RecursionError):
        return None
