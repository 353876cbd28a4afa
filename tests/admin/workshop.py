"""The outsider's controller in the lab, with its role and its operator."""

from contextlib import contextmanager

from perdure import Settings, dig
from perdure.admin.permissions import rules
from perdure.testing import eventually
from tests.admin import gadgets
from tests.support import drop_finalizers, fetch

RBAC = "rbac.authorization.k8s.io"


class Workshop:
    """Gadgets or another module's objects, whose operator has only the permissions that were worked out for it."""

    def __init__(self, lab, env, address, module=gadgets):
        self.module, self.kind = module, module.controller.kind
        self.lab, self.cluster, self.env, self.address = lab, lab.cluster, env, address
        self.cluster.install([module.controller.model.crd()])
        self.home = self.cluster.namespace("workshop")
        self.cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": self._named("operator")})
        self.kubeconfig = self.cluster.kubeconfig_for("operator", self.home)
        self.grant()
        self.binding = self.cluster.apply(
            {
                "apiVersion": f"{RBAC}/v1",
                "kind": "ClusterRoleBinding",
                "metadata": {"name": self.home},
                "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": self.home},
                "subjects": [{"kind": "ServiceAccount", **self._named("operator")}],
            }
        )
        self.operator = None

    def start(self, *flags):
        own = ("--kubeconfig", self.kubeconfig, "--health-probe-bind-address", self.address)
        self.operator = self.lab.operator(self.module.NAME, *own, *flags, env=self.env)
        self.operator.wait_until(lambda: fetch(self.address, "readyz")[0] == 200)
        return self.operator

    def grant(self, without=("", "")):
        [needed] = rules({self.module.controller: Settings()}).values()
        kept = [
            each._replace(verbs=[verb for verb in each.verbs if (verb, each.resource) != without]) for each in needed
        ]
        role = {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": {"name": self.home}}
        self.role = self.cluster.apply({**role, "rules": [each.to_json() for each in kept]})

    @contextmanager
    def lacking(self, verb, resource):
        self.grant(without=(verb, resource))
        try:
            yield
        finally:
            self.grant()

    def make(self, name, namespace, **spec):
        self.cluster.apply(self.module.manifest(name, namespace, **spec))

    def get(self, name, namespace):
        return self.cluster.get(self.kind, name, namespace)

    def reaches(self, name, namespace, reason="Succeeded"):
        def shown():
            gadget = self.get(name, namespace)
            ready = [each for each in dig(gadget, "status", "conditions") or () if each["type"] == "Ready"]
            return [(each["reason"], each["observedGeneration"]) for each in ready] == [
                (reason, gadget["metadata"]["generation"])
            ]

        eventually(shown)

    def close(self):
        if self.operator:
            self.operator.stop()
        for gadget in self.cluster.list(self.kind):
            name, namespace = gadget["metadata"]["name"], gadget["metadata"]["namespace"]
            drop_finalizers(self.cluster, self.kind, name, namespace)
            self.cluster.delete(gadget)
        self.cluster.delete(self.binding)
        self.cluster.delete(self.role)

    def _named(self, name):
        return {"name": name, "namespace": self.home}
