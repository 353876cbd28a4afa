"""The two Services, and what each cloud needs to be told about Envoy's load balancer."""

from __future__ import annotations

from activities.sesame.installation import Installation, address_of
from activities.sesame.workloads import XDS_PORT
from perdure import Json
from perdure.apis.sesame import AWSParameters, AzureParameters, EnvoyPublishing, GCPParameters

_AWS = "service.beta.kubernetes.io/aws-load-balancer-"
_AZURE = "service.beta.kubernetes.io/azure-load-balancer-"
_PORTS = {"http": 80, "https": 443}


def sesame_service(wanted: Installation) -> Json:
    spec = _spec("sesame", "ClusterIP", [_port("xds", XDS_PORT, XDS_PORT)])
    return {"metadata": wanted.metadata("sesame"), "spec": spec}


def envoy_service(wanted: Installation) -> Json:
    """None marks what must be absent, such as the annotations of the other providers."""
    envoy = wanted.envoy
    kind = envoy.type.removesuffix("Service")
    pinned = {each.name: each.port_number for each in envoy.node_ports or ()} if kind == "NodePort" else {}
    ports = [_port(p.name, _PORTS[p.name], p.port_number, pinned.get(p.name)) for p in envoy.container_ports]
    return {
        "metadata": {**wanted.metadata("envoy"), "annotations": _provider_annotations(envoy)},
        "spec": {
            **_spec("envoy", kind, ports),
            "externalTrafficPolicy": None if kind == "ClusterIP" else "Local",
            "loadBalancerIP": address_of(envoy.load_balancer.provider_parameters) if kind == "LoadBalancer" else None,
        },
    }


def unpinned(service: Json) -> Json:
    ports = [
        {field: value for field, value in port.items() if field != "nodePort"} for port in service["spec"]["ports"]
    ]
    return {**service, "spec": {**service["spec"], "ports": ports}}


def _provider_annotations(envoy: EnvoyPublishing) -> dict[str, str | None]:
    provider, internal = envoy.load_balancer.provider_parameters, envoy.load_balancer.scope == "Internal"
    aws, azure, gcp = (
        provider.aws or AWSParameters(),
        provider.azure or AzureParameters(),
        provider.gcp or GCPParameters(),
    )
    nlb, elastic_ips = aws.type == "NLB", ",".join(aws.allocation_ids or ()) or None
    rows = (
        ("AWS", not nlb, _AWS + "backend-protocol", "tcp"),
        ("AWS", not nlb, _AWS + "proxy-protocol", "*"),
        ("AWS", nlb, _AWS + "type", "nlb"),
        ("AWS", nlb and not internal, _AWS + "eip-allocations", elastic_ips),
        ("AWS", internal, _AWS + "internal", "true"),
        ("Azure", not internal, _AZURE + "resource-group", azure.resource_group),
        ("Azure", internal, _AZURE + "internal", "true"),
        ("Azure", internal, _AZURE + "internal-subnet", azure.subnet),
        ("GCP", internal, "networking.gke.io/load-balancer-type", "Internal"),
        ("GCP", internal, "cloud.google.com/load-balancer-type", "Internal"),
        ("GCP", internal, "networking.gke.io/internal-load-balancer-subnet", gcp.subnet),
    )
    in_use = provider.type if envoy.type == "LoadBalancerService" else None
    return {name: value if cloud == in_use and applies else None for cloud, applies, name, value in rows}


def _spec(app: str, kind: str, ports: list[Json]) -> Json:
    return {"type": kind, "selector": {"app": app}, "sessionAffinity": "None", "ports": ports}


def _port(name: str, port: int, target_port: int, node_port: int | None = None) -> Json:
    pin = {"nodePort": node_port} if node_port else {}
    return {"name": name, "protocol": "TCP", "port": port, "targetPort": target_port, **pin}
