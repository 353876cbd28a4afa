"""A record is neither lost nor rewound by what people do to the object."""

import pytest

from perdure import annotations_of, finalizers_of
from perdure.testing import eventually
from tests.sdk.gadgets import Build, Order
from tests.sdk.things import Thing

pytestmark = pytest.mark.usefixtures("operator")

PLACE, REVISION = "perdure.io/order.place", "perdure.io/order.records.revision"


def calls(it):
    return [each[:-1] for each in it.outside.journal() if each[0] in ("place", "cancel")]


def test_a_replaced_object_gets_its_records_and_its_finalizer_back(kit):
    it = Thing(kit, Order).set()
    before = annotations_of(it.ready())[PLACE]
    it.replace()
    eventually(lambda: annotations_of(it.get()).get(PLACE) == before)
    assert finalizers_of(it.get()) == ["perdure.io/order"]
    it.replace(item="pen").ready()
    it.delete()
    assert calls(it) == [("place", "book", 1), ("cancel", "book"), ("place", "pen", 1), ("cancel", "pen")]


def test_a_saved_copy_does_not_rewind_a_record(kit):
    it = Thing(kit, Order).set()
    saved = it.ready()
    it.set(item="pen", size=2).ready()
    old = {"metadata": {"annotations": annotations_of(saved)}, "spec": saved["spec"]}
    kit.cluster.patch(it.kind, it.name, it.namespace, old)
    it.ready()
    assert calls(it)[-2:] == [("cancel", "pen"), ("place", "book", 1)]


@pytest.mark.parametrize("text", [None, "{", '{"record":"theirs","state":"done","key":"k","inputs":"i","uid":"UID"}'])
def test_a_record_that_is_removed_damaged_or_forged_is_put_back(kit, text):
    it = Thing(kit, Order).set()
    before = it.ready()
    it.annotate({PLACE: text and text.replace("UID", before["metadata"]["uid"])})
    eventually(lambda: annotations_of(it.get()).get(PLACE) == annotations_of(before)[PLACE])
    it.delete()
    assert calls(it) == [("place", "book", 1), ("cancel", "book")]


def test_a_record_that_is_marked_as_edited_stands_and_a_broken_one_holds_the_object(kit):
    it = Thing(kit, Order).set()
    it.ready()
    it.annotate({PLACE: "{", REVISION: "edited"})
    kit.cluster.delete(it.manifest)
    assert REVISION in it.says("Stalled", f"the annotation {PLACE} cannot be read")["message"]
    it.annotate({PLACE: None, REVISION: "edited"})
    eventually(lambda: it.get() is None)
    assert calls(it) == [("place", "book", 1)]


def test_the_objects_copy_alone_will_do_and_a_new_workflow_takes_it_up(kit):
    it = Thing(kit, Order).set()
    it.ready()
    it.lose_workflow()
    it.set(remark="no input").ready()
    it.replace(item="pen").ready()
    assert calls(it) == [("place", "book", 1), ("cancel", "book"), ("place", "pen", 1)]


def test_the_workflow_has_the_record_before_the_call_begins(kit, operator):
    it = Thing(kit, Build)
    it.outside.put("hold")
    it.set()
    eventually(lambda: it.outside.journal("begin"))
    operator.kill()
    it.replace(item="shed")
    it.outside.take("hold")
    operator.start()
    it.ready()
    assert it.outside.journal("demolish") == [("demolish", "book")]
