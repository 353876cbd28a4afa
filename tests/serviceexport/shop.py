"""One namespace with its own Slice. Tests play KubeSlice's Slice controller and the kubelet through it."""

from perdure import dig
from perdure.apis.builtin import EVENT, NAMESPACE, POD
from perdure.apis.istio import SERVICE_ENTRY, VIRTUAL_SERVICE
from perdure.apis.kubeslice import SERVICE_EXPORT, SERVICE_EXPORT_CONFIG, SLICE
from perdure.testing import eventually
from tests.support import manifest

SYSTEM, PROJECT, CLUSTER = "kubeslice-system", "kubeslice-shops", "east"
FINALIZER = "networking.kubeslice.io/serviceexport-finalizer"
GATEWAY = {"podName": "istio-ingressgateway-0", "podNamespace": SYSTEM, "nsmIp": "10.7.0.2"}


class Shop:
    def __init__(self, lab, namespace):
        self.cluster, self.hub, self.namespace = lab.cluster, lab.remote(), namespace

    def open(self, pods, *, gateway=False):
        """`pods` gives each pod's overlay address."""
        self.cluster.apply(manifest(NAMESPACE, self.namespace))
        self.cluster.apply(manifest(SLICE, self.namespace, SYSTEM))
        for name in pods:
            self.run_pod(name)
        self.set_slice(applicationNamespaces=[self.namespace], appPods=self.app_pods(pods), **self.mode(gateway))
        return self

    def close(self):
        for kind in (SERVICE_EXPORT, POD):
            self.cluster.request("DELETE", self.cluster.path(kind, namespace=self.namespace))
        self.cluster.delete(SLICE, self.namespace, SYSTEM)

    def app_pods(self, pods):
        return [*({"podName": pod, "podNamespace": self.namespace, "nsmIp": ip} for pod, ip in pods.items()), GATEWAY]

    def mode(self, gateway):
        return {"sliceConfig": {"externalGatewayConfig": {"ingress": {"enabled": gateway}}}}

    def set_slice(self, **status):
        self.cluster.patch_status(SLICE, self.namespace, SYSTEM, {"status": status})

    def run_pod(self, name):
        spec = {"containers": [{"name": "app", "image": "app"}]}
        self.cluster.apply(manifest(POD, name, self.namespace, {"labels": {"app": "cart"}}, spec=spec))
        self.cluster.patch_status(POD, name, self.namespace, {"phase": "Running", "podIP": "172.20.0.9"})

    def export(self, name="cart", **spec):
        usual = {
            "slice": self.namespace,
            "selector": {"matchLabels": {"app": "cart"}},
            "ports": [{"name": "http", "containerPort": 8000}],
        }
        self.cluster.apply(manifest(SERVICE_EXPORT, name, self.namespace, spec=usual | spec))

    def unexport(self, name="cart"):
        self.cluster.delete(SERVICE_EXPORT, name, self.namespace)

    def get(self, name="cart"):
        return self.cluster.get(SERVICE_EXPORT, name, self.namespace)

    def status(self, name="cart"):
        return dig(self.get(name), "status") or {}

    def reaches(self, state, name="cart", **fields):
        def shown():
            status = self.status(name)
            assert {field: status.get(field) for field in ("exportStatus", *fields)} == {"exportStatus": state} | fields
            return status

        return eventually(shown)

    def record_name(self, name="cart"):
        return f"{name}-{self.namespace}-{CLUSTER}"

    def record(self, name="cart"):
        return self.hub.get(SERVICE_EXPORT_CONFIG, self.record_name(name), PROJECT)

    def route(self, name="cart"):
        return self.cluster.get(VIRTUAL_SERVICE, f"{name}-{self.namespace}", SYSTEM)

    def entries(self, name="cart"):
        labels = {"kubeslice-service": name, "kubeslice-service-ns": self.namespace}
        return {each["metadata"]["name"]: each for each in self.cluster.list(SERVICE_ENTRY, SYSTEM, labels)}

    def events(self, name="cart"):
        """By reason."""
        query = {"fieldSelector": f"involvedObject.namespace={self.namespace},involvedObject.name={name}"}
        found = self.cluster.request("GET", self.cluster.path(EVENT, namespace=SYSTEM), query=query)
        return {event["reason"]: event for event in found["items"]}
