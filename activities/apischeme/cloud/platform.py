"""Which cloud the cluster runs on and under which domain, worked out from OpenShift's own objects."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

import yaml

from perdure.objects.names import is_label

from .errors import BadConfiguration

SECRET_NAMESPACE = "openshift-cloud-ingress-operator"
SECRET_NAMES = {cloud: f"cloud-ingress-operator-credentials-{cloud.lower()}" for cloud in ("AWS", "GCP")}

Object = Mapping[str, Any]


@dataclass(frozen=True)
class Platform:
    """Everything but the credentials that a provider is built from. Unset values are empty."""

    type: Literal["AWS", "GCP"]
    base_domain: str
    region: str
    project: str = ""
    private_zone: str = ""
    public_zone: str = ""

    @property
    def secret_name(self) -> str:
        """The Secret in `SECRET_NAMESPACE` that holds this cloud's credentials, if it exists."""
        return SECRET_NAMES[self.type]

    def record_name(self, dns_name: str) -> str:
        """The fully qualified name for an APIScheme's `dnsName`, which is the same in both zones."""
        return f"{dns_name}.{self.base_domain}."


def needs_install_config(infrastructure: Object | None) -> bool:
    """Whether `platform_of` will look at the ConfigMap: only old AWS clusters do not report their region."""
    return _type(infrastructure) == "AWS" and not _text(infrastructure, "status", "platformStatus", "aws", "region")


def platform_of(infrastructure: Object | None, dns: Object | None, cluster_config: Object | None = None) -> Platform:
    """Read Infrastructure `cluster`, DNS `cluster` and ConfigMap `kube-system/cluster-config-v1`.

    None stands for an object that does not exist. Raises `BadConfiguration`.
    """
    if infrastructure is None:
        raise BadConfiguration("Infrastructure cluster does not exist")
    kind = _type(infrastructure)
    if not kind:
        raise BadConfiguration("Infrastructure cluster names no platform in its status")
    if kind not in ("AWS", "GCP"):
        raise BadConfiguration(f"platform {kind!r} is not supported, only AWS and GCP are")
    if kind == "GCP" and dns is None:
        raise BadConfiguration("DNS cluster, which names the zones on GCP, does not exist")

    if needs_install_config(infrastructure):
        region = _installed_region(cluster_config)
    else:
        region = _text(infrastructure, "status", "platformStatus", kind.lower(), "region")
    if not region:
        raise BadConfiguration("Infrastructure cluster has no status.platformStatus.gcp.region")
    if not is_label(region, letter_first=True):
        raise BadConfiguration(f"{region!r} is not the name of a region")

    return Platform(
        type="AWS" if kind == "AWS" else "GCP",
        base_domain=_base_domain(_text(infrastructure, "status", "apiServerURL")),
        region=region,
        project=_text(infrastructure, "status", "platformStatus", "gcp", "projectID"),
        private_zone=_text(dns, "spec", "privateZone", "id"),
        public_zone=_text(dns, "spec", "publicZone", "id"),
    )


def _type(infrastructure: Object | None) -> str:
    return _text(infrastructure, "status", "platformStatus", "type") or _text(infrastructure, "status", "platform")


def _base_domain(url: str) -> str:
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:
        host = ""
    match = re.fullmatch(r"api\.([-\w]+(?:\.[-\w]+)*)\.?", host, re.ASCII)
    if not match:
        raise BadConfiguration(
            f"status.apiServerURL of Infrastructure cluster is {url!r}, not a URL whose host is api.<base domain>"
        )
    return match[1]


def _installed_region(cluster_config: Object | None) -> str:
    problem = (
        "Infrastructure cluster has no status.platformStatus.aws.region, and ConfigMap kube-system/cluster-config-v1"
    )
    if cluster_config is None:
        raise BadConfiguration(f"{problem} does not exist")
    try:
        install_config = yaml.safe_load(_text(cluster_config, "data", "install-config"))
    except (yaml.YAMLError, ValueError):
        # The parser's message quotes the document, which can hold a pull secret.
        raise BadConfiguration(f"{problem} has an install-config that is not valid YAML") from None
    if region := _text(install_config, "platform", "aws", "region"):
        return region
    raise BadConfiguration(f"{problem} has no platform.aws.region in its install-config")


def _text(value: object, *path: str) -> str:
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value if isinstance(value, str) else ""
