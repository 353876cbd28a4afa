"""What is decided without a server: mistakes in declarations, joined watches, lists and readiness."""

import re

import pytest

from perdure import Controller, Exactly, Key, Refused, Settings, Stage, Watch, Workflow, children, effect, step
from perdure.apis.builtin import CLUSTER_ROLE, CONFIG_MAP, DAEMON_SET, JOB, POD, SECRET, SERVICE
from perdure.engine.permissions import rules
from perdure.errors import UsageError
from perdure.manifests import changes, rewritten, shape
from perdure.readiness import lacks
from tests.library.gadgets import Gadget, Order, announce, first, place


def wanted(obj):
    return []


def change(ctx, task):
    pass


def unstorable(obj) -> type(re):
    pass


async def yielding(ctx):
    yield {}


async def idle(ctx):
    pass


def controller(*steps, **options):
    return Controller("it", Gadget, Workflow("It", ensure=steps), **options)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: children(wanted), "children needs the kinds"),
        (lambda: children("Deployment"), "children needs the kinds"),
        (lambda: children(POD)(change), "step change must be a function that takes the object"),
        (lambda: children(POD)(yielding), "must return its result and not yield it"),
        (lambda: children(POD, ready="yes")(wanted), "`ready` must be a function that takes a child"),
        (lambda: children(POD, POD.on("hub"))(wanted), "names a kind twice"),
        (lambda: children(POD)(lambda obj: []), "a step cannot be named '<lambda>'"),
        (lambda: effect("name", undo=change)(change), "`record` must be a function that takes the object"),
        (lambda: effect(wanted, undo=None)(change), "`undo` must be a function that takes the context and an Effect"),
        (lambda: effect(wanted, undo=change)(wanted), "step wanted must be a function that takes the context and"),
        (lambda: effect(unstorable, undo=change)(change), "the return type of `record` cannot be stored"),
        (lambda: step(undo=idle)(idle), "the `undo` of step idle is not a step"),
        (lambda: step(wanted), "step wanted must be an `async def`"),
        (lambda: controller(wanted), "'wanted' is not a step"),
        (lambda: controller(first, settings=dict), "its settings must be a subclass of Settings"),
        (lambda: controller(first, watches=[POD]), "its watches must be a list of Watch"),
        (lambda: controller(children(POD.on("hub"))(wanted)), "'hub', which is not among its `clusters`"),
        (
            lambda: controller(children(Gadget)(wanted), watches=[Watch(Gadget.KIND, namespace="a")]),
            "its Watch of Gadget cannot be narrowed",
        ),
    ],
)
def test_a_mistake_is_named(declare, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        declare()


def test_there_is_a_finalizer_only_when_there_is_something_to_undo():
    assert controller(first).finalizer is None
    assert controller(first).releases == "perdure.io/it"
    assert controller(place).finalizer == controller(children(CLUSTER_ROLE)(wanted)).finalizer == "perdure.io/it"
    assert controller(place, finalizer="example.com/mine").finalizer == "example.com/mine"


def test_listing_delete_steps_loses_no_undo():
    def order(**steps):
        return [[each.name for each in stage.steps] for stage in Workflow("It", **steps).delete]

    assert order(ensure=[place, first, announce]) == [["undo-announce"], ["undo-place"]]
    assert order(ensure=[Stage(place, announce)]) == [["undo-place", "undo-announce"]]
    assert order(ensure=[place, announce], delete=[step(idle), place.undo]) == [
        ["idle"],
        ["undo-place"],
        ["undo-announce"],
    ]


def test_a_declared_watch_is_joined_with_that_of_children():
    declared = Watch(SECRET, wakes=lambda view, obj: [Key("a", "b")], namespace="a")
    watched = controller(first, children(Gadget)(wanted), watches=[declared]).watched
    secrets = watched[SECRET]
    assert (secrets.labels, secrets.namespace, secrets.writes, len(secrets.indexes)) == ({}, "", True, 1)
    assert secrets.wakes(None, {"metadata": {"name": "any"}}) == [Key("a", "b")]
    assert watched[Gadget.KIND].labels == {}
    assert watched[CONFIG_MAP].labels == {"perdure.io/owner": None}


def test_the_permissions_follow_from_the_steps():
    it = Controller("it", Order, Workflow("It", ensure=[children(SERVICE)(wanted), place]))
    verbs = {rule.resource: rule.verbs for each in rules({it: Settings()}).values() for rule in each}
    assert verbs["services"] == ("get", "list", "watch", "create", "patch", "delete")
    assert "patch" in verbs["orders"] and "patch" in verbs["orders/status"]


@pytest.mark.parametrize(
    ("before", "want", "have", "sent"),
    [
        ([{"a": 1}], [{"a": 1}], [{"a": 1, "default": 2}], False),
        ([], [], None, False),
        ([{"a": 1}], [{"a": 2}], [{"a": 1, "default": 2}], True),
        ([{"a": 1, "b": 1}], [{"a": 1}], [{"a": 1, "b": 1}], True),
        (["a", "b"], ["a", "b"], ["b", "a"], True),
        (["a"], ["a"], ["a", "b"], True),
        ([{"emptyDir": {}}], [{"emptyDir": {}}], [{"hostPath": {"path": "/"}}], True),
        ([{"a": 1}], [{"a": 1, "b": None}], [{"a": 1, "b": 2}], True),
        ([{"a": 1}], [Exactly(a=1)], [{"a": 1, "b": 2}], True),
        ({"a": 1}, Exactly(a=1), {"a": 1, "b": 2}, True),
    ],
)
def test_a_list_is_sent_only_if_something_of_ours_differs(before, want, have, sent):
    assert changes({"f": want}, {"f": have}, shape({"f": before})) == ({"f": want} if sent else {})


def test_what_the_server_rewrote_is_accepted_until_either_side_changes():
    want, have = {"cpu": 0.5}, {"cpu": "500m"}
    marks = [mark for _, mark in rewritten(want, have)]
    assert changes(want, have, shape(want), marks) == {}
    assert changes(want, {"cpu": "1"}, shape(want), marks) == want
    assert changes({"cpu": 2}, have, shape(want), marks) == {"cpu": 2}


def child(spec=None, **status):
    return {"metadata": {"name": "it", "generation": 2}, "spec": spec or {}, "status": status}


def conditions(name, status="True", **more):
    return child(conditions=[{"type": name, "status": status, **more}])


@pytest.mark.parametrize(
    ("kind", "obj", "lack"),
    [
        (CONFIG_MAP, {"metadata": {}}, ""),
        (SERVICE, child(), ""),
        (SERVICE, child({"type": "LoadBalancer"}), "it has no address"),
        (DAEMON_SET, child(), "its controller has not seen it yet"),
        (DAEMON_SET, child(observedGeneration=2, desiredNumberScheduled=1), "updatedNumberScheduled is 0, not 1"),
        (DAEMON_SET, child(observedGeneration=2, desiredNumberScheduled=0), ""),
        (JOB, child(), "it is not complete"),
        (POD, child(), "it has no Ready condition"),
        (Gadget.KIND, child(observedGeneration=-1), "its controller has not seen it yet"),
        (Gadget.KIND, conditions("Ready", observedGeneration=1), "it has no Ready condition"),
        (Gadget.KIND, conditions("Ready", "False", message="no disk"), "no disk"),
        (Gadget.KIND, conditions("Ready"), ""),
    ],
)
def test_readiness(kind, obj, lack):
    assert lacks(kind, obj) == lack


def test_a_child_that_has_given_up_stalls_its_owner():
    with pytest.raises(Refused, match="Job it has failed: BackoffLimitExceeded"):
        lacks(JOB, conditions("Failed", reason="BackoffLimitExceeded"))
