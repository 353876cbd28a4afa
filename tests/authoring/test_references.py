"""References, under exactly the roles that `perdure rbac` prints."""

import re
from contextlib import contextmanager
from typing import Annotated, Optional

import pytest

from perdure import Key, Model, Refers, Resource, finalizers_of, terminating
from perdure.apis.builtin import CONFIG_MAP, NAMESPACE, SECRET
from perdure.objects.fields import owners_of
from perdure.objects.references import references
from perdure.testing import Kit, eventually
from tests.authoring.parts import Mount, Part
from tests.authoring.passes import GROUP
from tests.sdk.things import Thing
from tests.support import drop_finalizers, exit_code, manifest, metrics_at
from tests.support.confined import account

PARTS, PROTECTION = "tests.authoring.parts:controller", "perdure.io/used-by.parts"


class Operator:
    def __init__(self, kit, *flags, env):
        self.start = lambda: setattr(self, "process", kit.run(PARTS, "--cluster-id=lab", *flags, env=env))
        self.start()

    @contextmanager
    def away(self):
        self.process.kill()
        yield
        self.start()


@pytest.fixture(scope="module")
def operator(lab, metrics_address):
    with account(lab.cluster, f"--controllers={PARTS}") as granted, Kit(lab) as kit:
        yield Operator(kit, f"--metrics-bind-address={metrics_address}", env={"KUBECONFIG": granted.kubeconfig()})


@pytest.fixture
def part(kit, operator):
    namespace = kit.cluster.namespace()
    return lambda name: Thing(kit, Part, name, namespace, controller="parts")


def test_names_are_found_at_any_depth_and_in_the_right_member_of_a_union():
    class Tree(Model):
        mounts: list[Mount] = []  # noqa: RUF012
        fallback: Annotated[str, Refers(SECRET)] = "default"
        below: Optional["Tree"] = None

    class Forest(Resource, group=GROUP):
        spec: Tree

    mounts = [{"source": {"sort": "config", "name": "a"}}, {}, {"source": {"sort": "secret", "name": "b"}}, 7]
    obj = {"metadata": {"namespace": "n"}, "spec": {"fallback": "", "below": {"mounts": mounts}}}
    assert [(each.field, *each.place) for each in references(Forest, obj)] == [
        ("spec.below.mounts[0].source.name", CONFIG_MAP, Key("n", "a")),
        ("spec.below.mounts[2].source.name", SECRET, Key("n", "b")),
        ("spec.below.fallback", SECRET, Key("n", "default")),
    ]


def test_an_object_waits_for_its_targets_and_only_those_are_kept(part, cluster, metrics_address):
    def kept():
        return float(re.search(r"perdure_watch_objects{.*secrets#referred.*} (\S+)", metrics_at(metrics_address))[1])

    base, top = part("base").set(secretNames={"a": "key", "odd": "a,b=c"}), part("top").set(needs=["base"])
    cluster.create(manifest(SECRET, "key", cluster.namespace()))
    base.says("Reconciling", f"Secret {base.namespace}/key (spec.secretNames[a]) does not exist")
    top.says("Reconciling", f"Part {base.namespace}/base (spec.needs[0]) is not ready")
    base.set(secretNames={"a": "key"})
    for name in ("other", "key"):
        cluster.create(manifest(SECRET, name, base.namespace))
    top.ready()
    before = base.child(CONFIG_MAP)["data"]
    cluster.patch(SECRET, "key", base.namespace, {"stringData": {"a": "1"}})
    eventually(lambda: base.child(CONFIG_MAP)["data"] != before)
    assert kept() == 1
    base.set().ready()
    eventually(lambda: kept() == 0)


def test_a_protected_target_stays_whole_even_in_a_foreground_deletion(part, cluster):
    base, top = part("base").set(), part("top").set(needs=["base"])
    top.ready()
    page = eventually(lambda: not owners_of(page := base.child(CONFIG_MAP)) and page)
    cluster.request("DELETE", cluster.path(Part.KIND, "base", base.namespace), {"propagationPolicy": "Foreground"})
    assert base.says("Reconciling", f"is used by Part {top.namespace}/top")["reason"] == "InUse"
    eventually(lambda: "foregroundDeletion" not in finalizers_of(base.get()), 60)
    assert base.child(CONFIG_MAP) == page
    cluster.delete(page)
    eventually(lambda: base.child(CONFIG_MAP))
    top.set(needs=["base"], pupil="pupil").ready()
    top.set()
    eventually(lambda: base.get() is None and base.child(CONFIG_MAP) is None)


def test_deletions_end_in_a_cycle_for_an_owner_and_with_the_namespace(part, cluster):
    things = [part("a").set(likes=["b", "a"]), part("b").set(likes=["a"]), part("teacher").set(pupil="pupil,younger")]
    things.append(part("pair").set(pair=True))
    chain = [part("x").set(), part("y").set(needs=["x"]), part("z").set(needs=["y"])]
    for each in (*things, part("pupil"), part("younger"), part("user"), *chain):
        each.ready()
    for each in things:
        cluster.delete(each.manifest)
    eventually(lambda: not any(each.get() for each in things))
    cluster.delete(NAMESPACE, chain[0].namespace)
    eventually(lambda: not any(each.get() for each in chain), 60)


def test_a_target_is_let_go_though_its_user_went_while_no_operator_ran(part, cluster, operator):
    idle, doomed, top = part("idle").set(), part("doomed").set(), part("top").set(needs=["idle", "doomed"])
    top.ready()
    with operator.away():
        cluster.delete(doomed.manifest)
        drop_finalizers(cluster, Part.KIND, "top", top.namespace)
        top.delete()
        assert terminating(doomed.get())
    eventually(lambda: doomed.get() is None and PROTECTION not in finalizers_of(idle.get()))
    eventually(lambda: owners_of(idle.child(CONFIG_MAP)))


def test_a_suspension_on_either_side_changes_nothing_about_protection(part, cluster):
    base, top, idle = part("base").set(), part("top").set(needs=["base"]), part("idle")
    top.ready()
    base.annotate({"perdure.io/suspend": "true"})
    cluster.delete(base.manifest)
    base.says("Reconciling", "perdure.io/suspend")
    top.set(needs=["base"], pupil="pupil").ready()
    meta = {**idle.manifest["metadata"], "annotations": {"perdure.io/suspend": "true"}}
    cluster.create({**idle.manifest, "metadata": meta, "spec": {"likes": ["top"]}})
    eventually(lambda: PROTECTION in finalizers_of(top.get()))


def test_an_object_does_not_begin_on_a_target_that_is_going(part, cluster):
    base = part("base")
    cluster.create({**base.manifest, "metadata": {**base.manifest["metadata"], "finalizers": ["a.b/c"]}, "spec": {}})
    cluster.delete(base.manifest)
    part("top").set(likes=["base"]).says("Reconciling", "is being deleted")
    drop_finalizers(cluster, Part.KIND, "base", base.namespace)


def test_release_takes_the_protection_off(part, lab, operator, monkeypatch):
    base = part("base").set()
    part("top").set(needs=["base"]).ready()
    operator.process.stop()
    for name, value in lab.env.items():
        monkeypatch.setenv(name, value)
    assert not exit_code("release", f"--controllers={PARTS}", "--cluster-id=lab")
    assert finalizers_of(base.get()) == []
