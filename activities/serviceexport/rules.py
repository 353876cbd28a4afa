"""Which exports are valid, and what their status and their record on the hub hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from activities.serviceexport import selection
from activities.serviceexport.names import HUB, Names, fits_label
from activities.serviceexport.slices import Slice
from perdure import Json, dig
from perdure.apis.kubeslice import SERVICE_EXPORT_CONFIG, ServiceExportSpec, ServicePort

RECORD = SERVICE_EXPORT_CONFIG.on(HUB)
PENDING, READY, ERROR = "PENDING", "READY", "ERROR"

_GATEWAY_PORT = 8080
_ADDRESS_FIELDS = frozenset({"pods", "availableEndpoints", "ingressGwEnabled", "ingressGwPod"})
_UNORDERED = {"pods": "name", "serviceDiscoveryEndpoints": "podName"}


def mistakes(spec: ServiceExportSpec) -> Iterator[str]:
    if not spec.ports:
        yield "spec.ports is empty: list at least one port"
    if not fits_label(spec.slice):
        yield "spec.slice must fit a label: at most 63 letters, digits, '-', '_' and '.'"
    yield from selection.mistakes(spec.selector)


def protocol_of(port: ServicePort) -> str:
    return port.protocol or "TCP"


def exposed_ports(ports: Iterable[ServicePort]) -> str:
    return ",".join(f"{port.container_port}/{protocol_of(port)}" for port in ports)


def observed(names: Names, spec: ServiceExportSpec, slice_: Slice, pods: Iterable[Json]) -> Json:
    """The status fields that follow from the spec, the Slice and the selected pods."""
    endpoints = [
        {"name": name, "nsmIp": address, "podIp": pod_ip, "dnsName": names.pod_host(name)}
        for name, pod_ip in sorted((pod["metadata"]["name"], dig(pod, "status", "podIP") or "") for pod in pods)
        if (address := slice_.address(names.namespace, name))
    ]
    status: Json = {
        "dnsName": names.host,
        "exposedPorts": exposed_ports(spec.ports),
        "aliases": spec.aliases,
        "pods": endpoints,
        "availableEndpoints": len(endpoints),
    }
    # While the Slice does not say which way traffic comes, the status keeps the last answer.
    if slice_.configured and not slice_.uses_gateway:
        status.update(ingressGwEnabled=False, ingressGwPod=None)
    elif slice_.uses_gateway and slice_.gateway:
        status.update(ingressGwEnabled=True, ingressGwPod=slice_.gateway)
    return status


def status_changes(current: Json, wanted: Json) -> Json:
    """The fields to write so that `current` means `wanted`, with what that does to `lastSync` and `exportStatus`."""
    changes = {field: value or None for field, value in wanted.items() if _differs(field, current.get(field), value)}
    if changes.keys() - {"dnsName"}:
        changes["lastSync"] = None
    if changes.keys() & _ADDRESS_FIELDS:
        changes["exportStatus"] = PENDING
    return changes


def record_spec(names: Names, spec: ServiceExportSpec, status: Json) -> Json:
    if status.get("ingressGwEnabled"):
        gateway = dig(status, "ingressGwPod", "nsmIp")
        targets = [(f"{names.stem}-ingress", gateway, names.gateway_host, _GATEWAY_PORT)]
    else:
        port = spec.ports[0].container_port
        targets = [(pod["name"], pod.get("nsmIp"), pod["dnsName"], port) for pod in endpoints_in(status)]
    return {
        **_owner(names),
        "sliceName": spec.slice,
        "aliases": spec.aliases or None,
        "serviceDiscoveryPorts": [
            {
                "name": port.name or None,
                "port": port.container_port,
                "protocol": protocol_of(port),
                "servicePort": port.service_port or None,
                "serviceProtocol": port.service_protocol or None,
            }
            for port in spec.ports
        ],
        "serviceDiscoveryEndpoints": [
            {"podName": name, "cluster": names.cluster, "nsmIp": address, "dnsName": host, "port": number}
            for name, address, host, number in targets
        ]
        or None,
    }


def endpoints_in(status: Json) -> list[Json]:
    """By name, which the original's status is not."""
    return sorted(status.get("pods") or (), key=lambda pod: pod["name"])


def owns_record(names: Names, record: Json) -> bool:
    return _owner(names).items() <= (record.get("spec") or {}).items()


def holder_of(record: Json) -> str:
    spec = record.get("spec") or {}
    return f"{spec.get('serviceNamespace')}/{spec.get('serviceName')} in {spec.get('sourceCluster')}"


def record_holds(record: Json, wanted: Json) -> bool:
    current = record["spec"]
    return not any(_differs(field, current.get(field), wanted.get(field)) for field in current.keys() | wanted.keys())


def _owner(names: Names) -> Json:
    return {"serviceNamespace": names.namespace, "serviceName": names.name, "sourceCluster": names.cluster}


def _differs(field: str, have: Any, want: Any) -> bool:
    if have == want:
        return False
    if have and want and (key := _UNORDERED.get(field)):
        have, want = (sorted(items, key=lambda item: item.get(key) or "") for items in (have, want))
    return bool(_meaning(have) != _meaning(want))


def _meaning(value: Any) -> Any:
    """To Go, which wrote these objects before and still reads them, an empty value is the same as none."""
    if isinstance(value, dict):
        value = {key: meant for key, item in value.items() if (meant := _meaning(item)) is not None}
    elif isinstance(value, list):
        value = [_meaning(item) for item in value]
    return value or None
