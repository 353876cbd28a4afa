"""ResourceImports as a leader would publish them."""

from perdure.apis.antrea import RESOURCE_IMPORT
from tests.support import manifest

LEADER_NAMESPACE, MEMBER_NAMESPACE, CLUSTER, TIER_NAME = "antrea-multicluster", "antrea-member", "east", "securityops"
SERVICE_MARKER = "multicluster.antrea.io/imported-service"
POLICY_MARKER = "multicluster.antrea.io/imported-acnp"


def resource_import(title, **spec):
    return manifest(RESOURCE_IMPORT, title, LEADER_NAMESPACE, spec=spec)


def service_import(namespace, name="web", port=80, title=None, **spec):
    payload = {"spec": {"type": "ClusterSetIP", "ports": [{"name": "http", "port": port}]}}
    spec = {"kind": "ServiceImport", "namespace": namespace, "name": name, "serviceImport": payload, **spec}
    return resource_import(title or f"{namespace}-{name}-service", **spec)


def endpoints_import(namespace, name="web", ip="10.1.0.1", **spec):
    payload = {"subsets": [{"addresses": [{"ip": ip}], "ports": [{"name": "http", "port": 80}]}]}
    spec = {"kind": "Endpoints", "namespace": namespace, "name": name, "endpoints": payload, **spec}
    return resource_import(f"{namespace}-{name}-endpoints", **spec)


def policy_spec(priority=5, tier=TIER_NAME):
    rules = {"appliedTo": [{"podSelector": {}}], "ingress": [{"name": "deny", "action": "Drop"}]}
    return {"tier": tier, "priority": priority, **rules}


def policy_import(name, **options):
    spec = {"kind": "AntreaClusterNetworkPolicy", "name": name, "clusternetworkpolicy": policy_spec(**options)}
    return resource_import(f"{name}-policy", **spec)


def cluster_info_import(name, cluster="west", gateway="192.0.2.10"):
    payload = {"clusterID": cluster, "serviceCIDR": "10.20.0.0/16", "gatewayInfos": [{"gatewayIP": gateway}]}
    return resource_import(f"{name}-clusterinfo", kind="ClusterInfo", name=cluster, clusterinfo=payload)
