"""Long steps resume, pause and are cancelled."""

import pytest

from perdure.apis.builtin import POD
from perdure.testing import consistently, eventually
from tests.sdk.gadgets import PARTS, Build, Gadget, Order, Trip
from tests.sdk.manifests import container_of, deployment, service
from tests.sdk.things import Thing

pytestmark = pytest.mark.usefixtures("operator")

HALF = PARTS // 2
EVERY_PART = [("part", part) for part in range(PARTS)]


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
    # The first start may have come so late that it met them.
    starts = [each.history().count(b"the operator's start") for each in (gadget, order)]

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
    for thing, before in zip((gadget, order), starts, strict=True):
        assert thing.history().count(b"the operator's start") == before, thing.passes()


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
