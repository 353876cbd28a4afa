"""Children, effects and long steps, against the lab. They share one operator."""

import base64
import json

import pytest

from perdure import annotations_of, dig, finalizers_of, labels_of
from perdure.apis.builtin import CLUSTER_ROLE, CONFIG_MAP, DEPLOYMENT, EVENT, JOB, POD, SECRET, SERVICE
from perdure.testing import consistently, eventually
from tests.library.gadgets import PARTS, Build, Gadget, Order, Trip
from tests.library.things import Thing

pytestmark = pytest.mark.usefixtures("operator")

HALF = PARTS // 2
EVERY_PART = [("part", part) for part in range(PARTS)]


def config_map(name="it", namespace=None, **data):
    return {
        "kind": "ConfigMap",
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        "data": data,
    }


def deployment(name="it", **container):
    pod = {"containers": [{"name": "main", "image": "app:1", **container}]}
    template = {"metadata": {"labels": {"app": "it"}}, "spec": pod}
    spec = {"selector": {"matchLabels": {"app": "it"}}, "template": template}
    return {"kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def service(port):
    return {"kind": "Service", "spec": {"type": "NodePort", "ports": [{"name": "web", "port": port}]}}


def container_of(thing):
    return thing.child(DEPLOYMENT)["spec"]["template"]["spec"]["containers"][0]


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
    cluster.patch(DEPLOYMENT, "it", it.namespace, {"spec": {"template": {"spec": pod}}})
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
    it = Thing(kit, Gadget).set(last=[config_map()])
    it.ready()
    uid = it.child(CONFIG_MAP)["metadata"]["uid"]
    cluster.request("DELETE", cluster.path(it.kind, "it", it.namespace), {"propagationPolicy": "Orphan"})
    eventually(lambda: it.get() is None)
    owner = it.set(last=[config_map()]).ready()["metadata"]["uid"]
    meta = it.child(CONFIG_MAP)["metadata"]
    assert (meta["uid"], meta["ownerReferences"][0]["uid"]) == (uid, owner)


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


def test_an_effect_is_redone_for_new_inputs_and_undone_for_a_new_record(kit):
    it = Thing(kit, Order).set()
    assert it.ready()["status"]["receipt"] == "1 x book"
    for spec in ({"remark": "no input of place"}, {"size": 2}, {"size": 2, "item": "pen"}, {}):
        it.set(**spec).ready()
    it.delete()
    calls = [each for each in it.outside.journal() if each[0] in ("place", "cancel")]
    assert [each[:-1] for each in calls] == [
        ("place", "book", 1),
        ("place", "book", 2),
        ("cancel", "book"),
        ("place", "pen", 2),
        ("cancel", "pen"),
        ("place", "book", 1),
        ("cancel", "book"),
    ]
    assert len({each[-1] for each in calls}) == len(calls)
    assert len(it.outside.journal("announce")) == 5  # its inputs are the whole spec
    assert [each[0] for each in it.outside.journal()[-2:]] == ["retract", "cancel"]


def test_a_failing_effect_is_on_record_keeps_its_key_and_is_undone(kit):
    it = Thing(kit, Order)
    it.outside.put("fail-place")
    it.set().says("Reconciling", "place: OSError: the shop is closed")
    eventually(lambda: len(it.outside.journal("place")) > 1)
    entry = it.entry("order.place")
    assert (entry["record"], entry["state"]) == ("book", "begun")
    assert set(it.outside.journal("place")) == {("place", "book", 1, entry["key"])}
    it.delete()
    assert it.outside.journal()[-1][:2] == ("cancel", "book")
    assert not it.outside.journal("retract")


def test_a_record_that_is_wanted_again_after_half_an_undo_is_redone(kit):
    it = Thing(kit, Order).set()
    it.ready()
    it.outside.put("fail-cancel")
    it.set(item="pen").says("Reconciling", "the reply was lost")
    it.set().says("Reconciling", "the reply was lost")
    it.outside.take("fail-cancel")
    it.ready()
    assert [each[1] for each in it.outside.journal("place")] == ["book", "book"]


def test_a_copy_does_not_undo_the_original_and_a_broken_record_is_not_dropped(kit):
    it = Thing(kit, Order).set()
    annotations = annotations_of(it.ready())
    copy = Thing(kit, Order, "copy", it.namespace)
    copy.manifest["metadata"]["annotations"] = annotations
    copy.set(item="pen").ready()
    assert [each[0] for each in copy.outside.journal()] == ["place", "announce"]

    it.annotate({"perdure.io/order.place": "{"})
    kit.cluster.delete(it.manifest)
    it.says("Stalled", "the annotation perdure.io/order.place cannot be read")
    it.annotate({"perdure.io/order.place": annotations["perdure.io/order.place"]})
    eventually(lambda: it.get() is None)
    assert len(it.outside.journal("cancel")) == 1


def half_way(kit, model):
    it = Thing(kit, model)
    it.outside.put("hold")
    it.set().says("Reconciling", "in progress")
    eventually(lambda: len(it.outside.journal("part")) == HALF)
    return it


def test_after_a_kill_long_steps_resume_and_what_was_settled_is_left_alone(kit, cluster, operator):
    """In one test, since the wait for the dead worker's heartbeat is the dear part."""
    defaulted = deployment(
        ports=[{"containerPort": 80}], resources={"limits": {"cpu": 0.5}}, env=[{"name": "A", "value": ""}]
    )
    pod = {
        "kind": "Pod",
        "spec": {
            "containers": [{"name": "main", "image": "app:1"}],
            "tolerations": [{"key": "a", "operator": "Exists"}],
        },
    }
    gadget = Thing(kit, Gadget).set(first=[defaulted, service(80), pod])
    order = Thing(kit, Order, namespace=gadget.namespace).set()
    gadget.ready()
    order.ready()
    assert container_of(gadget)["resources"]["limits"]["cpu"] == "500m"
    assert len(gadget.child(POD)["spec"]["tolerations"]) > 1
    build, trip, doomed = half_way(kit, Build), half_way(kit, Trip), half_way(kit, Build)
    eventually(lambda: [list(each.values()) for each in build.heartbeats()] == [[HALF]])
    eventually(lambda: trip.heartbeats() == [HALF])
    # A start goes by Temporal's list of workflows, which lags.
    eventually(lambda: gadget.listed_phases() == order.listed_phases() == ["Ready"])

    operator.kill()
    audit, calls = cluster.audit(), order.outside.journal()
    cluster.delete(doomed.manifest)
    build.outside.take("hold")
    trip.outside.take("hold")
    operator.start()

    build.ready()
    trip.ready()
    assert build.outside.journal("begin") == [("begin", 0, 1), ("begin", HALF, 1)]
    assert build.outside.journal("part") == trip.outside.journal("part") == EVERY_PART
    assert trip.outside.journal("count") == [("count", part) for part in range(PARTS)]
    eventually(lambda: doomed.get() is None)
    assert [each[0] for each in doomed.outside.journal()] == ["begin", "part", "part", "demolish"]

    assert audit.requests(gadget.namespace) == []
    assert order.outside.journal() == calls
    for thing in (gadget, order):
        assert b"the operator's start" not in thing.history(), thing.passes()


def test_a_deletion_cancels_a_long_step_before_its_undo(kit):
    build, trip = half_way(kit, Build), half_way(kit, Trip)
    build.delete()
    trip.delete()
    assert build.outside.journal()[-2:] == [("end", HALF), ("demolish", "book")]
    eventually(lambda: trip.outside.journal("end"))
    assert trip.outside.journal("part") == EVERY_PART[:HALF]


def test_a_suspension_pauses_a_long_step(kit):
    it = half_way(kit, Build)
    it.annotate({"perdure.io/suspend": "true"})
    eventually(lambda: it.outside.journal("end"))
    it.outside.take("hold")
    consistently(lambda: len(it.outside.journal("begin")) == 1, 0.5)
    it.annotate({"perdure.io/suspend": None})
    it.ready()
    assert it.outside.journal("part") == EVERY_PART


def test_an_edit_neither_cancels_nor_repeats_a_long_step(kit):
    build, trip = half_way(kit, Build), half_way(kit, Trip)
    build.set(remark="no input")
    trip.annotate({"example.com/touched": "yes"})
    consistently(lambda: not build.outside.journal("end") and not trip.outside.journal("end"))
    build.outside.take("hold")
    trip.outside.take("hold")
    build.ready()
    trip.ready()
    assert len(build.outside.journal("begin")) == 1
    assert build.outside.journal("part") == trip.outside.journal("part") == EVERY_PART


def test_a_failed_long_step_resumes_unless_its_inputs_have_changed(kit):
    it = Thing(kit, Build)
    it.outside.put("fail")
    it.set().says("Reconciling", "out of bricks")
    eventually(lambda: ("begin", HALF, 1) in it.outside.journal())
    it.says("Reconciling", "out of bricks")
    it.set(size=2)
    eventually(lambda: ("begin", 0, 2) in it.outside.journal())
    it.outside.take("fail")
    it.ready()
    assert it.outside.journal("part") == EVERY_PART[:HALF] + EVERY_PART
    kit.replay()
