"""KubeSlice's kinds: ServiceExport and Slice on a worker cluster, ServiceExportConfig on the hub."""

from __future__ import annotations

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from perdure.objects.columns import Column
from perdure.objects.kind import Kind
from perdure.objects.model import Int32, Int64, Model
from perdure.objects.resource import Resource

SLICE = Kind("networking.kubeslice.io/v1beta1", "Slice", "slices")
SERVICE_EXPORT_CONFIG = Kind("controller.kubeslice.io/v1alpha1", "ServiceExportConfig", "serviceexportconfigs")


class Requirement(Model):
    """A test of one label."""

    key: str
    operator: str
    """In, NotIn, Exists or DoesNotExist."""
    values: list[str] | None = None
    """Needed by In and NotIn, and not allowed with the others."""


class Selector(Model):
    """The pods to export. Every part must match, so an empty selector takes all pods of the namespace."""

    match_labels: dict[str, str] | None = None
    match_expressions: list[Requirement] | None = None


class ServicePort(Model):
    """A port that the pods offer to the slice."""

    name: str | None = None
    container_port: Int32
    protocol: str = "TCP"
    # Only later KubeSlice releases have these two in their CRD. They are read where that CRD is installed.
    service_port: SkipJsonSchema[int | None] = None
    service_protocol: SkipJsonSchema[str | None] = None


class ServiceExportSpec(Model):
    """What is offered, and to which slice."""

    slice: str
    """The name of a Slice in kubeslice-system."""
    selector: Selector
    ports: list[ServicePort]
    aliases: list[str] | None = None
    """More DNS names for the service."""
    ingress_enabled: bool | None = None
    """Without effect: the Slice decides whether its ingress gateway is used."""


class ServicePod(Model):
    """An exported pod."""

    name: str
    nsm_ip: str | None = None
    """Its address in the slice's overlay network."""
    pod_ip: str
    """Its address in this cluster."""
    dns_name: str
    """Its own name in the slice."""


class IngressGatewayPod(Model):
    """The gateway that is published in place of the pods."""

    name: str
    nsm_ip: str | None = None
    """Its address in the slice's overlay network."""


class ServiceExportStatus(Model):
    """What has been found and published."""

    export_status: str | None = None
    """PENDING, READY or ERROR."""
    dns_name: str | None = None
    """The service's name in the slice."""
    exposed_ports: str | None = None
    """The ports as text, such as 7000/TCP,8125/UDP."""
    pods: list[ServicePod] | None = None
    available_endpoints: int | None = None
    """How many pods are exported."""
    ingress_gw_enabled: bool | None = None
    """Whether traffic comes through the slice's ingress gateway."""
    ingress_gw_pod: IngressGatewayPod | None = None
    aliases: list[str] | None = None
    last_sync: Int64 | None = None
    """Unix time of the last write to the hub, or 0 while the hub is behind."""


class ServiceExport(
    Resource,
    group="networking.kubeslice.io",
    version="v1beta1",
    short_names=["svcex"],
    columns=[
        Column("Slice", ".spec.slice"),
        Column("Ingress", ".spec.ingressEnabled"),
        Column("Port(s)", ".status.exposedPorts"),
        Column("Endpoints", ".status.availableEndpoints"),
        Column("Status", ".status.exportStatus"),
        Column("Alias", ".spec.aliases"),
    ],
):
    """Offers some pods of this cluster to the other clusters of a slice."""

    spec: ServiceExportSpec | None = None
    status: ServiceExportStatus = Field(default_factory=ServiceExportStatus)


SERVICE_EXPORT = ServiceExport.KIND
