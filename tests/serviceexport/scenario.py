"""An export's life behind an ingress gateway, which touches every kind that the controller writes."""

import json

from perdure import dig
from perdure.apis.builtin import NAMESPACE, POD
from perdure.apis.istio import SERVICE_ENTRY, VIRTUAL_SERVICE
from perdure.apis.kubeslice import SERVICE_EXPORT, SERVICE_EXPORT_CONFIG, ServiceExport
from perdure_demo import stand_ins
from tests.serviceexport.shop import CLUSTER, PROJECT, SYSTEM, Shop
from tests.support import drop_finalizers, manifest

_PODS = {
    "create": {"cart-a": "10.7.0.10", "cart-b": "10.7.0.11"},
    "change": {"cart-a": "10.7.0.20", "cart-c": "10.7.0.12"},
}
_ALIASES = {"create": ["cart.example"], "change": ["basket.example"]}


def prepare(lab):
    hub = lab.remote()
    lab.cluster.install([ServiceExport.crd(), *stand_ins.KUBESLICE, *stand_ins.ISTIO])
    lab.cluster.apply(manifest(NAMESPACE, SYSTEM))
    hub.install(stand_ins.KUBESLICE_HUB)
    hub.apply(manifest(NAMESPACE, PROJECT))
    return ["--cluster-name", CLUSTER, "--hub-namespace", PROJECT, "--hub-kubeconfig", str(hub.kubeconfig)]


def create(lab, name):
    shop = _shop(lab, name).open(_PODS["create"], gateway=True)
    for cluster, bystander in _bystanders(shop):
        cluster.apply(bystander)
    shop.export(aliases=_ALIASES["create"])


def change(lab, name):
    shop = _shop(lab, name)
    shop.run_pod("cart-c")
    shop.cluster.delete(POD, "cart-b", shop.namespace)
    shop.set_slice(appPods=shop.app_pods(_PODS["change"]))
    shop.export(aliases=_ALIASES["change"])


def delete(lab, name):
    _shop(lab, name).unexport()


def converged(lab, name, phase):
    shop = _shop(lab, name)
    if phase == "delete":
        return not (shop.get() or shop.record() or shop.route() or shop.entries())
    status, pods = shop.status(), _PODS[phase]
    (rule,) = dig(shop.route(), "spec", "http") or [{"route": []}]
    return (
        status.get("exportStatus") == "READY"
        and bool(status.get("lastSync"))
        and {pod["name"]: pod["nsmIp"] for pod in status.get("pods", ())} == pods
        and status.get("aliases") == dig(shop.record(), "spec", "aliases") == _ALIASES[phase]
        and sorted(each["spec"]["endpoints"][0]["address"] for each in shop.entries().values()) == sorted(pods.values())
        and [item["destination"]["host"].partition(".")[0] for item in rule["route"]] == list(pods)
    )


def snapshot(lab, name):
    shop = _shop(lab, name)
    state = {
        "export": _lasting(shop.get()),
        "record": _lasting(shop.record()),
        "route": _lasting(shop.route()),
        "entries": [_lasting(entry) for entry in shop.entries().values()],
        "bystanders": [_lasting(cluster.get(bystander)) for cluster, bystander in _bystanders(shop)],
    }
    return json.loads(json.dumps(state).replace(shop.namespace, "NAME"))


def cleanup(lab, name):
    """Also works without an operator, and leaves nothing for the next one to do."""
    shop = _shop(lab, name)
    if shop.get():
        shop.unexport()
        drop_finalizers(lab.cluster, SERVICE_EXPORT, "cart", shop.namespace)
    shop.close()
    for cluster, bystander in _bystanders(shop):
        cluster.delete(bystander)
    for entry in shop.entries().values():
        shop.cluster.delete(entry)
    shop.cluster.delete(VIRTUAL_SERVICE, f"cart-{shop.namespace}", SYSTEM)
    shop.hub.delete(SERVICE_EXPORT_CONFIG, shop.record_name(), PROJECT)


def _shop(lab, name):
    return Shop(lab, f"shop-{name}")


def _bystanders(shop):
    """A stranger's ServiceEntry with the usual name of one of ours, and the same service's record from elsewhere."""
    entry = manifest(SERVICE_ENTRY, f"cart-b-{shop.namespace}-ingress", SYSTEM, spec={"hosts": ["other.example"]})
    spec = {"serviceName": "cart", "serviceNamespace": shop.namespace, "sourceCluster": "west", "sliceName": "other"}
    record = manifest(SERVICE_EXPORT_CONFIG, f"cart-{shop.namespace}-west", PROJECT, spec=spec)
    return [(shop.cluster, entry), (shop.hub, record)]


def _lasting(obj):
    if obj is None:
        return None
    meta = {field: obj["metadata"].get(field) for field in ("name", "labels", "finalizers", "ownerReferences")}
    status = {field: bool(value) if field == "lastSync" else value for field, value in obj.get("status", {}).items()}
    return {"metadata": meta, "terminating": "deletionTimestamp" in obj["metadata"], "spec": obj["spec"], **status}
