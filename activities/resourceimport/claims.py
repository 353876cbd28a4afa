"""Which objects in the member an import claims, and which objects are ours. A target is a `Key` with its kind."""

from __future__ import annotations

from collections.abc import Iterable

from activities.resourceimport.settings import ImportSettings
from perdure import Index, Json, Key, Kind, annotations_of, dig
from perdure.apis.antrea import CLUSTER_INFO_IMPORT, CLUSTER_NETWORK_POLICY, RESOURCE_IMPORT, SERVICE_IMPORT
from perdure.apis.builtin import ENDPOINTS, SERVICE

LEADER = "leader"
IMPORT = RESOURCE_IMPORT.on(LEADER)
PREFIX = "antrea-mc-"
IMPORTED_SERVICE = "multicluster.antrea.io/imported-service"
IMPORTED_POLICY = "multicluster.antrea.io/imported-acnp"

MARKERS = {
    SERVICE: IMPORTED_SERVICE,
    SERVICE_IMPORT: IMPORTED_SERVICE,
    ENDPOINTS: IMPORTED_SERVICE,
    CLUSTER_NETWORK_POLICY: IMPORTED_POLICY,
}
KINDS = {kind.name: kind for kind in (*MARKERS, CLUSTER_INFO_IMPORT)}

# Indexes know no settings, so they file the member namespace under a name that no namespace can have.
MEMBER_NAMESPACE = "<member>"


def targets(resource_import: Json, member_namespace: str = MEMBER_NAMESPACE) -> list[Key]:
    """The objects that an import names, whichever clusters it is meant for."""
    spec = resource_import.get("spec") or {}
    namespace, name = spec.get("namespace") or "", spec.get("name") or ""
    match spec.get("kind"):
        case "ServiceImport":
            return [Key(namespace, PREFIX + name, SERVICE.name), Key(namespace, name, SERVICE_IMPORT.name)]
        case "Endpoints":
            return [Key(namespace, PREFIX + name, ENDPOINTS.name)]
        case "AntreaClusterNetworkPolicy":
            return [Key("", PREFIX + name, CLUSTER_NETWORK_POLICY.name)]
        case "ClusterInfo":
            return [Key(member_namespace, resource_import["metadata"]["name"], CLUSTER_INFO_IMPORT.name)]
    return []


def claims(resource_import: Json, settings: ImportSettings) -> list[Key]:
    """The import's targets, if it is meant for this member."""
    spec, cluster = resource_import.get("spec") or {}, settings.cluster_name
    if cluster not in (spec.get("clusterID") or [cluster]):
        return []
    if spec.get("kind") == "ClusterInfo" and dig(spec, "clusterinfo", "clusterID") == cluster:
        return []
    return targets(resource_import, settings.member_namespace)


def claimants(imports: Iterable[Json], target: Key, settings: ImportSettings) -> list[Key]:
    """Those of `imports` that claim a target. The first decides its content."""
    return sorted(Key.of(each) for each in imports if target in claims(each, settings))


def as_target(kind: Kind, obj: Json) -> Key:
    return Key.of(obj)._replace(kind=kind.name)


def filed_under(target: Key) -> Key:
    """The value under which `BY_TARGET` has the imports that name a target."""
    return target._replace(namespace=MEMBER_NAMESPACE) if target.kind == CLUSTER_INFO_IMPORT.name else target


def partner(target: Key) -> Key | None:
    """A Service's ServiceImport, or a ServiceImport's Service. The two are claimed together."""
    if target.kind == SERVICE_IMPORT.name:
        return Key(target.namespace, PREFIX + target.name, SERVICE.name)
    if target.kind == SERVICE.name and target.name.startswith(PREFIX):
        return Key(target.namespace, target.name.removeprefix(PREFIX), SERVICE_IMPORT.name)
    return None


def marked(kind: Kind, obj: Json) -> bool:
    """Whether an object is ours by its own sign. ClusterInfoImports need none: only the member namespace's are read."""
    return kind == CLUSTER_INFO_IMPORT or MARKERS[kind] in annotations_of(obj)


BY_TARGET = Index(IMPORT, targets)
BY_UID = Index(IMPORT, lambda each: filter(None, [dig(each, "metadata", "uid")]))
BY_NAMESPACE = Index(IMPORT, lambda each: [target.namespace for target in targets(each) if target.namespace])
BY_TIER = Index(IMPORT, lambda each: filter(None, [dig(each, "spec", "clusternetworkpolicy", "tier")]))


def _by_marker(kind: Kind) -> Index:
    return Index(kind, lambda obj: [True] if marked(kind, obj) else [])


MARKED = {kind: _by_marker(kind) for kind in KINDS.values()}
