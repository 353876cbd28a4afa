"""Objects that carry a number, and the child in which that number must appear."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from perdure import Json, Kind, Resource
from perdure.apis.builtin import DEPLOYMENT, ENDPOINT_SLICE
from perdure.apis.hybridnet import RemoteEndpointSlice
from perdure.apis.sesame import Sesame


@dataclass(frozen=True)
class Workload:
    controller: str
    model: type[Resource]
    fixtures: Callable[[str], list[Json]]
    manifest: Callable[[str, int], Json]
    child: Kind
    shown: Callable[[Json], tuple[str, int]]


def _service(name: str) -> list[Json]:
    meta = {"name": name, "namespace": "default", "annotations": {"networking.alibaba.com/global-service": "true"}}
    spec = {"clusterIP": "None", "ports": [{"name": "http", "port": 80}]}
    return [{"apiVersion": "v1", "kind": "Service", "metadata": meta, "spec": spec}]


def _source(name: str, number: int) -> Json:
    labels = {
        "kubernetes.io/service-name": name,
        "networking.alibaba.com/remote-cluster": "east",
        "endpointslice.kubernetes.io/managed-by": "remote-endpointslice.hybridnet",
    }
    spec = {
        "remoteService": {"cluster": "east", "namespace": "default", "name": name},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [f"10.1.0.{host}"]} for host in range(1, 11)],
        "ports": [{"name": "http", "port": number}],
    }
    return _object(RemoteEndpointSlice.KIND, {"name": name, "labels": labels}, spec)


def _sesame(name: str, number: int) -> Json:
    spec = {
        "replicas": number,
        "namespace": {"name": name},
        "networkPublishing": {"envoy": {"type": "ClusterIPService"}},
    }
    return _object(Sesame.KIND, {"name": name, "namespace": "default"}, spec)


def _object(kind: Kind, meta: Json, spec: Json) -> Json:
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": meta, "spec": spec}


GLOBALSERVICE = Workload(
    "globalservice",
    RemoteEndpointSlice,
    _service,
    _source,
    ENDPOINT_SLICE,
    lambda child: (child["metadata"]["name"], child["ports"][0]["port"]),
)
SESAME = Workload(
    "sesame",
    Sesame,
    lambda _: [],
    _sesame,
    DEPLOYMENT,
    lambda child: (child["metadata"]["namespace"], child["spec"]["replicas"]),
)
