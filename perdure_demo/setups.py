"""What the bundled controllers' examples assume of a lab. `sesame` and `globalservice` need only their CRDs."""

from __future__ import annotations

from perdure.apis.builtin import NAMESPACE
from perdure.lab import Cluster, Lab
from perdure.testing.site import Setup
from perdure_demo import examples, stand_ins
from perdure_demo.cloud import Cloud

HUB_NAMESPACE = "kubeslice-shops"
LEADER_NAMESPACE = "antrea-multicluster"


class APISchemeSetup(Setup):
    def __init__(self, lab: Lab) -> None:
        super().__init__(lab, apischeme_namespaces="openshift-cloud-ingress-operator")
        self.cloud = Cloud(lab)

    def prepare(self) -> None:
        cluster = self.lab.cluster
        cluster.install(stand_ins.OPENSHIFT)
        examples.apply(cluster, examples.read("apischeme/namespaces.yaml", "apischeme/lab/infrastructure.yaml"))

    def tend(self) -> None:
        if self.cloud.process.running:
            self.cloud.tend()


class ExportSetup(Setup):
    def __init__(self, lab: Lab) -> None:
        super().__init__(lab, cluster_name="east", hub_namespace=HUB_NAMESPACE)

    def prepare(self) -> None:
        _add_namespace(self.lab.remote(), HUB_NAMESPACE)


class ImportSetup(Setup):
    def __init__(self, lab: Lab) -> None:
        super().__init__(lab, cluster_name="east", leader_namespace=LEADER_NAMESPACE, member_namespace="kube-system")

    def prepare(self) -> None:
        self.lab.cluster.install(stand_ins.ANTREA)
        _add_namespace(self.lab.remote(), LEADER_NAMESPACE)


def _add_namespace(cluster: Cluster, name: str) -> None:
    cluster.apply({"apiVersion": NAMESPACE.api_version, "kind": NAMESPACE.name, "metadata": {"name": name}})
