"""Mistakes in a controller's declaration, and what follows from a sound one."""

import re

import pytest

from perdure import Controller, Key, Settings, Stage, Watch, Workflow, children, effect, step
from perdure.admin.permissions import rules
from perdure.apis.builtin import CLUSTER_ROLE, CONFIG_MAP, POD, SECRET, SERVICE
from perdure.base.errors import UsageError
from tests.sdk.gadgets import Gadget, Order, announce, first, place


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


def test_a_declared_watch_and_that_of_children_are_one_only_if_the_first_holds_both():
    declared = Watch(SECRET, wakes=lambda view, obj: [Key("a", "b")], namespace="a")
    trimmed = Watch(SERVICE, trim=lambda obj: {})
    it, ours = controller(first, children(Gadget)(wanted), watches=[declared, trimmed]), {"perdure.io/owner": None}
    selected = {kind: [(each.namespace, each.labels) for each in watches] for kind, watches in it.selections.items()}
    assert selected[SECRET] == [("a", {}), ("", ours)]
    assert selected[SERVICE] == [("", {}), ("", ours)]
    assert (selected[Gadget.KIND], selected[CONFIG_MAP]) == ([("", {})], [("", ours)])
    assert it.watched[SECRET].wakes(None, {"metadata": {"name": "any"}}) == [Key("a", "b")]


def test_the_permissions_follow_from_the_steps():
    it = Controller("it", Order, Workflow("It", ensure=[children(SERVICE)(wanted), place]))
    verbs = {rule.resource: rule.verbs for each in rules({it: Settings()}).values() for rule in each}
    assert verbs["services"] == ("get", "list", "watch", "create", "patch", "delete")
    assert "patch" in verbs["orders"] and "patch" in verbs["orders/status"]
