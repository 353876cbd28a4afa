"""Judges from its status whether a child is ready. Another project's status may hold anything, in any field."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from perdure.base.errors import Refused
from perdure.objects.fields import condition_in, condition_of, conditions_of, dig, seconds_since, terminating
from perdure.objects.kind import Json, Key, Kind

NOT_READY = "ChildNotReady"
"""The reason of a wait for a child."""

RUN_AGAIN = "Deleting the Job runs it again"

_UNSEEN = "its controller has not seen it yet"
_SCHEDULING_SECONDS = 15


class _GaveUp(Exception):
    pass


def lacks(kind: Kind, child: Json) -> str:
    """Why a child is not ready, or "". One that has given up raises `Refused`."""
    if terminating(child):
        return "it is being deleted"
    if not _is_current(child.get("status"), child):
        return _UNSEEN
    rule = _RULES.get(kind.resource, _says_ready if kind.custom else _denies_nothing)
    try:
        return _abnormal(child) or rule(child)
    except _GaveUp as why:
        stored_job = kind.resource == "jobs.batch" and "uid" in child["metadata"]  # not one that has expired
        said = f"{str(why).rstrip('.')}. {RUN_AGAIN}" if stored_job else why
        raise Refused(f"{kind.name} {Key.of(child)} has failed: {said}", reason="ChildFailed") from None


def patience(child: Json) -> float | None:
    """The seconds after which a child that stays as it is will count as failed, if there is such a time."""
    left = _SCHEDULING_SECONDS - seconds_since(child["metadata"].get("creationTimestamp"))
    return left if left > 0 and _unschedulable(child) else None


def _is_current(part: Any, child: Json) -> bool:
    """Whether a status or a condition is about the latest generation. One that cannot tell is taken to be."""
    seen, generation = dig(part, "observedGeneration"), child["metadata"].get("generation")
    number = _number(seen)
    if number is None or generation is None:
        return True
    # Some controllers write a hash of the spec there, which may happen to have only digits.
    return number == generation or (isinstance(seen, str) and number > generation)


def _number(value: object) -> float | None:
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"-?[0-9]{1,19}", value) else None
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _count(child: Json, *path: str, default: float = 0) -> float:
    found = _number(dig(child, *path))
    return default if found is None else found


def _current(child: Json, name: str) -> Json:
    return condition_in((each for each in conditions_of(child) if _is_current(each, child)), name)


def _holds(condition: Json) -> bool:
    return condition.get("status") == "True"


def _why(condition: Json) -> str:
    return str(
        condition.get("message") or condition.get("reason") or f"{condition['type']} is {condition.get('status')}"
    )


def _abnormal(child: Json) -> str:
    for name in ("Failed", "Stalled"):
        if _holds(ended := _current(child, name)):
            raise _GaveUp(_why(ended))
    if _holds(busy := condition_of(child, "Reconciling")):
        return _why(busy)
    return _UNSEEN if _holds(condition_of(child, "Stalled")) else ""


def _short(child: Json, wanted: float, *names: str) -> str:
    """Names the first count in the status that is too low."""
    counts = ((name, _count(child, "status", name)) for name in names)
    return next((f"{name} is {count}, not {wanted}" for name, count in counts if count < wanted), "")


def _replicas(child: Json) -> float:
    return _count(child, "spec", "replicas", default=1)


def _scaled(child: Json, *names: str) -> str:
    """It must have neither more nor fewer pods than it asks for, and these counts must cover them."""
    wanted, pods = _replicas(child), _count(child, "status", "replicas")
    return f"replicas is {pods}, not {wanted}" if pods != wanted else _short(child, wanted, *names)


def _unobserved(child: Json) -> str:
    """For kinds whose counts can add up before their controller has written any."""
    return _UNSEEN if dig(child, "status", "observedGeneration") is None else ""


def _on_delete(child: Json) -> bool:
    return bool(dig(child, "spec", "updateStrategy", "type") == "OnDelete")


def _deployment(child: Json) -> str:
    progress = condition_of(child, "Progressing")
    if progress.get("reason") == "ProgressDeadlineExceeded":
        raise _GaveUp(_why(progress))
    if lack := _unobserved(child) or _scaled(child, "updatedReplicas", "availableReplicas", "readyReplicas"):
        return lack
    if progress and not (_holds(progress) and progress.get("reason") == "NewReplicaSetAvailable"):
        return _why(progress)
    return _denies_nothing(child)


def _stateful_set(child: Json) -> str:
    if _on_delete(child):
        return ""
    if lack := _scaled(child, "readyReplicas"):
        return lack
    if (partition := _number(dig(child, "spec", "updateStrategy", "rollingUpdate", "partition"))) is not None:
        return _short(child, _replicas(child) - partition, "updatedReplicas")
    if dig(child, "status", "currentRevision") != (wanted := dig(child, "status", "updateRevision")):
        return f"revision {wanted} is not rolled out"
    return _short(child, _replicas(child), "currentReplicas")


def _daemon_set(child: Json) -> str:
    if _unobserved(child) or (wanted := _number(dig(child, "status", "desiredNumberScheduled"))) is None:
        return _UNSEEN
    if old := _short(child, wanted, "updatedNumberScheduled"):
        return f"{old}, and with OnDelete a pod is updated only when someone deletes it" if _on_delete(child) else old
    return _short(child, wanted, "currentNumberScheduled", "numberAvailable", "numberReady")


def _replica_set(child: Json) -> str:
    if _holds(failure := condition_of(child, "ReplicaFailure")):
        return _why(failure)
    return _scaled(child, "fullyLabeledReplicas", "availableReplicas", "readyReplicas")


def _pod(child: Json) -> str:
    phase, containers = dig(child, "status", "phase"), dig(child, "status", "containerStatuses")
    if phase == "Failed":
        raise _GaveUp(dig(child, "status", "message") or dig(child, "status", "reason") or "its phase is Failed")
    if phase == "Succeeded" or not (lack := _says_ready(child)):
        return ""
    for each in containers if phase == "Running" and isinstance(containers, list) else ():
        if dig(each, "state", "waiting", "reason") == "CrashLoopBackOff":
            raise _GaveUp(f"container {each.get('name')} is in CrashLoopBackOff")
    if (why := _unschedulable(child)) and not patience(child):
        raise _GaveUp(why)
    return why or lack


def _unschedulable(child: Json) -> str:
    said = condition_of(child, "PodScheduled")
    stuck = dig(child, "status", "phase") == "Pending" and not _holds(said) and said.get("reason") == "Unschedulable"
    return _why(said) if stuck else ""


def _definition(child: Json) -> str:
    names, served = condition_of(child, "NamesAccepted"), condition_of(child, "Established")
    if names.get("status") == "False":
        raise _GaveUp(_why(names))
    if served.get("status") == "False" and served.get("reason") != "Installing":
        raise _GaveUp(_why(served))
    return "" if _holds(served) else "it is not established"


def _job(child: Json) -> str:
    return "" if _holds(_current(child, "Complete")) else "it is not complete"


def _claim(child: Json) -> str:
    return "" if dig(child, "status", "phase") == "Bound" else "it is not bound"


def _service(child: Json) -> str:
    if dig(child, "spec", "type") != "LoadBalancer":
        return _denies_nothing(child)
    return "" if dig(child, "status", "loadBalancer", "ingress") else "it has no address"


def _says_ready(child: Json) -> str:
    return _denies_nothing(child) if _ready_condition(child) else "it has no Ready condition"


def _denies_nothing(child: Json) -> str:
    condition = _ready_condition(child)
    return _why(condition) if condition and not _holds(condition) else ""


def _ready_condition(child: Json) -> Json:
    return _current(child, "Ready") or _current(child, "Available")


_RULES: dict[str, Callable[[Json], str]] = {
    "deployments.apps": _deployment,
    "statefulsets.apps": _stateful_set,
    "daemonsets.apps": _daemon_set,
    "replicasets.apps": _replica_set,
    "pods": _pod,
    "customresourcedefinitions.apiextensions.k8s.io": _definition,
    "jobs.batch": _job,
    "persistentvolumeclaims": _claim,
    "services": _service,
}
