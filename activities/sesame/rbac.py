"""The accounts of an installation, and what they may do."""

from __future__ import annotations

from collections.abc import Iterator

from activities.sesame.installation import Installation
from activities.sesame.ownership import CERTGEN, CLUSTER_PREFIX, owner_labels
from perdure import Json, Kind, Permission
from perdure.apis.builtin import CLUSTER_ROLE, ROLE

_READ, _WRITE = "get list watch", "create get update"
_GATEWAY, _INGRESS, _SESAME = "gateway.networking.k8s.io", "networking.k8s.io", "projectsesame.io"


def _rule(verbs: str, group: str, resources: str) -> Json:
    return {"verbs": verbs.split(), "apiGroups": [group], "resources": resources.split()}


_SESAME_RULES = [
    _rule(_WRITE, "", "configmaps events"),
    _rule(_WRITE, "coordination.k8s.io", "leases"),
    _rule(_READ, "", "endpoints"),
    _rule(_READ, "", "secrets"),
    _rule(_READ, "", "services"),
    _rule(f"{_READ} update", _GATEWAY, "gatewayclasses gateways httproutes tlsroutes referencepolicies"),
    _rule(_WRITE, _GATEWAY, "gatewayclasses/status gateways/status httproutes/status tlsroutes/status"),
    _rule(_READ, _INGRESS, "ingresses ingressclasses"),
    _rule(_WRITE, _INGRESS, "ingresses/status"),
    _rule(_READ, _SESAME, "httpproxies tlscertificatedelegations extensionservices sesameconfigurations"),
    _rule(_WRITE, _SESAME, "httpproxies/status extensionservices/status sesameconfigurations/status"),
    _rule("list", "apiextensions.k8s.io", "customresourcedefinitions"),
    _rule(_READ, "", "namespaces"),
]
_CERTGEN_RULES = [_rule("create update", "", "secrets")]


def accounts(wanted: Installation) -> list[Json]:
    return [{"metadata": wanted.metadata(name)} for name in ("sesame", "envoy", CERTGEN)]


def cluster_role(wanted: Installation) -> Json:
    return {"metadata": _cluster_metadata(wanted), "rules": _SESAME_RULES}


def role(wanted: Installation) -> Json:
    return {"metadata": wanted.metadata(CERTGEN), "rules": _CERTGEN_RULES}


def cluster_role_binding(wanted: Installation) -> Json:
    metadata = _cluster_metadata(wanted)
    return {"metadata": metadata, **_grant(CLUSTER_ROLE, metadata["name"], "sesame", wanted.target)}


def role_binding(wanted: Installation) -> Json:
    return {"metadata": wanted.metadata("sesame"), **_grant(ROLE, CERTGEN, CERTGEN, wanted.target)}


def granted() -> Iterator[Permission]:
    """All that the two roles grant. The API server lets the operator grant only what it holds itself."""
    for rule in _SESAME_RULES + _CERTGEN_RULES:
        for resource in rule["resources"]:
            plural, _, subresource = resource.partition("/")
            # A role names neither the version nor the kind.
            kind = Kind(f"{rule['apiGroups'][0]}/v1".lstrip("/"), plural, plural)
            yield Permission(kind, rule["verbs"], subresource=subresource)


def _cluster_metadata(wanted: Installation) -> Json:
    return {"name": CLUSTER_PREFIX + wanted.target, "labels": owner_labels(wanted.owner)}


def _grant(kind: Kind, name: str, account: str, target: str) -> Json:
    return {
        "roleRef": {"apiGroup": kind.group, "kind": kind.name, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": target}],
    }
