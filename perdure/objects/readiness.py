"""Judges from its status whether a child is ready."""

from __future__ import annotations

from perdure.base.errors import Refused
from perdure.objects.fields import condition_in, conditions_of, dig
from perdure.objects.kind import Json, Key, Kind

# For each workload, the counts in its status that must all equal the number of pods that it should have.
_ROLLED_OUT = {
    "deployments.apps": ("replicas", "updatedReplicas", "availableReplicas"),
    "statefulsets.apps": ("replicas", "updatedReplicas", "readyReplicas"),
    "daemonsets.apps": ("updatedNumberScheduled", "numberAvailable"),
}


def lacks(kind: Kind, child: Json) -> str:
    """Why a child is not ready, or "". One that has given up raises `Refused`."""
    status = child.get("status") or {}
    generation = child["metadata"].get("generation", 0)
    if status.get("observedGeneration", 0 if kind.resource in _ROLLED_OUT else generation) < generation:
        return "its controller has not seen it yet"
    current = [each for each in conditions_of(child) if each.get("observedGeneration", generation) >= generation]
    for name in ("Failed", "Stalled"):
        if (ended := condition_in(current, name)).get("status") == "True":
            raise Refused(f"{kind.name} {Key.of(child)} has failed: {_why(ended)}", reason="ChildFailed")
    if counts := _ROLLED_OUT.get(kind.resource):
        wanted = status.get("desiredNumberScheduled", dig(child, "spec", "replicas") or 0)
        short = (f"{name} is {status.get(name, 0)}, not {wanted}" for name in counts if status.get(name, 0) != wanted)
        return next(short, "")
    if kind.resource == "persistentvolumeclaims":
        return "" if status.get("phase") == "Bound" else "it is not bound"
    if kind.resource == "services" and dig(child, "spec", "type") == "LoadBalancer":
        return "" if dig(status, "loadBalancer", "ingress") else "it has no address"
    if kind.resource == "jobs.batch":
        return "" if condition_in(current, "Complete").get("status") == "True" else "it is not complete"
    if kind.resource == "pods" and status.get("phase") == "Succeeded":
        return ""
    if condition := condition_in(current, "Ready") or condition_in(current, "Available"):
        return "" if condition.get("status") == "True" else _why(condition)
    custom = "." in kind.group and not kind.group.endswith(".k8s.io")
    return "it has no Ready condition" if custom or kind.resource == "pods" else ""


def _why(condition: Json) -> str:
    return str(
        condition.get("message") or condition.get("reason") or f"{condition['type']} is {condition.get('status')}"
    )
