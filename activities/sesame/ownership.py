"""The children's fixed names, and how to tell from any object whose child it is, and for which target."""

from __future__ import annotations

from functools import partial

from perdure import Index, Json, Key, Kind, dig, labels_of
from perdure.apis.builtin import (
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    NAMESPACE,
    ROLE,
    ROLE_BINDING,
    SERVICE,
    SERVICE_ACCOUNT,
)
from perdure.apis.sesame import DEFAULT_NAMESPACE, SESAME

FINALIZER = "sesame.operator.projectsesame.io/finalizer"
OWNER_NAME = "sesame.operator.projectsesame.io/owning-sesame-name"
OWNER_NAMESPACE = "sesame.operator.projectsesame.io/owning-sesame-namespace"

CERTGEN = "sesame-certgen"
CERTGEN_JOB = "sesame-certgen-main"
CLUSTER_PREFIX = "sesame-"

# Everything but the Namespace, in the order of deletion. A cluster-scoped name goes on with the target's.
RUNNING = (
    (SERVICE, "envoy"),
    (SERVICE, "sesame"),
    (DAEMON_SET, "envoy"),
    (DEPLOYMENT, "sesame"),
    (JOB, CERTGEN_JOB),
)
SUPPORTING = (
    (CONFIG_MAP, "sesame"),
    (ROLE_BINDING, "sesame"),
    (ROLE, CERTGEN),
    (SERVICE_ACCOUNT, "sesame"),
    (SERVICE_ACCOUNT, "envoy"),
    (SERVICE_ACCOUNT, CERTGEN),
    (CLUSTER_ROLE_BINDING, CLUSTER_PREFIX),
    (CLUSTER_ROLE, CLUSTER_PREFIX),
)
LEGACY = ((ROLE, "sesame"),)  # never created, but deleted with the rest

NAMES: dict[Kind, list[str]] = {}
for _kind, _name in (*RUNNING, *SUPPORTING, *LEGACY):
    NAMES.setdefault(_kind, []).append(_name)


def name_in(target: str, kind: Kind, name: str) -> str:
    return name if kind.namespaced else name + target


def target_of(sesame: Json) -> str:
    """The namespace that a Sesame names, whether or not the Sesame is valid."""
    return str(dig(sesame, "spec", "namespace", "name") or DEFAULT_NAMESPACE)


def target_for(kind: Kind, obj: Json) -> str | None:
    """The target in which an object has a child's name, whoever owns it."""
    namespace, name, _ = Key.of(obj)
    if kind.namespaced:
        return namespace if name in NAMES[kind] else None
    if kind == NAMESPACE:
        return name
    return name.removeprefix(CLUSTER_PREFIX) if name.startswith(CLUSTER_PREFIX) else None


def owner_labels(owner: Key) -> dict[str, str]:
    return {OWNER_NAME: owner.name, OWNER_NAMESPACE: owner.namespace}


def owner_of(obj: Json | None) -> Key | None:
    labels = labels_of(obj)
    namespace, name = labels.get(OWNER_NAMESPACE), labels.get(OWNER_NAME)
    return Key(namespace, name) if namespace and name else None


def _owners(kind: Kind, obj: Json) -> list[Key]:
    return [owner] if (owner := owner_of(obj)) and target_for(kind, obj) else []


BY_TARGET = Index(SESAME, lambda sesame: [target_of(sesame)])
BY_OWNER = {kind: Index(kind, partial(_owners, kind)) for kind in NAMES}
