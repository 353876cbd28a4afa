"""Runs that are rolled back, and why."""

import asyncio

import pytest
from temporalio.client import WorkflowFailureError

from perdure.testing import consistently, eventually
from tests.procedures.subjects import A_MOMENT


def test_a_rollback_goes_in_reverse_with_the_children_as_each_action_found_them(it):
    it.upgrade("roll", "refuse-switch-2")
    assert "switch: switch-2 is not possible" in it.shows("Stalled", "RolledBack")
    assert [each[1:] for each in it.outside.journal("members")] == [
        ("switch-2", "22"),
        ("drain", "21"),
        ("backup", "11"),
    ]
    with pytest.raises(WorkflowFailureError):
        it.run_workflow(it.ended(), lambda handle: asyncio.wait_for(handle.result(), 30))
    assert [each["type"] for each in it.events("ProcedureFailed")] == ["Warning"]


def test_rolled_back_inputs_are_tried_again_only_on_request_or_after_others(it):
    it.upgrade("giving_up")
    assert "versions cannot be skipped" in it.shows("Stalled", "RolledBack")
    it.edit(label="y")
    consistently(lambda: it.did() == ["backup", "undo-backup"], A_MOMENT)
    it.annotate({"perdure.io/start": "upgrade/again"})
    it.ended(count=2)
    it.edit(version="1").ready()
    it.edit(version="2", script="roll").ready()
    assert it.versions() == "22"


def test_a_version_that_never_gets_ready_rolls_itself_back(it):
    it.upgrade(to="X").says("Reconciling", "a member keeps crashing")
    assert it.versions() == "X1"
    it.skip(600)
    assert "a member keeps crashing" in it.shows("Stalled", "RolledBack")
    assert (it.versions(), it.did()) == ("11", ["backup", "undo-backup"])


@pytest.mark.parametrize("how", ["fail", "refuse"])
def test_an_undo_is_retried(it, how):
    it.upgrade("giving_up", f"{how}-undo-backup")
    eventually(lambda: len(it.began("undo-backup")) > 1)
    assert "undo-backup is" in it.shows("Reconciling", "RollingBack")
    it.outside.take(f"{how}-undo-backup")
    it.shows("Stalled", "RolledBack")
    assert not set(it.began("undo-backup")) & set(it.began("backup"))


def test_an_undo_gets_the_arguments_of_its_action(it):
    def promote(member):
        it.cluster.patch_status(it.kind, it.name, it.namespace, {"primary": member})

    it.upgrade("labelled", "fail-fence-typo", label="typo").says("Reconciling", "is away")
    it.edit(label="old").at("next")
    promote("a")
    it.approve("next").at("go")
    promote("b")
    it.edit(label="new").abort()
    it.ended()
    assert it.did() == ["fence-old", "demote-a", "undo-demote-a", "undo-fence-old"]


def test_nothing_before_a_commit_is_undone(it):
    it.upgrade("final", "refuse-last").ended()
    assert it.did() == ["before", "between", "undo-between"]
    eventually(lambda: it.versions() == "22")
    assert "last is not possible" in it.shows("Stalled", "RolledBack")


@pytest.mark.parametrize(
    ("script", "did"), [("guarded", ["mute", "unmute", "undo-mute"]), ("stubborn", ["first", "undo-first"])]
)
@pytest.mark.parametrize("deleted", [False, True])
def test_a_run_that_is_left_does_its_finally_blocks_and_nothing_else(it, script, did, deleted):
    it.upgrade(script).at("go")
    if deleted:
        it.delete()
    else:
        it.abort()
        assert "aborted" in it.shows("Stalled", "RolledBack")
    assert it.did() == did + ["clean-up"] * deleted


@pytest.mark.parametrize("script", ["commits", "asks", "sleeps"])
def test_a_handler_neither_prevents_a_rollback_nor_holds_it_up(it, script):
    it.upgrade(script).at("go")
    it.abort()
    it.shows("Stalled", "RolledBack")
    assert (it.versions(), it.did()) == ("11", ["first", "undo-first"])


def test_no_item_begins_once_the_run_is_left(it):
    it.upgrade("cordoned", "hold-uncordon-p", "hold-uncordon-q")
    eventually(lambda: it.began("uncordon-p") and it.began("uncordon-q"))
    it.abort()
    it.shows("Reconciling", "RollingBack")
    for item in "pq":
        it.outside.take(f"hold-uncordon-{item}")
    it.shows("Stalled", "RolledBack")
    assert sorted(it.did()) == ["cordon-p", "cordon-q", "uncordon-p", "uncordon-q"]


def test_an_abort_ends_a_wait_in_a_finally_block(it):
    it.upgrade("settling").approve().at("serving")
    it.abort()
    it.shows("Stalled", "RolledBack")


def test_a_finally_block_may_wait_after_an_abort_but_not_for_ever_in_a_deletion(it):
    it.upgrade("settling").at("go")
    it.abort()
    it.at("serving")
    consistently(lambda: it.record().run, A_MOMENT)
    it.delete()
    assert it.did() == ["unpause", "clean-up"]


def test_new_inputs_let_the_running_action_end_and_then_roll_back(it):
    it.settled("hold-tune-fast").edit(tuning="fast")
    eventually(lambda: it.began("tune-fast"))
    it.edit(tuning="faster")
    consistently(lambda: not it.did(), A_MOMENT)
    it.outside.take("hold-tune-fast")
    it.at("go", "retune")
    assert it.did() == ["tune-fast", "tidy", "undo-tune-fast", "tune-faster"]
    it.edit(tuning="slow").ready()
    assert it.did()[4:] == ["tidy", "undo-tune-faster"] and not it.events("ProcedureFailed")


def test_a_deletion_waits_for_a_thread_that_it_cannot_cancel(it):
    it.upgrade("threaded", "hold-copy")
    eventually(lambda: it.began("copy"))
    it.cluster.delete(it.manifest)
    consistently(lambda: not it.did(), 2)
    it.outside.take("hold-copy")
    eventually(lambda: it.get() is None)
    assert it.did() == ["copy", "undo-copy", "clean-up"]


def test_a_deletion_cancels_the_running_action(it):
    it.upgrade("roll", "hold-drain")
    eventually(lambda: it.began("drain"))
    it.delete()
    assert it.did() == ["backup", "undo-drain", "undo-backup", "clean-up"]


def test_no_action_begins_while_the_object_is_suspended(it):
    it.upgrade("roll", "hold-backup")
    eventually(lambda: it.began("backup"))
    it.suspend()
    it.outside.take("hold-backup")
    eventually(lambda: it.record().run.entries["backup"].ended)
    consistently(lambda: (it.versions(), list(it.record().run.entries)) == ("11", ["backup"]), A_MOMENT)
    it.suspend(False)
    it.ready()
    assert it.did() == ["backup", "drain", "switch-2"]


def test_a_suspension_does_not_use_up_a_timeout(it):
    it.upgrade("soak").at("soak")
    it.suspend()
    eventually(lambda: it.record().run.paused)
    it.skip(7200)
    it.suspend(False)
    it.mark("yes")
    eventually(lambda: it.record().run.entries["soak"].held)
    it.skip(600)
    it.ready()


def test_nor_that_of_an_approval(it):
    it.upgrade("ask").at("go")
    it.suspend()
    eventually(lambda: it.record().run.paused)
    it.skip(7200)
    it.suspend(False)
    eventually(lambda: not it.record().run.paused)
    it.approve().ready()
