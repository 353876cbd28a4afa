"""The Istio objects that carry traffic from a slice's ingress gateway to an export's pods."""

from __future__ import annotations

from collections.abc import Sequence

from activities.serviceexport.names import CONTROL_NAMESPACE, Names
from activities.serviceexport.rules import endpoints_in, protocol_of
from perdure import Exactly, Index, Json, Key, dig, labels_of
from perdure.apis.istio import SERVICE_ENTRY
from perdure.apis.kubeslice import ServiceExportSpec

_NAME, _NAMESPACE, _SLICE = "kubeslice-service", "kubeslice-service-ns", "kubeslice-slice"


def entry_labels(names: Names) -> dict[str, str]:
    """What makes a ServiceEntry the export's."""
    return {_NAME: names.name, _NAMESPACE: names.namespace}


def entry_owner(entry: Json) -> list[Key]:
    """The export that this is an entry of, if any."""
    labels = labels_of(entry)
    return [Key(labels[_NAMESPACE], labels[_NAME])] if labels.get(_NAMESPACE) and labels.get(_NAME) else []


ENTRIES = Index(SERVICE_ENTRY, entry_owner)


def routed(status: Json) -> list[Json]:
    """The endpoints that Istio must reach: none, unless traffic comes through the gateway."""
    return endpoints_in(status) if status.get("ingressGwEnabled") else []


def assign(endpoints: Sequence[Json], entries: Sequence[Json]) -> tuple[dict[str, Json], dict[str, Json]]:
    """Splits an export's entries into one for each endpoint, by host, and the spare ones, by name."""
    hosts = {endpoint["dnsName"] for endpoint in endpoints}
    used: dict[str, Json] = {}
    spare: dict[str, Json] = {}
    for entry in entries:
        host = next(iter(dig(entry, "spec", "hosts") or ()), "")
        if host in hosts and host not in used:
            used[host] = entry
        else:
            spare[entry["metadata"]["name"]] = entry
    return used, spare


def entry_for(names: Names, spec: ServiceExportSpec, endpoint: Json, name: str) -> Json:
    ports = [
        {
            "name": port.name or None,
            "protocol": protocol_of(port),
            "number": port.container_port,
            "targetPort": port.container_port,
        }
        for port in spec.ports
    ]
    labels = {**entry_labels(names), _SLICE: spec.slice}
    return {
        "metadata": {"name": name, "namespace": CONTROL_NAMESPACE, "labels": labels},
        "spec": Exactly(
            hosts=[endpoint["dnsName"]],
            exportTo=["."],
            location="MESH_INTERNAL",
            resolution="STATIC",
            endpoints=[{"address": endpoint.get("nsmIp")}],
            ports=ports,
        ),
    }


def route_for(names: Names, spec: ServiceExportSpec, endpoints: Sequence[Json], current: Json | None) -> Json:
    """The VirtualService. Of `current`, the order and weights stay while its kind of route and its hosts do."""
    kind = "http" if len(spec.ports) == 1 and (spec.ports[0].name or "").startswith("http") else "tcp"
    hosts = [endpoint["dnsName"] for endpoint in endpoints]
    rules = dig(current, "spec", kind) or [{}]
    weights = [(dig(item, "destination", "host") or "", item.get("weight")) for item in rules[0].get("route") or ()]
    if sorted(host for host, _ in weights) != sorted(hosts):
        share, rest = divmod(100, len(hosts))
        weights = [(host, share + (number < rest)) for number, host in enumerate(hosts)]
    port = {"number": spec.ports[-1].container_port}
    route = [{"destination": {"host": host, "port": port}, "weight": weight} for host, weight in weights]
    return {
        "metadata": {"name": names.stem, "namespace": CONTROL_NAMESPACE},
        "spec": Exactly(
            {
                "hosts": [names.gateway_host, names.host],
                "gateways": [f"{CONTROL_NAMESPACE}/{spec.slice}-istio-ingressgateway"],
                "exportTo": ["."],
                kind: [{"route": route}],
            }
        ),
    }


def owns_route(names: Names, route: Json) -> bool:
    return names.host in (dig(route, "spec", "hosts") or ())
