"""A stand-in for the kubelets and workload controllers that the lab lacks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perdure.apis.builtin import DAEMON_SET, DEPLOYMENT, JOB, REPLICA_SET, STATEFUL_SET
from perdure.base.errors import Refused
from perdure.objects.fields import condition_of, dig, timestamp
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.names import OWNER
from perdure.objects.readiness import lacks
from perdure.sdk.ownership import Note

if TYPE_CHECKING:
    from perdure.lab import Cluster

_PODS = ("replicas", "readyReplicas", "availableReplicas")
_NODES = ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled")
_COUNTS = {
    DEPLOYMENT: (*_PODS, "updatedReplicas"),
    STATEFUL_SET: (*_PODS, "updatedReplicas", "currentReplicas"),
    DAEMON_SET: (*_NODES, "numberReady", "numberAvailable"),
    REPLICA_SET: (*_PODS, "fullyLabeledReplicas"),
}


def children_of(cluster: Cluster, kind: Kind, owner: Key) -> list[Json]:
    """What `children` steps have made, in any namespace."""
    found = cluster.list(kind, labels=OWNER)
    return [child for child in found if (note := Note.on(kind, child)) and note.owner == str(owner)]


def pretend_running(cluster: Cluster, owner: Json) -> None:
    """Marks an object's Deployments, StatefulSets, DaemonSets and ReplicaSets as rolled out, and Jobs as complete."""
    mark_running(cluster, under_way(cluster, owner))


def under_way(cluster: Cluster, owner: Json) -> list[tuple[Kind, Json]]:
    found = ((kind, child) for kind in (*_COUNTS, JOB) for child in children_of(cluster, kind, Key.of(owner)))
    return [(kind, child) for kind, child in found if _under_way(kind, child)]


def mark_running(cluster: Cluster, workloads: list[tuple[Kind, Json]]) -> None:
    """In the generation that is given, so one that has changed since is not rolled out."""
    from perdure.lab import ApiError

    for kind, workload in workloads:
        key = Key.of(workload)
        try:
            cluster.patch_status(kind, key.name, key.namespace, _running(kind, workload))
        except ApiError as error:
            if not error.absent:
                raise


def not_ready(obj: Json | None) -> str:
    """Why an object is not Ready in its latest generation, or ""."""
    if obj is None:
        return "the object does not exist"
    ready = condition_of(obj, "Ready")
    if not ready or dig(obj, "status", "observedGeneration") != obj["metadata"]["generation"]:
        return f"{obj['kind']} {Key.of(obj)} has no status for its latest generation"
    return "" if ready["status"] == "True" else f"{obj['kind']} {Key.of(obj)} is not Ready: {ready.get('message')}"


def require_ready(cluster: Cluster, manifest: Json, *, kubelet: bool = True) -> Json:
    """Returns the object if it is Ready. If not, it fails, after playing the `kubelet` for the object's workloads."""
    __tracebackhide__ = True
    obj = cluster.get(manifest)
    if obj and not not_ready(obj):
        return obj
    if obj and kubelet:
        pretend_running(cluster, obj)
    raise AssertionError(not_ready(obj))


def _under_way(kind: Kind, workload: Json) -> bool:
    """What a test has marked as failed stays so."""
    try:
        return not (kind == JOB and dig(workload, "status", "conditions")) and bool(lacks(kind, workload))
    except Refused:
        return False


def _running(kind: Kind, workload: Json) -> Json:
    if kind == JOB:
        now = timestamp()
        conditions = [{"type": name, "status": "True"} for name in ("SuccessCriteriaMet", "Complete")]
        succeeded = workload["spec"].get("completions", 1)
        return {"conditions": conditions, "succeeded": succeeded, "startTime": now, "completionTime": now}
    pods, generation = workload["spec"].get("replicas", 1), workload["metadata"]["generation"]
    status = {**dict.fromkeys(_COUNTS[kind], pods), "observedGeneration": generation, "conditions": None}
    if kind == STATEFUL_SET:
        status |= dict.fromkeys(("currentRevision", "updateRevision"), f"{Key.of(workload).name}-{generation}")
    return status
