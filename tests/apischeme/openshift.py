"""As much of an OpenShift cluster as the controller reads, and a user's view of an APIScheme."""

import base64
import json

from perdure import annotations_of, dig
from perdure.apis.builtin import NAMESPACE, SECRET, SERVICE
from perdure.apis.openshift import API_SCHEME, INFRASTRUCTURE, APIScheme
from perdure_demo import stand_ins
from tests.support import drop_finalizers, manifest

HOME = "openshift-cloud-ingress-operator"
SERVICES = "openshift-kube-apiserver"
DOMAIN = "blue.fleet.example"
FINALIZER = "dns.cloudingress.managed.openshift.io"
LEDGER = "perdure.io/published-dns"
REVISION = "perdure.io/apischeme.records.revision"
UNCONFIRMED = "perdure.io/unconfirmed-dns"
OFFICE, VPN = "198.51.100.0/24", "203.0.113.0/24"

READY = "Admin API Endpoint created"
NOT_READY = "Load balancer isn't ready"
CANNOT = "Couldn't ensure the admin API endpoint: "
NO_CLIENT = "Couldn't create a Cloud Client: "
HELD_UP = "Failed to delete the DNS record: "


def install(cluster):
    cluster.install([APIScheme.crd(), *stand_ins.OPENSHIFT])
    for name in (HOME, SERVICES):
        cluster.apply(manifest(NAMESPACE, name))


def set_platform(cluster, platform, region):
    cluster.apply(manifest(INFRASTRUCTURE, "cluster", spec={}))
    details = {"type": platform, "aws": None, "gcp": None, platform.lower(): {"region": region}}
    status = {"apiServerURL": f"https://api.{DOMAIN}:6443", "platformStatus": details}
    cluster.patch_status(INFRASTRUCTURE, "cluster", None, status)


def set_credentials(cluster, cloud, data):
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
    return cluster.apply(manifest(SECRET, f"cloud-ingress-operator-credentials-{cloud.lower()}", HOME, data=encoded))


def set_ingress(cluster, service, *ingress):
    status = {"loadBalancer": {"ingress": list(ingress)}}
    cluster.patch_status(SERVICE, service["metadata"]["name"], SERVICES, status)


class Scheme:
    def __init__(self, cluster, name, namespace=HOME):
        self.cluster, self.name, self.namespace = cluster, name, namespace

    def create(self, metadata=None, **fields):
        ingress = {"enabled": True, "dnsName": self.name, "allowedCIDRBlocks": [OFFICE], **fields}
        spec = {"managementAPIServerIngress": ingress}
        self.cluster.create(manifest(API_SCHEME, self.name, self.namespace, metadata, spec=spec))
        return self

    def edit(self, **fields):
        self.patch({"spec": {"managementAPIServerIngress": fields}})

    def patch(self, patch):
        self.cluster.patch(API_SCHEME, self.name, self.namespace, patch)

    def delete(self):
        self.cluster.delete(API_SCHEME, self.name, self.namespace)

    def remove(self):
        """Without the operator's help."""
        self.delete()
        drop_finalizers(self.cluster, API_SCHEME, self.name, self.namespace)

    def get(self):
        return self.cluster.get(API_SCHEME, self.name, self.namespace)

    def gone(self):
        return self.get() is None

    def service(self, name=None):
        return self.cluster.get(SERVICE, name or self.name, SERVICES)

    def ledger(self):
        return json.loads(annotations_of(self.get()).get(LEDGER, "{}"))

    def says(self, start, part=""):
        """A check that the one true condition is that of the state, and has such a message."""

        def check():
            status = dig(self.get(), "status") or {}
            true = [each for each in status.get("conditions", ()) if each["status"] == "True"]
            assert [each["type"] for each in true] == [status.get("state")], f"{self.name}: {status}"
            assert true[0]["message"].startswith(start), f"{self.name}: {true[0]['message']}"
            assert part in true[0]["message"], f"{self.name}: {true[0]['message']}"
            return True

        return check
