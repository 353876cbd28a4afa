"""OpenShift's kinds: APIScheme, and the cluster settings that say where its DNS records go."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from perdure.objects.kind import Kind
from perdure.objects.model import Model, Timestamp
from perdure.objects.resource import Resource

INFRASTRUCTURE = Kind("config.openshift.io/v1", "Infrastructure", "infrastructures", namespaced=False)
DNS = Kind("config.openshift.io/v1", "DNS", "dnses", namespaced=False)


class ManagementIngress(Model):
    """The load balancer and its DNS name."""

    enabled: bool
    """False pauses the controller for this object, and leaves what exists."""
    dns_name: str
    """The Service's name, and the first label of the DNS name."""
    allowed_cidr_blocks: Annotated[list[str], Field(alias="allowedCIDRBlocks")]
    """The networks that may connect. An empty list lets everyone in."""


class APISchemeSpec(Model):
    """The endpoint that is wanted."""

    management_api_server_ingress: Annotated[ManagementIngress, Field(alias="managementAPIServerIngress")]


class APISchemeCondition(Model):
    """The last time that the object was in one state."""

    type: str | None = None
    """Ready or Error."""
    status: str
    """True for the present state."""
    reason: str
    message: str
    last_probe_time: Timestamp
    """When anything in this entry last changed."""
    last_transition_time: Timestamp
    """When its status last changed."""
    allowed_cidr_blocks: Annotated[list[str] | None, Field(alias="allowedCIDRBlocks")] = None
    """Never set."""


class APISchemeStatus(Model):
    """Whether the endpoint is up, or why not."""

    state: str | None = None
    """Ready or Error."""
    conditions: list[APISchemeCondition] | None = None
    cloud_load_balancer_dns_name: Annotated[str | None, Field(alias="cloudLoadBalancerDNSName")] = None
    """Never set."""


class APIScheme(Resource, group="cloudingress.managed.openshift.io", version="v1alpha1"):
    """A second way in to the cluster's API server, with its own allow list and DNS name."""

    spec: APISchemeSpec
    status: APISchemeStatus = Field(default_factory=APISchemeStatus)


API_SCHEME = APIScheme.KIND
