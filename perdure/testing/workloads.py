"""A stand-in for the kubelets and workload controllers that the lab lacks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perdure.apis.builtin import DAEMON_SET, DEPLOYMENT, JOB, STATEFUL_SET
from perdure.objects.fields import dig, timestamp
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.names import OWNER
from perdure.objects.readiness import lacks
from perdure.sdk.ownership import Note

if TYPE_CHECKING:
    from perdure.lab import Cluster


def children_of(cluster: Cluster, kind: Kind, owner: Key) -> list[Json]:
    """What `children` steps have made, in any namespace."""
    found = cluster.list(kind, labels=OWNER)
    return [child for child in found if (note := Note.on(kind, child)) and note.owner == str(owner)]


def pretend_running(cluster: Cluster, owner: Json) -> None:
    """Marks an object's Deployments, StatefulSets and DaemonSets as rolled out, and its Jobs as complete."""
    from perdure.lab import ApiError

    for kind in (DEPLOYMENT, STATEFUL_SET, DAEMON_SET, JOB):
        for child in children_of(cluster, kind, Key.of(owner)):
            ended = kind == JOB and dig(child, "status", "conditions")
            if not ended and lacks(kind, child):
                key = Key.of(child)
                try:
                    cluster.patch_status(kind, key.name, key.namespace, _running(kind, child))
                except ApiError as error:
                    if not error.absent:
                        raise


def _running(kind: Kind, workload: Json) -> Json:
    if kind == JOB:
        now = timestamp()
        conditions = [{"type": name, "status": "True"} for name in ("SuccessCriteriaMet", "Complete")]
        succeeded = workload["spec"].get("completions", 1)
        return {"conditions": conditions, "succeeded": succeeded, "startTime": now, "completionTime": now}
    counts = ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
    if kind == DAEMON_SET:
        counts = ("desiredNumberScheduled", "updatedNumberScheduled", "numberReady", "numberAvailable")
    pods = workload["spec"].get("replicas", 1)
    return {**dict.fromkeys(counts, pods), "observedGeneration": workload["metadata"]["generation"]}
