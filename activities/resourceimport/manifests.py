"""What each payload becomes, with the API server's defaults filled in so that a stored object compares equal."""

from __future__ import annotations

from activities.resourceimport.claims import IMPORTED_POLICY, IMPORTED_SERVICE
from perdure import Exactly, Json, Key, dig


def service(target: Key, payload: Json) -> Json:
    ports = [
        _port({"name": each.get("name"), "port": each.get("port"), "protocol": each.get("protocol")})
        | {"targetPort": each.get("port")}
        for each in payload.get("ports") or ()
    ]
    return {"metadata": _metadata(target, IMPORTED_SERVICE), "spec": {"type": "ClusterIP", "ports": ports}}


def service_import(target: Key, payload: Json, stored_service: Json) -> Json:
    address = dig(stored_service, "spec", "clusterIP")
    spec = Exactly(payload, ips=[address] if address else None)
    return {"metadata": _metadata(target, IMPORTED_SERVICE), "spec": spec}


def endpoints(target: Key, payload: Json) -> Json:
    subsets = [
        {**subset, "ports": [_port(each) for each in subset.get("ports") or ()] or None}
        for subset in payload.get("subsets") or ()
    ]
    return {"metadata": _metadata(target, IMPORTED_SERVICE), "subsets": subsets or None}


def policy(target: Key, payload: Json) -> Json:
    return {"metadata": {"name": target.name, "annotations": {IMPORTED_POLICY: "true"}}, "spec": Exactly(payload)}


def cluster_info(target: Key, payload: Json) -> Json:
    return {"metadata": {"namespace": target.namespace, "name": target.name}, "spec": Exactly(payload)}


def _metadata(target: Key, marker: str) -> Json:
    return {"namespace": target.namespace, "name": target.name, "annotations": {marker: "true"}}


def _port(port: Json) -> Json:
    kept = {field: value for field, value in port.items() if value not in (None, "")}
    return {**kept, "protocol": port.get("protocol") or "TCP"}
