"""Which annotations an author's function sees."""

import asyncio

import pytest

from perdure import Context, Controller, Key, Settings, Workflow, step
from perdure.sdk.functions import ask
from tests.sdk.gadgets import Gadget

THEIRS = {"example.com/team": "a", "kubectl.kubernetes.io/last-applied-configuration": "{}", "not.perdure.io/x": "y"}
OURS = {f"perdure.io/{name}": "false" for name in ("suspend", "reconcile", "child", "shop.register", "ledger")}


@step
async def nothing(ctx):
    pass


def context(resource, annotations):
    controller = Controller("shop", resource, Workflow("Shop", ensure=[nothing]), records=["perdure.io/ledger"])
    raw = {"metadata": {"name": "it", "uid": "1", "annotations": annotations}, "spec": {}}
    return Context(controller, Settings(), Key("", "it"), Gadget.KIND, raw, None)


@pytest.mark.parametrize(
    ("resource", "read"),
    [(Gadget, lambda obj: obj.metadata.annotations), (Gadget.KIND, lambda obj: obj["metadata"]["annotations"])],
)
def test_a_plain_function_sees_none_of_ours_and_the_raw_object_keeps_them(resource, read):
    ctx = context(resource, THEIRS | OURS)
    assert asyncio.run(ask(read, ctx)) == THEIRS
    assert ctx.raw["metadata"]["annotations"] == THEIRS | OURS


def test_the_first_record_does_not_change_what_plain_data_shows():
    assert asyncio.run(ask(lambda obj: obj["metadata"], context(Gadget.KIND, OURS))) == {"name": "it", "uid": "1"}


def test_a_manifest_that_an_author_builds_can_ask_for_a_suspension():
    annotations = {"perdure.io/suspend": "true"}
    assert Gadget(metadata={"annotations": annotations}, spec={}).to_json()["metadata"] == {"annotations": annotations}
