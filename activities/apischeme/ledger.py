"""The ledger of what an APIScheme has published, and which APIScheme holds a name.

An entry is written before the change that it describes, so clean-up needs neither the Service nor Temporal's history.
"""

from __future__ import annotations

import json
from collections.abc import Iterable

from activities.apischeme.rules import FINALIZER, SCHEME_LABEL, dns_name_of, is_dns_name
from perdure import Index, Json, Key, annotations_of, finalizers_of, labels_of
from perdure.apis.openshift import API_SCHEME

LEDGER = "perdure.io/published-dns"
DAMAGED = f"the annotation {LEDGER} is not a JSON object from each dnsName to a list of targets"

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


def _stored(scheme: Json) -> object:
    try:
        return json.loads(annotations_of(scheme).get(LEDGER) or "{}")
    except (ValueError, RecursionError):
        return None
