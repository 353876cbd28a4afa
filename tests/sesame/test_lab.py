import secrets
import time
from datetime import UTC, datetime

import pytest

from perdure import annotations_of, dig, finalizers_of, labels_of, terminating
from perdure.apis import builtin as k8s
from perdure.apis.sesame import SESAME
from perdure.lab import ApiError
from perdure.objects.patches import patched, plain
from perdure.testing import consistently, eventually
from tests.faults.scenarios import walk
from tests.sesame import scenario
from tests.sesame.objects import available, manifests, owned_by, ports, sesame, stored
from tests.support.policies import DENIAL, denying

pytestmark = pytest.mark.usefixtures("operator")

JOB = "sesame-certgen-main"


@pytest.fixture
def name(cluster):
    """A name for a Sesame and its target, and a prefix for more. Those Sesames are deleted afterwards."""
    name = f"s{secrets.token_hex(4)}"
    yield name
    made = [each["metadata"]["name"] for each in cluster.list(SESAME, "default")]
    made = [each for each in made if each.startswith(name)]
    for each in made:
        cluster.delete(SESAME, each, "default")
    eventually(lambda: not any(cluster.get(SESAME, each, "default") for each in made))


def installed(cluster, name, target=None, namespace="default"):
    """Waits until the Sesame owns all its children and has said so, and returns them."""

    def complete():
        assert available(cluster, name, namespace).get("reason") == "SesameUnknown"
        children = stored(cluster, target or name)
        assert sum(labels_of(each).items() >= owned_by(name, namespace).items() for each in children.values()) == 13
        return children

    return eventually(complete)


def install(cluster, name, **spec):
    cluster.apply(sesame(name, **spec))
    return installed(cluster, name)


def edit(cluster, name, envoy=None, **spec):
    cluster.patch(SESAME, name, "default", {"spec": spec | ({"networkPublishing": {"envoy": envoy}} if envoy else {})})


def refusal(cluster, name):
    eventually(lambda: available(cluster, name).get("reason") == "NotAdmitted")
    return available(cluster, name)["message"]


def warned(cluster, name, text):
    events = [each for each in cluster.list(k8s.EVENT, "default") if each["involvedObject"]["name"] == name]
    return any(each["type"] == "Warning" and text in each["message"] for each in events)


def uid(obj):
    return dig(obj, "metadata", "uid")


def uids(children):
    return {place: uid(each) for place, each in children.items()}


def node_ports(cluster, target):
    found = dig(cluster.get(k8s.SERVICE, "envoy", target), "spec", "ports") or ()
    return [(each["name"], each.get("nodePort")) for each in found]


def test_scenario(lab, name):
    seen = walk(lab, scenario, (f"{name}-a", f"{name}-b"))
    assert {place for place, obj in seen["delete"].items() if obj} == {"Namespace", "bystander"}


def test_a_replicas_edit_is_one_request_even_beside_foreign_objects(cluster, name):
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "sesame", "namespace": name}})
    placement = {"envoy": {"nodeSelector": {}, "tolerations": [{"key": "", "operator": "Exists"}]}}
    cluster.apply(sesame(name, nodePlacement=placement))
    eventually(lambda: available(cluster, name).get("reason") == "SesameUnknown")
    audit = cluster.audit()
    edit(cluster, name, replicas=0)
    eventually(lambda: cluster.get(k8s.DEPLOYMENT, "sesame", name)["spec"]["replicas"] == 0)

    def requests():
        return [(each.verb, each.resource) for each in audit.requests() if name in each.uri]

    consistently(lambda: requests() == [("patch", "deployments")], 0.5)
    assert "data" not in cluster.get(k8s.CONFIG_MAP, "sesame", name)


def test_takeover_from_another_manager_restarts_nothing_and_later_edits_work(cluster, name):
    obj = sesame(name, gatewayControllerName="example.com/old")
    originals = manifests(obj)
    for place, change in {
        f"Job/{JOB}": {"spec": {"ttlSecondsAfterFinished": 0}},
        "ConfigMap/sesame": {"data": {"stale": "key"}},
    }.items():
        originals[place] = patched(originals[place], change)
    for manifest in originals.values():
        cluster.create(plain(manifest))
    before = stored(cluster, name)
    cluster.apply(obj)
    after = installed(cluster, name)
    assert uids(after) == uids(before)
    assert {place for place in before if before[place] != after[place]} == {f"Job/{JOB}", "ConfigMap/sesame"}
    assert list(after["ConfigMap/sesame"]["data"]) == ["sesame.yaml"]

    http, https = node_ports(cluster, name)
    nlb = {"providerParameters": {"aws": {"type": "NLB"}}}
    edit(cluster, name, {"containerPorts": ports(https=9443, http=9080), "loadBalancer": nlb})
    eventually(lambda: node_ports(cluster, name) == [https, http])
    service = cluster.get(k8s.SERVICE, "envoy", name)
    assert [each["targetPort"] for each in service["spec"]["ports"]] == [9443, 9080]
    assert list(annotations_of(service).values()) == ["nlb"]
    assert service["spec"]["clusterIP"] == before["Service/envoy"]["spec"]["clusterIP"]
    assert uids(stored(cluster, name)) == uids(before)


def test_drift_is_corrected_and_what_others_added_stays(cluster, name):
    before = install(cluster, name)
    theirs = {"labels": {"team": "edge"}, "annotations": {"note": "kept"}}
    pods = {"metadata": {"annotations": {"restarted": "now"}}, "spec": {"hostNetwork": True}}
    cluster.patch(k8s.DAEMON_SET, "envoy", name, {"metadata": theirs, "spec": {"template": pods, "minReadySeconds": 9}})
    cluster.patch(k8s.SERVICE, "sesame", name, {"spec": {"type": "LoadBalancer", "sessionAffinity": "ClientIP"}})

    def corrected():
        daemon_set = cluster.get(k8s.DAEMON_SET, "envoy", name)
        restarted = {"template": {"metadata": pods["metadata"]}}
        assert daemon_set["spec"] == patched(before["DaemonSet/envoy"]["spec"], restarted)
        assert (labels_of(daemon_set)["team"], annotations_of(daemon_set)["note"]) == ("edge", "kept")
        return cluster.get(k8s.SERVICE, "sesame", name)["spec"] == before["Service/sesame"]["spec"]

    eventually(corrected)
    allow_list = {"loadBalancerSourceRanges": ["192.0.2.0/24"], "externalIPs": ["192.0.2.1"]}
    cluster.patch(k8s.SERVICE, "envoy", name, {"spec": allow_list})
    edit(cluster, name, {"containerPorts": ports(http=1, https=2)})
    eventually(lambda: cluster.get(k8s.SERVICE, "envoy", name)["spec"]["ports"][0]["targetPort"] == 1)
    assert cluster.get(k8s.SERVICE, "envoy", name)["spec"].items() >= allow_list.items()
    edit(cluster, name, {"type": "ClusterIPService"})
    eventually(lambda: warned(cluster, name, "192.0.2.0/24"))
    assert node_ports(cluster, name) == [("http", None), ("https", None)]
    assert uids(stored(cluster, name)) == uids(before)


def test_children_with_the_wrong_immutable_fields_are_replaced(cluster, name):
    right, app = manifests(sesame(name)), {"app": "other"}
    cluster.create(right[f"Namespace/{name}"])
    wrong = {
        "RoleBinding/sesame": {"roleRef": {"name": "other"}},
        "Deployment/sesame": {"spec": {"selector": {"matchLabels": app}, "template": {"metadata": {"labels": app}}}},
        f"Job/{JOB}": {"spec": {"template": {"spec": {"restartPolicy": "OnFailure"}}}},
    }
    old = {place: uid(cluster.create(patched(right[place], change))) for place, change in wrong.items()}
    children = install(cluster, name)
    assert not old.items() & uids(children).items()
    assert children["RoleBinding/sesame"]["roleRef"]["name"] == "sesame-certgen"


@pytest.mark.parametrize("reason", ["Invalid", "Forbidden"])
def test_a_child_whose_replacement_would_be_refused_stays(cluster, name, reason):
    right, app = manifests(sesame(name)), {"app": "other"}
    cluster.create(right[f"Namespace/{name}"])
    other = {"spec": {"selector": {"matchLabels": app}, "template": {"metadata": {"labels": app}}}}
    old = cluster.create(patched(right["Deployment/sesame"], other))
    with denying(cluster, k8s.DEPLOYMENT, name, right["Deployment/sesame"], reason):
        cluster.apply(sesame(name))
        eventually(lambda: warned(cluster, name, DENIAL))
        assert uid(cluster.get(old)) == uid(old)
    eventually(lambda: uid(cluster.get(old)) not in (None, uid(old)))


def test_a_move_that_is_refused_keeps_the_old_installation(cluster, name):
    before, new = install(cluster, name), f"{name}-new"
    right = manifests(sesame(name, new))
    cluster.create(right[f"Namespace/{new}"])
    with denying(cluster, k8s.DAEMON_SET, new, right["DaemonSet/envoy"], "Forbidden"):
        edit(cluster, name, namespace={"name": new})
        eventually(lambda: warned(cluster, name, DENIAL))
        assert uids(stored(cluster, name)) == uids(before)
    installed(cluster, name, new)
    eventually(lambda: not stored(cluster, name))


def test_a_held_node_port_is_retried_and_holds_up_neither_other_children_nor_a_failed_job(cluster, name):
    squatter = cluster.create(
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": name},
            "spec": {"type": "NodePort", "ports": [{"port": 1}]},
        }
    )
    port = squatter["spec"]["ports"][0]["nodePort"]
    cluster.apply(sesame(name, envoy={"type": "NodePortService", "nodePorts": ports(http=port, https=0)}))
    eventually(lambda: warned(cluster, name, "already allocated"))
    eventually(lambda: len(stored(cluster, name)) == 12 and available(cluster, name))

    due = int(time.time()) + 2
    since = datetime.fromtimestamp(due - 60, UTC).isoformat()
    conditions = [{"type": each, "status": "True", "lastTransitionTime": since} for each in ("FailureTarget", "Failed")]
    failed = cluster.patch_status(k8s.JOB, JOB, name, {"startTime": since, "conditions": conditions})
    eventually(lambda: uid(cluster.get(k8s.JOB, JOB, name)) not in (None, uid(failed)))
    created = cluster.get(k8s.JOB, JOB, name)["metadata"]["creationTimestamp"]
    assert datetime.fromisoformat(created).timestamp() >= due

    cluster.delete(squatter)
    eventually(lambda: ("http", port) in node_ports(cluster, name))


def test_a_moved_sesame_takes_its_node_port_along_and_the_next_in_line_moves_in(cluster, name):
    install(cluster, name, envoy={"type": "NodePortService"})
    http, _ = node_ports(cluster, name)
    cluster.apply(sesame(f"{name}-next", name))
    assert refusal(cluster, f"{name}-next") == f"The namespace {name} is held by the Sesame default/{name}."
    edit(cluster, name, namespace={"name": "Not Valid"})
    assert "not a namespace name" in refusal(cluster, name)
    assert available(cluster, f"{name}-next")["reason"] == "NotAdmitted"
    edit(cluster, name, {"nodePorts": ports(http=http[1], https=0)}, namespace={"name": f"{name}-new"})
    installed(cluster, name, f"{name}-new")
    eventually(lambda: http in node_ports(cluster, f"{name}-new"))
    installed(cluster, f"{name}-next", name)


def test_of_two_sesames_with_children_the_younger_gives_way(cluster, name):
    older, younger = f"{name}-a", f"{name}-b"
    cluster.apply(sesame(older, name, envoy={"containerPorts": ports(http=1, https=1)}))
    cluster.apply(sesame(younger, name))
    installed(cluster, younger, name)
    edit(cluster, older, {"containerPorts": ports(http=1, https=2)})
    eventually(lambda: younger in available(cluster, older).get("message", ""))
    cluster.patch(k8s.CONFIG_MAP, "sesame", name, {"metadata": {"labels": owned_by(older)}})
    installed(cluster, older, name)
    assert older in refusal(cluster, younger)


def test_a_terminating_child_holds_up_nothing(cluster, name):
    before = install(cluster, name)
    cluster.patch(k8s.SERVICE_ACCOUNT, "envoy", name, {"metadata": {"finalizers": ["example.com/hold"]}})
    cluster.delete(k8s.SERVICE_ACCOUNT, "envoy", name)
    edit(cluster, name, replicas=5)
    eventually(lambda: cluster.get(k8s.DEPLOYMENT, "sesame", name)["spec"]["replicas"] == 5)
    cluster.patch(k8s.SERVICE_ACCOUNT, "envoy", name, {"metadata": {"finalizers": None}})
    assert uid(installed(cluster, name)["ServiceAccount/envoy"]) != uid(before["ServiceAccount/envoy"])


def test_deletion_spares_a_namespace_that_another_names_and_other_finalizers(cluster, name):
    install(cluster, name, remove=True)
    cluster.apply(sesame(f"{name}-invalid", name, envoy={"containerPorts": ports(http=1, https=1)}))
    legacy = cluster.create(patched(manifests(sesame(name))["Role/sesame-certgen"], {"metadata": {"name": "sesame"}}))
    held = ["example.com/hold", *finalizers_of(cluster.get(SESAME, name, "default"))]
    cluster.patch(SESAME, name, "default", {"metadata": {"finalizers": held}})
    cluster.delete(SESAME, name, "default")
    eventually(lambda: finalizers_of(cluster.get(SESAME, name, "default")) == ["example.com/hold"])
    assert not stored(cluster, name)
    assert not cluster.get(legacy)
    assert not terminating(cluster.get(k8s.NAMESPACE, name))
    cluster.patch(SESAME, name, "default", {"metadata": {"finalizers": None}})


def test_namespaces_that_are_deleted_with_everything_in_them_finish(cluster, name):
    home = cluster.namespace("sesame")
    cluster.apply(sesame("inside", home, home))
    install(cluster, name)
    installed(cluster, "inside", home, home)
    first = uid(cluster.get(k8s.NAMESPACE, name))
    for each in (home, name):
        cluster.delete(k8s.NAMESPACE, each)
    eventually(lambda: not cluster.get(k8s.NAMESPACE, home), 60)
    assert not stored(cluster, home)
    eventually(lambda: uid(cluster.get(k8s.NAMESPACE, name)) not in (None, first), 60)
    installed(cluster, name)


def test_a_sesame_that_does_not_fit_the_model_says_so_stops_no_other_and_can_be_deleted(cluster, name):
    def set_minimum_replicas(value):
        path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/replicas/minimum"
        change = [{"op": "replace", "path": path, "value": value}]
        crd = cluster.path(k8s.CRD, SESAME.resource)
        cluster.request("PATCH", crd, change, content_type="application/json-patch+json")

    def break_it():
        try:
            edit(cluster, name, replicas=-1)
        except ApiError:  # the server has yet to load the looser schema
            return False
        return True

    before = install(cluster, name, remove=True)
    set_minimum_replicas(-1)
    try:
        eventually(break_it)
        assert "replicas" in refusal(cluster, name)
        install(cluster, f"{name}-other")
        assert stored(cluster, name) == before
        cluster.delete(SESAME, name, "default")
        eventually(lambda: not cluster.get(SESAME, name, "default"))
        assert not stored(cluster, name)
        namespace = cluster.get(k8s.NAMESPACE, name)
        assert namespace is None or terminating(namespace)
    finally:
        set_minimum_replicas(0)


def test_a_restart_with_another_image_reaches_running_workflows(cluster, operator, name):
    def images():
        children = stored(cluster, name)
        pods = [dig(each, "spec", "template", "spec") or {} for each in children.values()]
        return [each["image"] for pod in pods for each in pod.get("initContainers", []) + pod.get("containers", [])]

    install(cluster, name)
    operator.stop()
    operator.env["PERDURE_SESAME_IMAGE"] = "example.com/sesame:v2"
    try:
        operator.start()
        eventually(lambda: images().count("example.com/sesame:v2") == 4)
    finally:
        operator.stop()
        del operator.env["PERDURE_SESAME_IMAGE"]
        operator.start()
