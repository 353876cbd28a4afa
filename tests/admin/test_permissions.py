import worker
from perdure import Controller, Kind, Workflow, children
from perdure.admin.permissions import rules

READ = "get list watch"
WRITE = f"{READ} create patch delete"
CLUSTER_ID = {"namespaces[kube-system]": "get"}


def table(controllers, lease_namespace="", **flags):
    configured = {each: each.settings(**flags) for each in controllers}
    return {
        tuple(scope): {
            rule.resource + (f"[{','.join(rule.names)}]" if rule.names else ""): " ".join(rule.verbs) for rule in found
        }
        for scope, found in rules(configured, lease_namespace=lease_namespace).items()
    }


def test_a_controller_without_finalizer_or_status_cannot_write_its_resource():
    assert table([worker.globalservice()], "ops") == {
        ("local", ""): {
            **CLUSTER_ID,
            "events": "create patch",
            "services": READ,
            "services/finalizers": "update",
            "endpointslices": WRITE,
            "remoteendpointslice": READ,
        },
        ("local", "ops"): {"leases": "get create patch"},
    }


def test_narrowed_watches_and_moved_events_get_namespaced_rules():
    assert table([worker.serviceexport()], cluster_name="east", hub_namespace="shops", hub_kubeconfig="hub") == {
        ("hub", "shops"): {"serviceexportconfigs": WRITE},
        ("local", ""): {
            **CLUSTER_ID,
            "pods": READ,
            "serviceexports": f"{READ} patch",
            "serviceexports/status": "patch",
        },
        ("local", "kubeslice-system"): {
            "events": "create patch",
            "slices": READ,
            "serviceentries": WRITE,
            "virtualservices": WRITE,
        },
    }


def test_a_leader_is_only_read_and_told_of_events():
    flags = {"leader_kubeconfig": "a", "leader_namespace": "set", "cluster_name": "east", "member_namespace": "own"}
    found = table([worker.resourceimport()], **flags)
    assert found["leader", "set"] == {"events": "create", "resourceimports": READ}
    assert found["local", "own"] == {"clusterinfoimports": WRITE}
    assert ("leader", "") not in found


def test_secrets_are_read_by_name_until_another_controller_needs_them_all():
    def secrets(found):
        return [(scope, name) for scope, held in found.items() for name in held if name.startswith("secrets")]

    [(scope, name)] = secrets(table([worker.apischeme()]))
    assert scope == ("local", "openshift-cloud-ingress-operator")
    assert name.startswith("secrets[")
    assert secrets(table([worker.apischeme(), worker.sesame()])) == [(("local", ""), "secrets")]


def test_children_need_their_owners_finalizers_and_the_crd_of_a_custom_kind():
    owner, child = (Kind("example.com/v1", name, f"{name.lower()}s") for name in ("Farm", "Pool"))
    step = children(child, name="pools")(lambda farm: [])
    found = table([Controller("farm", owner, Workflow("Farm", ensure=[step]))])["local", ""]
    assert (found["farms/finalizers"], found["customresourcedefinitions[pools.example.com]"]) == ("update", "get")
