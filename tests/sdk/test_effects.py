"""Effects on an outside system, and their undoing."""

import pytest

from perdure import annotations_of, finalizers_of
from perdure.testing import eventually
from tests.sdk.gadgets import Order
from tests.sdk.things import Thing

pytestmark = pytest.mark.usefixtures("operator")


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


def test_an_edit_during_an_undo_does_not_repeat_it(kit):
    it = Thing(kit, Order).set()
    it.ready()
    it.outside.put("hold-cancel")
    it.set(item="pen")
    eventually(lambda: it.outside.journal("cancel"))
    it.set(item="ink")
    it.outside.take("hold-cancel")
    it.ready()
    calls = [each[:2] for each in it.outside.journal() if each[0] in ("place", "cancel")]
    assert calls == [("place", "book"), ("cancel", "book"), ("place", "ink")]


def test_a_copy_does_not_undo_the_original(kit):
    it = Thing(kit, Order).set()
    annotations = annotations_of(it.ready())
    copy = Thing(kit, Order, "copy", it.namespace)
    copy.manifest["metadata"]["annotations"] = annotations
    copy.set(item="pen").ready()
    assert [each[0] for each in copy.outside.journal()] == ["place", "announce"]
    copy.delete()
    assert copy.outside.journal("cancel")[0][1] == "pen" and not it.outside.journal("cancel")


def test_a_spec_that_no_longer_fits_is_undone_with_what_can_be_read(kit):
    it = Thing(kit, Order).set()
    it.ready()
    it.set(remark="rude").says("Stalled", "spec.remark: Value error, be polite")
    it.delete()
    assert len(it.outside.journal("cancel")) == 1


def test_an_undo_that_needs_the_bad_field_holds_the_object_and_names_the_way_out(kit):
    it = Thing(kit, Order).set()
    it.ready()
    it.outside.put("read-remark")
    it.set(remark="rude")
    kit.cluster.delete(it.manifest)
    said = it.says("Stalled", "undo-place: the clean-up cannot go on")["message"]
    assert "spec.remark" in said and "remove the finalizer perdure.io/order" in said
    assert not it.outside.journal("cancel")
    it.set()
    eventually(lambda: it.get() is None)
    assert len(it.outside.journal("cancel")) == 1


def test_an_object_that_never_fitted_has_no_finalizer_to_wait_for(kit):
    it = Thing(kit, Order)
    for size in (1, 2):
        it.set(remark="rude", size=size).says("Stalled", "be polite")
        assert not finalizers_of(it.get())
