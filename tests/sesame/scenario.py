"""One Sesame's life. The Sesame `name` lives in `default`, and its target is the namespace `name`."""

import json

from perdure import finalizers_of, terminating
from perdure.apis.builtin import CLUSTER_ROLE, NAMESPACE
from perdure.apis.sesame import SESAME, Sesame
from tests.sesame.objects import available, owned_by, places, ports, sesame, stored
from tests.support import drop_finalizers

_ALLOCATED = ("clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort")
_VOLATILE = ("uid", "resourceVersion", "generation", "managedFields", "creationTimestamp", "lastTransitionTime")
_DERIVED = ("controller-uid", "batch.kubernetes.io/controller-uid", "deprecated.daemonset.template.generation")


def prepare(lab):
    lab.cluster.install([Sesame.crd()])
    return []


def create(lab, name):
    lab.cluster.apply(_bystander(name))
    lab.cluster.apply(sesame(name, gatewayControllerName="example.com/gateway"))


def change(lab, name):
    envoy = {"type": "ClusterIPService", "containerPorts": ports(http=9080, https=9443)}
    spec = {"replicas": 3, "gatewayControllerName": None, "networkPublishing": {"envoy": envoy}}
    lab.cluster.patch(SESAME, name, "default", {"spec": spec})


def delete(lab, name):
    lab.cluster.delete(SESAME, name, "default")


def converged(lab, name, phase):
    obj, children = lab.cluster.get(SESAME, name, "default"), stored(lab.cluster, name)
    if phase == "delete":
        return obj is None and not children
    if len(children) < len(places(name)) or not finalizers_of(obj):
        return False
    envoy = children["DaemonSet/envoy"]["spec"]["template"]["spec"]["containers"][1]
    seen = (
        children["Deployment/sesame"]["spec"]["replicas"],
        envoy["ports"][0]["containerPort"],
        children["Service/envoy"]["spec"]["type"],
        "gateway" in children["ConfigMap/sesame"]["data"]["sesame.yaml"],
        available(lab.cluster, name).get("reason"),
    )
    wanted = {"create": (2, 8080, "LoadBalancer", True), "change": (3, 9080, "ClusterIP", False)}
    return seen == (*wanted[phase], "SesameUnknown")


def snapshot(lab, name):
    state = {
        "Sesame": lab.cluster.get(SESAME, name, "default"),
        "Namespace": lab.cluster.get(NAMESPACE, name),
        "bystander": lab.cluster.get(_bystander(name)),
        **stored(lab.cluster, name),
    }
    return json.loads(json.dumps(_stable(state)).replace(name, "NAME"))


def cleanup(lab, name):
    """Works without the operator."""
    cluster = lab.cluster
    cluster.delete(SESAME, name, "default")
    drop_finalizers(cluster, SESAME, name, "default")
    cluster.delete(_bystander(name))
    for kind, child in places(name):
        cluster.delete(kind, child, name)
    if (namespace := cluster.get(NAMESPACE, name)) and not terminating(namespace):
        cluster.delete(NAMESPACE, name)


def _bystander(name):
    """It has both owner labels and nearly a child's name."""
    metadata = {"name": f"sesame.{name}", "labels": owned_by(name)}
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
    return {"apiVersion": CLUSTER_ROLE.api_version, "kind": CLUSTER_ROLE.name, "metadata": metadata, "rules": rules}


def _stable(value):
    if isinstance(value, dict):
        return {key: _stable(item) for key, item in value.items() if key not in _ALLOCATED + _VOLATILE + _DERIVED}
    return [_stable(item) for item in value] if isinstance(value, list) else value
