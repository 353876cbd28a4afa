"""Children are made, repaired, awaited and pruned."""

import base64
import json

import pytest

from perdure import annotations_of, dig, finalizers_of, labels_of
from perdure.apis.builtin import CLUSTER_ROLE, CONFIG_MAP, DEPLOYMENT, EVENT, JOB, SECRET, SERVICE
from perdure.testing import eventually
from tests.sdk.gadgets import Gadget
from tests.sdk.manifests import config_map, container_of, deployment, service
from tests.sdk.things import Thing

pytestmark = pytest.mark.usefixtures("operator")


def test_children_are_made_repaired_and_pruned(kit, cluster):
    it = Thing(kit, Gadget).set(first=[config_map("a", key="1"), config_map("b")], last=[config_map("c")])
    uid = it.ready()["metadata"]["uid"]
    assert [each["uid"] for each in it.child(CONFIG_MAP, "a")["metadata"]["ownerReferences"]] == [uid]

    def whole():
        child = it.child(CONFIG_MAP, "a")
        marks = "perdure.io/owner" in labels_of(child), "perdure.io/child" in annotations_of(child)
        return all(marks) and child["data"]["key"] == "1" and child["metadata"].get("ownerReferences")

    for damage in (
        {"data": {"key": "2"}},
        *({"metadata": {each: None}} for each in ("labels", "annotations", "ownerReferences")),
    ):
        cluster.patch(CONFIG_MAP, "a", it.namespace, damage)
        eventually(whole)
    cluster.delete(CONFIG_MAP, "a", it.namespace)
    eventually(whole)

    others = it.child(CONFIG_MAP, "c")
    it.set(first=[config_map("a", key="1")], last=[config_map("c")]).ready()
    assert it.child(CONFIG_MAP, "b") is None
    assert it.child(CONFIG_MAP, "c") == others
    it.delete()
    eventually(lambda: not cluster.list(CONFIG_MAP, it.namespace))


def test_fields_that_are_no_longer_wanted_go_and_other_peoples_stay(kit, cluster):
    labelled = config_map(old="1", kept="2") | {"metadata": {"labels": {"old": "1"}}}
    secret = {"kind": "Secret", "stringData": {"old": "an old value", "kept": "a kept value"}}
    it = Thing(kit, Gadget).set(first=[labelled, secret, deployment(workingDir="/srv"), service(80)])
    it.ready()
    cluster.patch(CONFIG_MAP, "it", it.namespace, {"data": {"theirs": "3"}, "metadata": {"labels": {"theirs": "3"}}})
    cluster.patch(DEPLOYMENT, "it", it.namespace, {"spec": {"replicas": 5}})
    node_port = it.child(SERVICE)["spec"]["ports"][0]["nodePort"]

    secret = {"kind": "Secret", "stringData": {"kept": "a kept value"}}
    it.set(first=[config_map(kept="2"), secret, deployment(), service(81)]).ready()
    assert it.child(CONFIG_MAP)["data"] == {"kept": "2", "theirs": "3"}
    assert set(labels_of(it.child(CONFIG_MAP))) == {"theirs", "perdure.io/owner"}
    assert it.child(SECRET)["data"] == {"kept": (encoded := base64.b64encode(b"a kept value").decode())}
    assert not any(value in json.dumps(it.child(SECRET)["metadata"]) for value in (encoded, "a kept value"))
    assert "workingDir" not in container_of(it)
    assert it.child(DEPLOYMENT)["spec"]["replicas"] == 5
    (port,) = it.child(SERVICE)["spec"]["ports"]
    assert (port["port"], port["targetPort"], port["nodePort"]) == (81, 81, node_port)

    pod = {"containers": [{"name": "main", "image": "app:2"}, {"name": "extra", "image": "app:2"}]}
    path, merge = cluster.path(DEPLOYMENT, "it", it.namespace), "application/merge-patch+json"
    edit = {"spec": {"template": {"spec": pod}}}
    cluster.request("PATCH", path, edit, query={"fieldManager": "kubectl-edit"}, content_type=merge)
    eventually(lambda: container_of(it)["image"] == "app:1")
    assert len(it.child(DEPLOYMENT)["spec"]["template"]["spec"]["containers"]) == 1


def test_foreign_objects_and_copies_are_left_alone(kit, cluster):
    it = Thing(kit, Gadget)
    foreign = cluster.create({"apiVersion": "v1", **config_map("taken", it.namespace, theirs="1")})
    it.set(first=[config_map("taken", ours="1"), config_map("free")])
    assert (
        it.says("Reconciling", f"ConfigMap {it.namespace}/taken exists and does not belong")["reason"]
        == "ChildConflict"
    )
    eventually(lambda: "ChildConflict" in [each["reason"] for each in cluster.list(EVENT, it.namespace)])
    marks = {field: it.child(CONFIG_MAP, "free")["metadata"][field] for field in ("labels", "annotations")}
    copy = cluster.create({**foreign, "metadata": {**marks, "name": "copy", "namespace": it.namespace}})

    rival = Thing(kit, Gadget, "rival", it.namespace).set(first=[config_map("free", stolen="yes")])
    rival.says("Reconciling", "free exists and does not belong")
    rival.delete()
    it.set().ready()
    it.delete()
    assert {each["metadata"]["name"]: each for each in cluster.list(CONFIG_MAP, it.namespace)} == {
        "taken": foreign,
        "copy": copy,
    }


def test_an_earlier_operators_child_is_taken_over(kit, cluster):
    it = Thing(kit, Gadget).set()
    owner = {"apiVersion": it.kind.api_version, "kind": "Gadget", "name": "it", "uid": it.get()["metadata"]["uid"]}
    metadata = {"name": "it", "namespace": it.namespace, "ownerReferences": [{**owner, "controller": True}]}
    cluster.create({"apiVersion": "v1", **config_map(old="1"), "metadata": metadata})
    it.set(first=[config_map(new="2")]).ready()
    assert it.child(CONFIG_MAP)["data"] == {"old": "1", "new": "2"}


def test_long_names_that_begin_alike_keep_their_children_apart(kit):
    one = Thing(kit, Gadget, "x" * 200 + "-1").set(first=[config_map("one", key="1")])
    two = Thing(kit, Gadget, "x" * 200 + "-2", one.namespace).set(first=[config_map("two")])
    one.ready()
    two.ready()
    two.set().ready()
    assert one.child(CONFIG_MAP, "one") and not two.child(CONFIG_MAP, "two")
    kit.cluster.delete(CONFIG_MAP, "one", one.namespace)
    eventually(lambda: one.child(CONFIG_MAP, "one"))


def test_a_child_moves_between_steps(kit):
    it = Thing(kit, Gadget).set(last=[config_map(step="last")])
    it.ready()
    for step in ("first", "last"):
        it.set(**{step: [config_map(step=step)]})
        eventually(lambda step=step: dig(it.child(CONFIG_MAP), "data", "step") == step)


def test_a_step_waits_until_its_children_are_ready(kit, cluster):
    it = Thing(kit, Gadget).set(awaited=[deployment()], last=[config_map()])
    it.says("Reconciling", f"awaited: Deployment {it.namespace}/it is not ready")
    counts = {"replicas": 1, "updatedReplicas": 1, "observedGeneration": 1}
    cluster.patch_status(DEPLOYMENT, "it", it.namespace, counts)
    it.says("Reconciling", "availableReplicas is 0, not 1")
    assert it.child(CONFIG_MAP) is None

    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "app:1"}]}
    it.set(awaited=[deployment(), {"kind": "Job", "spec": {"template": {"spec": pod}}}], last=[config_map()]).ready()
    assert it.child(CONFIG_MAP) and it.child(JOB)


def test_children_beyond_an_owner_reference_are_deleted_before_their_owner_goes(kit, cluster):
    it, elsewhere = Thing(kit, Gadget), cluster.namespace()
    role = {"kind": "ClusterRole", "metadata": {"name": it.namespace}, "rules": []}
    assert finalizers_of(it.set(last=[role, config_map(namespace=elsewhere)]).ready()) == ["perdure.io/gadget"]
    assert "ownerReferences" not in cluster.get(CLUSTER_ROLE, it.namespace)["metadata"]
    cluster.patch(CONFIG_MAP, "it", elsewhere, {"metadata": {"finalizers": ["example.com/hold"]}})

    cluster.delete(it.manifest)
    it.says("Reconciling", "is held by example.com/hold")
    assert cluster.get(CLUSTER_ROLE, it.namespace) is None
    cluster.patch(CONFIG_MAP, "it", elsewhere, {"metadata": {"finalizers": None}})
    eventually(lambda: it.get() is None)


def test_orphaned_children_stay_and_a_namesake_takes_them_back(kit, cluster):
    spec = {"first": [config_map()], "last": [config_map("held")]}
    it = Thing(kit, Gadget).set(**spec)
    it.ready()
    uid, held = (it.child(CONFIG_MAP, name)["metadata"]["uid"] for name in ("it", "held"))
    cluster.request("DELETE", cluster.path(it.kind, "it", it.namespace), {"propagationPolicy": "Orphan"})
    eventually(lambda: it.get() is None)
    owner = it.set(**spec).ready()["metadata"]["uid"]
    meta = it.child(CONFIG_MAP)["metadata"]
    assert (meta["uid"], meta["ownerReferences"][0]["uid"]) == (uid, owner)
    assert it.child(CONFIG_MAP, "held")["metadata"]["uid"] == held
    it.delete()
    assert it.child(CONFIG_MAP, "held") is None


def test_a_bad_manifest_is_named_and_costs_no_child(kit):
    it = Thing(kit, Gadget).set(first=[config_map("good")])
    it.ready()
    for manifests, message in (
        ([{"kind": "Ingress"}], "a manifest is a Ingress, and must be one of: v1 ConfigMap"),
        ([{}], "has no `kind`"),
        ([config_map(), config_map()], "twice"),
        ([config_map(namespace="default")], "declare finalize=True"),
        ([{"kind": "Pod", "metadata": {"generateName": "a"}}], "metadata.generateName"),
        ([config_map("Not_A_Name")], "Not_A_Name"),
    ):
        it.set(first=manifests).says("Stalled", message)
        assert it.child(CONFIG_MAP, "good")
