"""A run's record outlives what people and backup tools do to its object and its workflow."""

import asyncio

import pytest

from perdure import annotations_of
from perdure.apis.builtin import CONFIG_MAP
from perdure.engine.procedures.copies import kept_by
from perdure.objects.fields import condition_of
from perdure.runtime.temporal.client import connect
from perdure.testing import consistently, eventually
from tests.procedures.subjects import A_MOMENT, Subject

RECORD = "perdure.io/fleet.run.upgrade"


def is_ready(obj):
    ready = condition_of(obj, "Ready")
    return (ready["status"], ready["observedGeneration"]) == ("True", obj["metadata"]["generation"])


def untouched(it):
    return [it.child(CONFIG_MAP, f"{it.name}-{member}")["metadata"]["resourceVersion"] for member in "ab"]


def test_a_replaced_object_keeps_its_run_and_no_child_moves(it):
    run = it.upgrade("ask").at("go")
    before = untouched(it)
    it.replace(version="2", script="ask")
    assert (it.at("go").id, untouched(it)) == (run.id, before)
    it.approve().ready()
    assert it.did() == ["backup", "switch"]


def test_nor_does_a_child_of_another_controller_move(it):
    copied = Subject(it.kit, "copied")
    copied.upgrade("ask").at("go")
    before = eventually(lambda: copied.child(CONFIG_MAP))
    for _ in range(3):
        copied.replace(version="2", script="ask").at("go")
    assert (copied.child(CONFIG_MAP), before["data"]) == (before, {"version": "1"})


def test_a_replacement_with_new_inputs_begins_a_run(it):
    version = it.settled().get()["metadata"]["resourceVersion"]
    it.replace(version="2", script="ask").at("go")
    eventually(lambda: it.versions() == "21")
    assert [each for each in it.states_since(version) if is_ready(each) and each["spec"]["version"] == "2"] == []


def test_a_saved_copy_rewinds_nothing(it):
    it.upgrade("ask", "hold-backup").at("backup")
    saved = it.saved()
    it.outside.take("hold-backup")
    it.at("go")
    before = untouched(it)
    it.annotate(saved["metadata"]["annotations"])
    it.at("go")
    assert (untouched(it), len(it.began("backup"))) == (before, 1)


def test_a_terminated_workflow_loses_nothing(it):
    run = it.upgrade("threaded", "hold-copy").at("copy")
    eventually(lambda: it.began("copy"))
    it.run_workflow(run, lambda handle: handle.terminate())
    it.lose_workflow()
    eventually(lambda: it.run_workflow(run, lambda handle: handle.describe()).close_time is None)
    it.outside.take("hold-copy")
    it.ready()
    assert not it.outside.journal("overlap") and len(set(it.began("copy"))) == 1


@pytest.fixture
def copy(it):
    it.upgrade("ask").at("go")
    copy = Subject(it.kit)
    it.cluster.create(it.saved(namespace=copy.namespace))
    assert "/resume" in copy.shows("Reconciling", "AwaitingApproval")
    eventually(lambda: copy.versions() == "21" and copy.events("AwaitingApproval"))
    return copy


def test_a_copy_keeps_its_milestones_and_goes_on_once_it_is_resumed(it, copy):
    assert copy.record().run.id != it.record().run.id
    copy.approve("resume").approve().ready()
    assert (copy.did(), it.versions()) == (["switch"], "21")


def test_a_copy_that_was_not_resumed_undoes_nothing_of_the_originals(copy):
    copy.delete()
    assert copy.did() == ["clean-up"]


def test_a_copy_does_not_repeat_a_request(it):
    it.settled().annotate({"perdure.io/start": "nightly/1"})
    it.ended("nightly")
    copy = Subject(it.kit)
    it.cluster.create(it.saved(namespace=copy.namespace))
    copy.ready()
    consistently(lambda: not copy.did(), A_MOMENT)


def test_a_record_that_cannot_be_read_moves_no_child(it):
    it.upgrade("ask").at("go")
    before, text = untouched(it), annotations_of(it.get())[RECORD]
    it.annotate({RECORD: text[:-5], "perdure.io/fleet.records.revision": "edited"})
    assert RECORD in it.shows("Stalled", "InvalidRecord")
    assert untouched(it) == before
    it.annotate({RECORD: text, "perdure.io/fleet.records.revision": "edited"})
    it.approve().ready()


def test_the_workflows_copy_can_be_read_from_its_history(it):
    it.upgrade("ask").shows("Reconciling", "AwaitingApproval")

    async def kept():
        client = await connect({"target_host": it.kit.lab.temporal_address, "namespace": "default"})
        return await kept_by(client, f"fleet/lab/{it.namespace}/it")

    eventually(lambda: asyncio.run(kept()).texts[RECORD] == annotations_of(it.get())[RECORD])
