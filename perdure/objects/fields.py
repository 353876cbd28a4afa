"""Reads the fields that objects of any kind have: metadata, owners and conditions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from perdure.objects.kind import Json, Kind
from perdure.objects.names import SUSPEND, USED_BY

TIME_PATTERN = r"\d{4}-\d\d-\d\dT[\d:.]+Z"
BOOKKEEPING = dict.fromkeys(("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"))
"""As a patch of the metadata, it removes what the server keeps for itself."""


Revision = tuple[str, int]
Change = tuple[Revision | None, Revision]


def revision_of(obj: Json) -> Revision:
    """Names one version of one object."""
    return obj["metadata"]["uid"], version_of(obj)


def change_of(old: Json | None, new: Json) -> Change:
    """Both ends count, since a list reports several writes as one change."""
    return revision_of(old) if old else None, revision_of(new)


def dig(obj: Json | None, *path: str) -> Any:
    """The value at `path`, or None if any part of the way is missing: `dig(pod, "status", "podIP")`."""
    value: Any = obj
    for part in path:
        if not isinstance(value, dict):
            return None
        value = value.get(part)
    return value


def labels_of(obj: Json | None) -> Mapping[str, str]:
    """The object's labels; empty if it has none, or is None."""
    return (obj and obj["metadata"].get("labels")) or {}


def annotations_of(obj: Json | None) -> Mapping[str, str]:
    """The object's annotations; empty if it has none, or is None."""
    return (obj and obj["metadata"].get("annotations")) or {}


def terminating(obj: Json) -> bool:
    """Whether the object's deletion has begun."""
    return bool(obj["metadata"].get("deletionTimestamp"))


def suspended(obj: Json | None) -> bool:
    """Whether the object's `perdure.io/suspend` annotation is set, to anything but false, no or 0."""
    return switched_on(obj, SUSPEND)


def switched_on(obj: Json | None, annotation: str) -> bool:
    """For switches whose safe side is on, so that a slip in the value counts as on."""
    return annotations_of(obj).get(annotation, "false").strip().lower() not in ("false", "0", "no")


def timestamp() -> str:
    """Now, as Kubernetes writes times."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def seconds_since(moment: Any) -> float:
    """What is no time counts as long ago."""
    try:
        return (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds()
    except (TypeError, ValueError):
        return math.inf


def micro_timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def finalizers_of(obj: Json) -> list[str]:
    return obj["metadata"].get("finalizers") or []


def is_collected(obj: Json) -> bool:
    """Whether Kubernetes is deleting the object's dependents just now, or setting them free."""
    return terminating(obj) and not {"foregroundDeletion", "orphan"}.isdisjoint(finalizers_of(obj))


def protections(obj: Json) -> list[str]:
    """The finalizers of the controllers whose objects refer to this one, and protect it."""
    return [each for each in finalizers_of(obj) if each.startswith(USED_BY)]


def held(obj: Json) -> bool:
    """Whether the object is being deleted but cannot go yet. A Namespace keeps some finalizers in its spec."""
    grace = obj["metadata"].get("deletionGracePeriodSeconds")
    return terminating(obj) and bool(finalizers_of(obj) or grace or dig(obj, "spec", "finalizers"))


def version_of(obj: Json) -> int:
    return int(obj["metadata"].get("resourceVersion") or 0)


def selector(labels: Mapping[str, str | None]) -> str:
    """A label selector in which None asks only that the label exists."""
    return ",".join(key if value is None else f"{key}={value}" for key, value in labels.items())


def has_labels(obj: Json, labels: Mapping[str, str | None]) -> bool:
    found = labels_of(obj)
    return all(key in found and value in (None, found[key]) for key, value in labels.items())


def is_selected(obj: Json, namespace: str, labels: Mapping[str, str | None]) -> bool:
    return namespace in ("", obj["metadata"].get("namespace")) and has_labels(obj, labels)


def owners_of(obj: Json | None) -> list[Json]:
    return (obj and obj["metadata"].get("ownerReferences")) or []


def owned_by(obj: Json, owner: Json) -> bool:
    """Whether `obj` has a reference to this very object, and not to an earlier one of its name."""
    return any(each.get("uid") == owner["metadata"]["uid"] for each in owners_of(obj))


def controller_of(obj: Json) -> Json | None:
    return next((each for each in owners_of(obj) if each.get("controller")), None)


def refers_to(reference: Json, kind: Kind, name: str) -> bool:
    """In any version of the kind, and with any uid."""
    return (reference["apiVersion"].rpartition("/")[0], reference["kind"], reference["name"]) == (
        kind.group,
        kind.name,
        name,
    )


def owners_besides(kind: Kind, name: str, child: Json | None) -> list[Json]:
    """The references to a child's ordinary owners, other than this one."""
    return [each for each in owners_of(child) if not (each.get("controller") or refers_to(each, kind, name))]


def owners_under(kind: Kind, owner: Json, child: Json | None, **flags: bool) -> list[Json]:
    """The references that make `owner` the controller of `child`. Those to other, ordinary owners stay."""
    name, uid = owner["metadata"]["name"], owner["metadata"]["uid"]
    ours = {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid, "controller": True, **flags}
    kept = [each for each in owners_of(child) if each in (ours, *owners_besides(kind, name, child))]
    return kept if ours in kept else [*kept, ours]


def conditions_of(obj: Json | None) -> list[Json]:
    """Another project's status may hold anything, so what is no condition is left out."""
    found = dig(obj, "status", "conditions")
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def condition_in(conditions: Iterable[Json], name: str) -> Json:
    """The condition of this type; empty if there is none."""
    return next((each for each in conditions if each.get("type") == name), {})


def condition_of(obj: Json | None, name: str) -> Json:
    return condition_in(conditions_of(obj), name)
