"""What an APIScheme asks for, and the Service that provides it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from perdure import Exactly, Json, annotations_of, dig, labels_of
from perdure.objects.names import is_label

FINALIZER = "dns.cloudingress.managed.openshift.io"
SERVICE_NAMESPACE = "openshift-kube-apiserver"
SCHEME_LABEL = "apischeme_cr"
RESYNC = "perdure.io/resync"

_PORT = 6443
_RESYNC_PAUSE = timedelta(minutes=10)
_ANNOTATIONS = {
    "service.beta.kubernetes.io/aws-load-balancer-connection-idle-timeout": "1800",
    "service.beta.kubernetes.io/aws-load-balancer-additional-resource-tags": "red-hat-managed=true",
}


def is_paused(scheme: Json) -> bool:
    return dig(scheme, "spec", "managementAPIServerIngress", "enabled") is False


def dns_name_of(scheme: Json) -> str | None:
    """The `dnsName`, if it is valid. This needs no model, so that an object that fits none is still cleaned up."""
    name = dig(scheme, "spec", "managementAPIServerIngress", "dnsName")
    return name if is_dns_name(name) else None


def is_dns_name(name: object) -> bool:
    # 40 characters are what the `app` label leaves of a label value.
    return is_label(name, 40, letter_first=True)


def faults(scheme_name: str, dns_name: str) -> Iterator[str]:
    if not is_dns_name(dns_name):
        yield (
            f"dnsName {dns_name[:64]!r} is not valid: use at most 40 lower-case letters, digits and hyphens, "
            "with a letter first and no hyphen last"
        )
    if len(scheme_name) > 63:
        yield "the APIScheme's name is longer than 63 characters, so it does not fit in a label of the Service"


def is_labelled_for(service: Json, scheme_name: str) -> bool:
    """Either label will do, so that the holder of a name adopts what an earlier holder left."""
    ours = _labels(scheme_name, service["metadata"]["name"])
    return any(labels_of(service).get(key) == value for key, value in ours.items())


def service_for(scheme_name: str, dns_name: str, allowed: Sequence[str], current: Json | None) -> Json:
    return {
        "metadata": {
            "name": dns_name,
            "namespace": SERVICE_NAMESPACE,
            "labels": _labels(scheme_name, dns_name),
            "annotations": _ANNOTATIONS,
        },
        "spec": {
            "type": "LoadBalancer",
            "externalTrafficPolicy": "Local",
            "selector": Exactly({"apiserver": "true", "app": "openshift-kube-apiserver"}),
            "ports": [{"protocol": "TCP", "port": _PORT, "targetPort": _PORT, "nodePort": _node_port(current)}],
            "loadBalancerSourceRanges": list(allowed),
        },
    }


def resync_is_due(service: Json, now: datetime) -> bool:
    try:
        # A time far in the future must not put it off for ever.
        return abs(now - datetime.fromisoformat(annotations_of(service).get(RESYNC, ""))) >= _RESYNC_PAUSE
    except (TypeError, ValueError):
        return True


def _labels(scheme_name: str, dns_name: str) -> dict[str, str]:
    return {"app": f"cloud-ingress-operator-{dns_name}", SCHEME_LABEL: scheme_name}


def _node_port(service: Json | None) -> int | None:
    """The balancer sends traffic to this port, so it stays even when the rest of its entry was changed."""
    ports = dig(service, "spec", "ports") or [{}]
    nearest: Json = min(ports, key=lambda port: (port.get("port") != _PORT, port.get("protocol") != "TCP"))
    return nearest.get("nodePort")
