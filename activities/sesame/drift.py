"""What is corrected on a child that exists, what is left to others, and when only a new object will do.

Most functions take the child's manifest and the stored object.
"""

from __future__ import annotations

from datetime import datetime

from activities.sesame.ownership import owner_of
from perdure import Exactly, Json, annotations_of, dig
from perdure.objects.fields import condition_of
from perdure.objects.layout import Layout
from perdure.objects.merge import mark, merged

FAILED_JOB_SECONDS = 60
STORED_AS = "perdure.io/stored-as"
_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"
_PORTS_BY_NAME = Layout("ServiceSpec", {"ports": Layout(keys={"name": ""}, closed=True)})


def as_created(manifest: Json, current: Json) -> Json:
    return manifest


def cluster_role(manifest: Json, current: Json) -> Json:
    # With an aggregation rule, the cluster would overwrite the rules again.
    return {**manifest, "aggregationRule": None}


def config_map(manifest: Json, current: Json) -> Json:
    return {**manifest, "data": Exactly(manifest["data"])}


def workload(manifest: Json, current: Json) -> Json:
    """All of the spec, but for others' pod annotations, such as that of `kubectl rollout restart`."""
    template = manifest["spec"]["template"]
    theirs = {"annotations": dig(current, "spec", "template", "metadata", "annotations")}
    template = {**template, "metadata": merged(template["metadata"], theirs)}
    return {**manifest, "spec": Exactly(manifest["spec"], template=template)}


def job(manifest: Json, current: Json) -> Json:
    mutable = ("parallelism", "backoffLimit", "ttlSecondsAfterFinished")
    return {**manifest, "spec": {name: manifest["spec"][name] for name in mutable}}


def service(manifest: Json, current: Json) -> Json:
    metadata, spec = manifest["metadata"], dict(manifest["spec"])
    spec["selector"] = Exactly(spec["selector"])
    spec["ports"] = merged(spec, current["spec"], _PORTS_BY_NAME)["ports"]  # so each keeps its node port
    if spec["type"] == "ClusterIP" and "externalTrafficPolicy" in spec and current["spec"].get("externalIPs"):
        spec["externalTrafficPolicy"] = "Cluster"  # the server's default once there are external IPs
    if lost_source_ranges(manifest, current):
        spec["loadBalancerSourceRanges"] = None
        metadata = {**metadata, "annotations": {**metadata.get("annotations", {}), _SOURCE_RANGES: None}}
    return {"metadata": metadata, "spec": spec}


def lost_source_ranges(manifest: Json, current: Json) -> str:
    """Someone's allow-list that has to go, because the server accepts one only on a load balancer."""
    if manifest["spec"]["type"] == "LoadBalancer":
        return ""
    ranges = dig(current, "spec", "loadBalancerSourceRanges") or ()
    return ",".join(ranges) or annotations_of(current).get(_SOURCE_RANGES, "")


def never(manifest: Json, current: Json) -> bool:
    return False


def other_role(manifest: Json, current: Json) -> bool:
    return bool(current["roleRef"] != manifest["roleRef"])


def other_selector(manifest: Json, current: Json) -> bool:
    return bool(current["spec"]["selector"] != manifest["spec"]["selector"])


def other_pods(manifest: Json, current: Json) -> bool:
    template = current["spec"]["template"]
    if owner_of({"metadata": {}, **template}) != owner_of(manifest):
        return True
    return pod_difference(manifest, current) not in (None, annotations_of(current).get(STORED_AS))


def pod_difference(manifest: Json, current: Json) -> str | None:
    """A fingerprint of the wanted and the stored pod spec of a Job, or None if they are the same."""
    wanted, stored = (each["spec"]["template"]["spec"] for each in (manifest, current))
    if wanted == stored:
        return None
    return mark(wanted, stored, length=32)


def seconds_until_rerun(current: Json, now: float) -> float | None:
    """How much longer a failed Job is kept. None if it has not failed."""
    if (failed := condition_of(current, "Failed")).get("status") != "True":
        return None
    since = failed.get("lastTransitionTime") or current["metadata"]["creationTimestamp"]
    return max(0, datetime.fromisoformat(since).timestamp() + FAILED_JOB_SECONDS - now)
