"""Which Services are global, what belongs to them, and what a mirror holds."""

from __future__ import annotations

from perdure import Exactly, Index, Json, Key, annotations_of, dig, labels_of, terminating
from perdure.apis.builtin import ENDPOINT_SLICE, SERVICE
from perdure.apis.hybridnet import REMOTE_ENDPOINT_SLICE
from perdure.objects.fields import owners_under

GLOBAL = "networking.alibaba.com/global-service"
SERVICE_NAME = "kubernetes.io/service-name"
MANAGED_BY = "endpointslice.kubernetes.io/managed-by"
REMOTE_CLUSTER = "networking.alibaba.com/remote-cluster"
MANAGER = "remote-endpointslice.hybridnet"
ZONE = "topology.kubernetes.io/zone"


def is_global(service: Json) -> bool:
    return annotations_of(service).get(GLOBAL) in ("1", "t", "T", "true", "True", "TRUE")


def is_ours(endpoint_slice: Json) -> bool:
    labels = labels_of(endpoint_slice)
    return labels.get(MANAGED_BY) == MANAGER or REMOTE_CLUSTER in labels


def served_by(source: Json) -> list[Key]:
    """The Service that this is a source of, if any."""
    namespace, name = dig(source, "spec", "remoteService", "namespace"), labels_of(source).get(SERVICE_NAME)
    return [Key(namespace, name)] if namespace and name and not terminating(source) else []


def mirrored_for(endpoint_slice: Json) -> list[Key]:
    """The Service that this is a mirror of, if any."""
    labels = labels_of(endpoint_slice)
    if labels.get(MANAGED_BY) == MANAGER and labels.get(SERVICE_NAME):
        return [Key(endpoint_slice["metadata"]["namespace"], labels[SERVICE_NAME])]
    return []


SOURCES = Index(REMOTE_ENDPOINT_SLICE, served_by)
MIRRORS = Index(ENDPOINT_SLICE, mirrored_for)


def mirror_of(source: Json, service: Json, current: Json | None) -> Json:
    """The mirror as the API server will store it. Of `current`, only owners that are not its controller stay."""
    meta, spec = service["metadata"], source["spec"]
    return {
        "metadata": {
            "name": source["metadata"]["name"],
            "namespace": meta["namespace"],
            "labels": Exactly({**labels_of(source), MANAGED_BY: MANAGER}),
            "annotations": Exactly(annotations_of(source)),
            "ownerReferences": owners_under(SERVICE, service, current, blockOwnerDeletion=True),
        },
        "addressType": spec.get("addressType"),
        "ports": [_port(each) for each in spec.get("ports") or ()],
        "endpoints": [_endpoint(each) for each in spec.get("endpoints") or ()],
    }


def _port(port: Json) -> Json:
    return {"name": "", "protocol": "TCP", **_only(port, "name", "port", "protocol", "appProtocol")}


def _endpoint(endpoint: Json) -> Json:
    converted = _only(endpoint, "addresses", "hostname", "nodeName", "targetRef")
    converted["conditions"] = _only(endpoint.get("conditions") or {}, "ready", "serving", "terminating")
    if (hints := endpoint.get("hints")) is not None:
        converted["hints"] = _only(hints, "forZones")
    if (zone := dig(endpoint, "topology", ZONE)) is not None:
        converted["zone"] = zone
    return converted


def _only(values: Json, *keys: str) -> Json:
    return {key: values[key] for key in keys if values.get(key) is not None}
