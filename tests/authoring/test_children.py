"""Children stay up behind a step that is not done, stay ours, and go only when their turn has come."""

import base64
import itertools
import json

import pytest

from perdure import Once, Refused, Stage, Waiting, annotations_of, children, finalizers_of, step, terminating
from perdure.apis.builtin import CLUSTER_ROLE, CONFIG_MAP, CONTROLLER_REVISION, DEPLOYMENT, JOB, SECRET, SERVICE_ACCOUNT
from perdure.engine.plan import needs_repair
from perdure.engine.rehearsal import Rehearsal
from perdure.objects.fields import owners_of
from perdure.testing import eventually
from tests.sdk.keeper import container, workload
from tests.support import manifest


@step
async def gate(ctx):
    if ctx.obj.spec.gate != "open":
        raise {"wait": Waiting, "refuse": Refused, "fail": OSError}[ctx.obj.spec.gate]("the gate is shut")


@children(CONFIG_MAP)
def pages(kiosk):
    if kiosk.spec.version == 13:
        raise Waiting("there is no page for this version")
    yield {"metadata": {"name": "steady"}, "data": {"text": "same"}}
    yield {"metadata": {"name": "versioned"}, "data": {"version": str(kiosk.spec.version)}}
    yield {"metadata": {"name": f"only-{kiosk.spec.version}"}}


def listed(*kinds, **options):
    return children(*kinds, name="keep", **options)(lambda kiosk: kiosk.spec.manifests)


def held(it):
    return {each["metadata"]["name"]: each.get("data") for each in it.cluster.list(CONFIG_MAP, it.namespace)}


FIRST = {"steady": {"text": "same"}, "versioned": {"version": "1"}, "only-1": None}


@pytest.mark.parametrize(("version", "shut"), [(2, "wait"), (2, "refuse"), (2, "fail"), (13, "wait"), (13, "open")])
def test_only_the_change_is_held_back(passes, cluster, version, shut):
    it = passes(gate, pages)
    it.run()
    it.run(version=version, gate=shut)
    it.drop(CONFIG_MAP, "steady", "only-1")
    cluster.patch(CONFIG_MAP, "versioned", it.namespace, {"data": {"version": "meddled"}})
    assert it.outlook().work
    assert "kept up" not in it.run()["message"] and held(it) == FIRST
    assert shut == "fail" or it.outlook().work is None
    it.run(version=2, gate="open")
    assert held(it) == {"steady": {"text": "same"}, "versioned": {"version": "2"}, "only-2": None}


def test_after_a_restart_an_unchanged_child_is_repaired_and_the_others_are_named(passes):
    it = passes(gate, pages)
    it.run()
    it.drop(CONFIG_MAP, "steady", "versioned")
    it.restart()
    message = it.run(version=2, gate="refuse")["message"]
    assert held(it) == {"steady": {"text": "same"}, "only-1": None}
    assert f"{it.namespace}/only-1, ConfigMap {it.namespace}/versioned are not being kept up" in message


def test_a_restart_sees_a_repair_behind_a_step_that_backs_off(passes):
    def needed():
        it.outlook()
        return it._loop.run(needs_repair(Rehearsal(it.binding, it.key, {}), "gate"))

    it = passes(gate, pages)
    it.run()
    it.run(gate="fail")
    assert not needed()
    it.drop(CONFIG_MAP, "steady")
    assert needed()


def test_a_child_that_was_never_made_waits_its_turn_also_for_a_copy_of_the_owner(passes):
    original, it = passes(gate, pages), passes(gate, pages)
    original.run()
    it.annotate(annotations_of(original.get()))
    it.run(gate="wait")
    assert held(it) == {}


def test_children_that_no_record_knows_are_kept_up_if_they_are_as_wanted(passes):
    it = passes(gate, pages)
    it.run()
    it.annotate({"perdure.io/kiosk.children.applied": None})
    it.restart()
    it.run(gate="wait")
    it.drop(CONFIG_MAP, "steady")
    it.run()
    assert held(it) == FIRST


def test_an_earlier_specs_job_is_not_run_again(passes):
    pod = {"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container()]}}}}
    it = passes(gate, listed(JOB))
    it.run(manifests=[{"metadata": {"name": "old"}, **pod}])
    it.drop(JOB, "old")
    it.run(manifests=[{"metadata": {"name": "new"}, **pod}], gate="wait")
    assert it.cluster.list(JOB, it.namespace) == []


def test_the_record_says_nothing_of_a_secrets_values_and_a_changed_one_is_held_back(passes):
    vault = {1: "4711", 2: "0815"}
    it = passes(gate, children(SECRET, name="keep")(lambda kiosk: {"stringData": {"pin": vault[kiosk.spec.version]}}))
    it.run()
    record = json.loads(annotations_of(it.get())["perdure.io/kiosk.children.applied"])
    assert record["steps"]["keep"]["secrets//it"][1] == "v" + it.get(SECRET)["metadata"]["resourceVersion"]
    it.drop(SECRET, "it")
    it.run(version=2, gate="wait")
    assert it.data(SECRET) == {"pin": base64.b64encode(b"4711").decode()}


def test_a_secret_that_hides_only_what_is_made_once_is_repaired_after_a_restart(passes):
    @children(SECRET)
    def login(kiosk):
        return {"stringData": {"user": "app", "host": f"{kiosk.metadata.name}-db", "password": Once(lambda: "made")}}

    it = passes(gate, login)
    it.run()
    it.drop(SECRET, "it")
    it.restart()
    it.run(gate="wait")
    assert set(it.data(SECRET)) == {"user", "host", "password"}


def test_a_child_whose_change_the_server_refuses_is_kept_as_it_was(passes):
    it = passes(gate, listed(CONFIG_MAP))
    it.run(manifests=[{"data": {"a": "1"}}])
    it.drop(CONFIG_MAP, "it")
    assert it.run(manifests=[{"data": {"not a key": "2"}}])["status"] == "False" and it.data(CONFIG_MAP) == {"a": "1"}


def test_a_manifest_that_changes_with_the_record_settles(passes):
    @children(CONFIG_MAP)
    async def mirror(ctx):
        return {"metadata": {"annotations": annotations_of(ctx.raw)}, "data": {"all": str(annotations_of(ctx.raw))}}

    it = passes(gate, mirror)
    for _ in range(3):
        it.run()
    assert it.outlook().work is None
    assert list(annotations_of(it.get(CONFIG_MAP))) == ["perdure.io/child"]


def test_an_edit_costs_no_record_where_nothing_can_be_held_back(passes):
    it = passes(Stage(gate, go_on=True), listed(CONFIG_MAP))
    it.run(manifests=[{"data": {"a": "1"}}])
    before = annotations_of(it.get())
    it.run(manifests=[{"data": {"a": "2"}}])
    assert annotations_of(it.get()) == before


def test_a_value_is_made_once_and_a_rotated_one_is_kept(passes, cluster):
    numbers = itertools.count(1)

    @children(SECRET, DEPLOYMENT)
    def parts(kiosk):
        once = Once(lambda: f"value-{next(numbers)}")
        yield {"kind": "Secret", "stringData": {"password": once, "version": str(kiosk.spec.version)}}
        env = [{"name": "SEED", "value": once}]
        env[:0] = [{"name": "NEW", "value": "x"}] * (kiosk.spec.version - 1)
        yield {"kind": "Deployment", **workload(container(env=env))}

    def values():
        (main,) = it.get(DEPLOYMENT)["spec"]["template"]["spec"]["containers"]
        return base64.b64decode(it.data(SECRET)["password"]).decode(), main["env"][-1]["value"]

    it = passes(parts)
    assert it.outlook().work
    it.run()
    it.restart()
    it.run(version=2)
    assert values() == ("value-1", "value-2") and it.outlook().work is None
    cluster.patch(SECRET, "it", it.namespace, {"stringData": {"password": "rotated"}})
    cluster.patch(SECRET, "it", it.namespace, {"metadata": {"labels": None, "annotations": None}})
    it.run()
    assert values() == ("rotated", "value-2")
    cluster.patch(SECRET, "it", it.namespace, {"data": {"password": None}})
    assert it.outlook().work
    it.run()
    assert values() == ("value-3", "value-2")


def test_once_works_in_a_step_written_by_hand(passes):
    numbers = itertools.count(1)

    @step
    async def by_hand(ctx):
        secret = manifest(SECRET, "it", ctx.key.namespace, stringData={"pin": Once(lambda: str(next(numbers)))})
        await ctx.ensure(SECRET, secret, ours=lambda _: True)

    it = passes(by_hand)
    it.run()
    it.run()
    assert it.data(SECRET) == {"pin": base64.b64encode(b"1").decode()}


def guarded(passes):
    """A ConfigMap and a ClusterRole, behind a delete step that waits."""
    it = passes(listed(CONFIG_MAP, CLUSTER_ROLE), delete=[gate])
    role = {"kind": "ClusterRole", "metadata": {"name": it.namespace}}
    it.run(manifests=[{"kind": "ConfigMap"}, role], gate="wait")
    return it, lambda: [bool(it.get(CONFIG_MAP)), bool(it.cluster.get(CLUSTER_ROLE, it.namespace))]


@pytest.mark.parametrize(("policy", "kept"), [("Foreground", False), ("Background", False), ("Orphan", True)])
def test_no_cascade_takes_a_child_before_its_turn_and_orphaning_keeps_it(passes, cluster, policy, kept):
    it, exist = guarded(passes)
    it.delete(policy)
    eventually(lambda: finalizers_of(it.get()) == ["perdure.io/kiosk"], 60)  # the collector has done its part
    it.restart()
    it.run()
    assert exist() == [True, True]
    it.run(gate="open")
    assert it.get() is None and exist() == [kept, kept]
    eventually(lambda: not cluster.list(CONTROLLER_REVISION, it.namespace), 60)


def test_children_lose_their_references_only_once_the_marker_is_allowed(passes, cluster):
    it = passes(listed(CONFIG_MAP, finalize=True))
    rule = {"apiGroups": ["", "authoring.perdure.io"], "resources": ["*"], "verbs": ["*"]}
    cluster.create(manifest(CLUSTER_ROLE, it.namespace, rules=[rule]))
    binding = {"apiVersion": CLUSTER_ROLE.api_version, "kind": "ClusterRoleBinding", "metadata": {"name": it.namespace}}
    subject = {"kind": "ServiceAccount", "name": "old", "namespace": it.namespace}
    cluster.create({**binding, "roleRef": {"kind": "ClusterRole", "name": it.namespace}, "subjects": [subject]})
    cluster.create(manifest(SERVICE_ACCOUNT, "old", it.namespace))
    it.restart(cluster.kubeconfig_for("old", it.namespace))
    eventually(lambda: it.run(manifests=[{}])["status"] == "True")
    assert owners_of(it.get(CONFIG_MAP))
    it.restart()
    it.run()
    assert not owners_of(it.get(CONFIG_MAP)) and it.outlook().work is None


def test_an_object_is_handed_over_by_the_annotation_that_the_conflict_names(passes, cluster):
    it = passes(listed(CONFIG_MAP, finalize=True))
    elsewhere = cluster.namespace()
    stranger = {"apiVersion": "v1", "kind": "Namespace", "name": elsewhere, "controller": True}
    stranger["uid"] = cluster.get({**stranger, "metadata": {"name": elsewhere}})["metadata"]["uid"]
    uid = cluster.create(manifest(CONFIG_MAP, "it", elsewhere, {"ownerReferences": [stranger]}))["metadata"]["uid"]
    message = it.run(manifests=[{"metadata": {"namespace": elsewhere}, "data": {"a": "1"}}])["message"]
    assert message.endswith(f"perdure.io/adopted-by=Kiosk/{it.namespace}/it")

    def hand_to(owner):
        cluster.patch(CONFIG_MAP, "it", elsewhere, {"metadata": {"annotations": {"perdure.io/adopted-by": owner}}})
        return it.run()["status"]

    assert hand_to("Kiosk/it") == "False"  # that is a Kiosk in its own namespace
    assert hand_to(f" kiosk/{it.namespace}/it\n") == "True"
    stored = cluster.get(CONFIG_MAP, "it", elsewhere)
    assert (stored["metadata"]["uid"], stored["data"], owners_of(stored)) == (uid, {"a": "1"}, [])
    assert hand_to("Kiosk/another") == "False"
    it.delete()
    it.run()
    assert it.get() is None and cluster.get(CONFIG_MAP, "it", elsewhere)


def test_a_replaced_child_stays_ours_and_a_strangers_namesake_does_not(passes, cluster):
    it = passes(listed(CONFIG_MAP))
    it.run(manifests=[{"data": {"a": "1"}}])
    bare = manifest(CONFIG_MAP, "it", it.namespace, data={"a": "2"})
    cluster.request("PUT", cluster.path(CONFIG_MAP, "it", it.namespace), bare)
    it.restart()
    assert it.run()["status"] == "True" and it.data(CONFIG_MAP) == {"a": "1"} and owners_of(it.get(CONFIG_MAP))
    it.drop(CONFIG_MAP, "it")
    cluster.create(bare)
    assert it.run()["reason"] == "ChildConflict" and it.data(CONFIG_MAP) == {"a": "2"}
    it.run()
    assert it.events() == [("Warning", "ChildConflict", 1)]


@pytest.mark.parametrize("finalize", [False, True])
def test_a_retained_child_is_never_deleted_and_is_taken_back(passes, finalize):
    retained = {"metadata": {"annotations": {"perdure.io/retain": "true"}}}
    it = passes(listed(CONFIG_MAP, finalize=finalize))
    it.run(manifests=[{}])
    uid = it.get(CONFIG_MAP)["metadata"]["uid"]
    it.run(manifests=[retained])
    assert not owners_of(it.get(CONFIG_MAP))
    assert it.run(manifests=[])["status"] == "True" and it.outlook().work is None
    it.delete()
    if finalize:
        it.run()
    it.create(manifests=[retained])
    assert it.run()["status"] == "True"
    assert it.get(CONFIG_MAP)["metadata"]["uid"] == uid and not terminating(it.get(CONFIG_MAP))
    it.run(manifests=[{}])
    it.run(manifests=[])
    assert it.get(CONFIG_MAP) is None


@pytest.mark.parametrize("finalize", [False, True])
def test_a_wish_to_retain_is_never_held_back(passes, finalize):
    it = passes(gate, listed(CONFIG_MAP, finalize=finalize))
    it.run(manifests=[{}])
    spec = {"manifests": [{"metadata": {"annotations": {"perdure.io/retain": "true"}}}], "gate": "refuse"}
    if finalize:  # no pass sees the edit before the deletion
        it.cluster.patch(it.controller.kind, "it", it.namespace, {"spec": spec})
        it.delete()
        it.run()
        assert it.get() is None
    else:
        it.run(**spec)
    assert it.get(CONFIG_MAP) and not owners_of(it.get(CONFIG_MAP))


@pytest.mark.parametrize("ending", ["unwanted", "deleted", "held back"])
def test_a_replaced_child_does_not_leak(passes, cluster, ending):
    it = passes(gate, listed(CONFIG_MAP, finalize=True))
    it.run(manifests=[{}])
    cluster.request("PUT", cluster.path(CONFIG_MAP, "it", it.namespace), manifest(CONFIG_MAP, "it", it.namespace))
    it.restart()
    if ending == "held back":
        it.run(manifests=[{"data": {"a": "1"}}], gate="wait")
        assert "perdure.io/child" in annotations_of(it.get(CONFIG_MAP)) and it.data(CONFIG_MAP) is None
    if ending == "unwanted":
        it.run(manifests=[])
    else:
        it.delete()
        it.run()
    assert it.get(CONFIG_MAP) is None


def test_a_lost_marker_is_made_again(passes, cluster):
    it, _ = guarded(passes)
    cluster.delete(*cluster.list(CONTROLLER_REVISION, it.namespace))
    it.restart()
    assert it.outlook().work
    it.run()
    it.restart()
    assert it.outlook().work is None and len(cluster.list(CONTROLLER_REVISION, it.namespace)) == 1


@pytest.mark.parametrize("suspend", ["true", "false"])
def test_a_protected_owners_children_are_sheltered_though_their_step_does_not_run(passes, cluster, suspend):
    it = passes(gate, pages)
    it.run()
    meta = {"finalizers": ["perdure.io/used-by.others"], "annotations": {"perdure.io/suspend": suspend}}
    cluster.patch(it.controller.kind, "it", it.namespace, {"metadata": meta})
    it.restart()
    it.run(version=2, gate="refuse")
    assert held(it) == FIRST and not any(map(owners_of, cluster.list(CONFIG_MAP, it.namespace)))
    it.delete()
    cluster.patch(
        it.controller.kind,
        "it",
        it.namespace,
        {"metadata": {"finalizers": ["perdure.io/kiosk"], "annotations": {"perdure.io/suspend": None}}},
    )
    it.run()
    assert (it.get(), held(it)) == (None, {})
