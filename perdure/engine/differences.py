"""Puts a preview's changes in a form that can be shown: no Secret's value, and nothing that a dry run made up."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Any

from perdure.apis.builtin import SERVICE
from perdure.base import yaml_text
from perdure.base.redaction import masking, redact
from perdure.engine.preview import Author, Findings, ObjectChange, OutsideChange
from perdure.objects.fields import BOOKKEEPING, annotations_of, dig
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.names import LAST_APPLIED, is_bookkeeping
from perdure.objects.patches import difference, fields, patched
from perdure.objects.secrets import is_secret, masked

UNKNOWN = "(chosen by the server)"


@dataclass(frozen=True)
class Difference:
    """`verb` is create, update, replace or delete.

    These have no object: `act` for a change outside Kubernetes, and `begin` and `rollback` for a run.
    """

    by: Author
    verb: str
    summary: str
    kind: Kind | None = None
    key: Key | None = None
    before: Json | None = None
    after: Json | None = None

    def lines(self) -> list[str]:
        """A unified diff of the object as YAML. A deletion needs none."""
        if self.after is None:
            return []
        before = None if self.verb == "replace" else self.before
        lines = list(difflib.unified_diff(_yaml(before), _yaml(self.after), lineterm=""))[3:]
        return ["  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines]


def differences(findings: Findings) -> Iterator[Difference]:
    yield from (Difference(*run) for runs in findings.runs.values() for run in runs)
    for change in findings.changes.values():
        if isinstance(change, OutsideChange):
            yield Difference(change.by, "act", change.description)
        elif found := _difference(change, findings.overlay.invented):
            yield found


def _difference(change: ObjectChange, invented: Set[str]) -> Difference | None:
    kind, (before, after) = change.kind, (_bare(obj) for obj in (change.before, change.after))
    if before == after and not (after and change.made):
        return None
    verb = "create" if before is None else "delete" if after is None else "replace" if change.made else "update"
    summary = f"{verb} {kind.name} {change.key}" + ("" if kind.cluster == LOCAL else f" in the {kind.cluster} cluster")
    if verb == "update":
        summary += f" ({', '.join(fields(difference(before or {}, after or {}, exact=True)))})"
    if is_secret(kind):
        before, after = masked(before, before), masked(after, before)
    if kind.resource == SERVICE.resource and before and after and not change.made:
        after = _without_new_ports(before, after, change.asked)
    with masking(change.mask):
        return Difference(
            change.by, verb, redact(summary), kind, change.key, _safe(before, invented), _safe(after, invented)
        )


def _bare(obj: Json | None) -> Json | None:
    if obj is None:
        return None
    # The first repeats the whole object, a Secret's values included.
    hidden = dict.fromkeys((LAST_APPLIED, *filter(is_bookkeeping, annotations_of(obj))))
    obj = patched(obj, {"metadata": {**BOOKKEEPING, "annotations": hidden}})
    return {**obj, "metadata": {name: value for name, value in obj["metadata"].items() if value}}


def _without_new_ports(before: Json, after: Json, asked: Json) -> Json:
    """A dry run allocates no node port, and puts some number in its place."""
    real = {None, dig(before, "spec", "healthCheckNodePort"), dig(asked, "spec", "healthCheckNodePort")}
    real |= {port.get("nodePort") for obj in (before, asked) for port in dig(obj, "spec", "ports") or ()}

    def hidden(part: Json, name: str) -> Json:
        return part if part.get(name) in real else {**part, name: UNKNOWN}

    spec = hidden(after["spec"], "healthCheckNodePort")
    ports = {"ports": [hidden(port, "nodePort") for port in spec["ports"]]} if spec.get("ports") else {}
    return {**after, "spec": spec | ports}


def _safe(value: Any, invented: Set[str]) -> Any:
    if isinstance(value, dict):
        return {name: _safe(item, invented) for name, item in value.items()}
    if isinstance(value, list):
        return [_safe(item, invented) for item in value]
    if isinstance(value, str):
        return UNKNOWN if value in invented else redact(value)
    return value


def _yaml(obj: Json | None) -> list[str]:
    return yaml_text.for_people(obj).split("\n")[:-1] if obj else []
