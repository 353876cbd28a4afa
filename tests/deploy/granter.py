"""Controllers whose children grant rights that the operator does not hold."""

from perdure import Controller, Permission, Resource, Workflow, children
from perdure.apis.builtin import CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING

RULES = [{"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"]}]


class Grant(Resource, group="granter.example.com"):
    pass


def binding(kind, name, role, role_name):
    reference = {"apiGroup": role.group, "kind": role.name, "name": role_name}
    subjects = [{"kind": "ServiceAccount", "name": "nobody", "namespace": "default"}]
    return {"kind": kind.name, "metadata": {"name": name}, "roleRef": reference, "subjects": subjects}


@children(ROLE, ROLE_BINDING, CLUSTER_ROLE, CLUSTER_ROLE_BINDING)
def everything(grant: Grant):
    name, gathered = grant.metadata.name, {"clusterRoleSelectors": [{"matchLabels": {"granter": "yes"}}]}
    return [
        {"kind": "Role", "rules": RULES},
        {"kind": "ClusterRole", "rules": RULES},
        {"kind": "ClusterRole", "metadata": {"name": f"{name}-gathered"}, "aggregationRule": gathered},
        binding(ROLE_BINDING, "own", ROLE, name),
        binding(ROLE_BINDING, "admin", CLUSTER_ROLE, "cluster-admin"),
        binding(CLUSTER_ROLE_BINDING, name, CLUSTER_ROLE, name),
    ]


@children(ROLE_BINDING)
def namesake(grant: Grant):
    return binding(ROLE_BINDING, grant.metadata.name, CLUSTER_ROLE, grant.metadata.name)


EDIT = Permission(CLUSTER_ROLE, ["bind"], names=["edit"])
wide = Controller("wide", Grant, Workflow("Grant", ensure=[everything]))
narrow = Controller("narrow", Grant, Workflow("Grant", ensure=[namesake]), permissions=[EDIT])
