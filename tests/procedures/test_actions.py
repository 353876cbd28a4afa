"""Each sort of action, on its way forward."""

import asyncio
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from temporalio.client import WorkflowExecutionStatus

from perdure import annotations_of
from perdure.apis.builtin import CONFIG_MAP, SECRET
from perdure.testing import consistently, eventually
from tests.procedures.subjects import A_MOMENT
from tests.support import manifest


def test_each_action_is_done_once_and_is_a_bar_in_a_workflow_that_completes(it):
    it.upgrade().ready()
    assert (it.versions(), it.did()) == ("22", ["backup", "drain", "switch-2"])
    run = it.ended()
    it.run_workflow(run, lambda handle: asyncio.wait_for(handle.result(), 30))
    described = it.run_workflow(run, lambda handle: handle.describe())
    events = it.run_workflow(run, lambda handle: handle.fetch_history()).events
    bars = [each.activity_task_scheduled_event_attributes.activity_type.name for each in events]
    assert list(dict.fromkeys(filter(None, bars))) == ["backup", "a", "drain", "b", "switch"]
    assert (described.workflow_type, described.status) == ("upgrade", WorkflowExecutionStatus.COMPLETED)
    assert len(it.events("ProcedureStarted")) == len(it.events("ProcedureSucceeded")) == 1


def test_attempts_share_a_key_that_no_other_action_or_run_has(it):
    it.upgrade("roll", "fail-backup")
    it.says("Reconciling", "backup is away")
    it.outside.take("fail-backup")
    it.ready()
    first = set(it.began("backup"))
    it.edit(version="3").ready()
    assert len(it.began("backup")) > 2 and len(first) == 1
    assert len({*it.began("backup"), *it.began("drain")}) == 4


def test_a_failure_that_is_caught_is_recorded_too(it):
    it.upgrade("patient", "fail-fetch").at("go")
    it.outside.take("fail-fetch")
    it.approve().ready()
    assert len(it.began("fetch")) == 2
    assert it.did() == ["fetch: OSError: fetch is away"]


def test_waiting_uses_up_no_attempt(it):
    it.upgrade("patient", "wait-fetch")
    eventually(lambda: len(it.began("fetch")) > 2)
    it.says("Reconciling", "fetch is not there yet")
    it.outside.take("wait-fetch")
    it.at("go")
    assert it.did() == ["fetch"]


def test_a_result_comes_back_as_its_type(it):
    it.upgrade("typed").ready()
    assert it.did() == ["2030 x"]


def test_a_run_holds_64_kb_of_results(it):
    run = it.upgrade("bulky").at("go")
    assert sum(len((each.result or "").encode()) for each in run.entries.values()) > 64 * 1024
    it.approve().ready()
    assert sum(map(len, annotations_of(it.get()).values())) < 5000


def test_a_hold_begins_again_after_a_lapse(it):
    it.upgrade("soak").at("soak")

    def held():
        return it.record().run.entries["soak"].held

    it.mark("yes")
    first = eventually(held)
    it.skip(400)
    it.mark("no")
    eventually(lambda: not held())
    it.mark("yes")
    assert eventually(held) > first + 400
    it.skip(400)
    consistently(lambda: not it.did(), A_MOMENT)
    it.skip(200)
    it.ready()
    assert it.did() == ["after"]


def test_a_condition_times_out(it):
    it.upgrade("soak").at("soak")
    it.skip(3600)
    assert "soak: it timed out" in it.shows("Stalled", "RolledBack")


def test_an_outside_condition_is_polled(it):
    it.upgrade("poll").at("poll")
    it.outside.put("up")
    it.ready()


def test_a_slow_condition_that_stays_true_keeps_its_hold(it):
    it.upgrade("steady").at("steady")
    held = eventually(lambda: it.record().run.entries["steady"].held)
    consistently(lambda: it.record().run.entries["steady"].held == held, 2)


def test_what_no_watch_covers_is_polled_only_for_an_open_action(it):
    it.upgrade("reading").shows("Reconciling", "AwaitingApproval")
    audit = it.cluster.audit()
    consistently(lambda: not [each for each in audit.requests(it.namespace) if each.resource == "secrets"], 11)
    it.approve().says("Reconciling", "is at login")
    it.cluster.create(manifest(SECRET, "login", it.namespace))
    it.ready()


def test_actions_in_tasks_are_done_in_turn(it):
    it.upgrade("gathered").ready()
    assert it.did() == ["one", "two", "three", "four"]


def test_a_sleep_keeps_its_deadline(it):
    it.upgrade("nap").at("nap")
    it.skip(3000)
    it.edit(label="y")
    consistently(lambda: not it.did(), A_MOMENT)
    it.skip(600)
    it.ready()


def test_a_window_opens_in_its_time_zone(it):
    later = datetime.now(ZoneInfo("Asia/Tokyo")) + timedelta(hours=5)
    it.upgrade("night", label=f"{later.minute} {later.hour} * * *").at("night")
    it.skip(4 * 3600)
    consistently(lambda: not it.did(), A_MOMENT)
    it.skip(3600)
    it.ready()


def test_an_approval_counts_only_for_its_run_and_once_it_was_asked_for(it):
    run = it.upgrade("ask", "hold-backup").at("backup")
    it.annotate({"perdure.io/approve": f"{run.id}/go"})
    it.outside.take("hold-backup")
    said = it.shows("Reconciling", "AwaitingApproval")
    assert "Move from 1 to 2?" in said and f"perdure.io/approve={run.id}/go" in said
    consistently(lambda: it.versions() == "21", A_MOMENT)
    it.approve().ready()
    it.edit(version="3").at("go")
    consistently(lambda: it.versions() == "32", A_MOMENT)
    it.skip(3600)
    assert "go: it timed out" in it.shows("Stalled", "RolledBack")


@pytest.mark.parametrize(("script", "before", "after"), [("guarded", "mute", ["unmute"]), ("stubborn", "first", [])])
def test_no_block_gets_past_a_wait(it, script, before, after):
    it.upgrade(script).at("go")
    consistently(lambda: it.did() == [before], A_MOMENT)
    it.approve().ready()
    assert it.did() == [before, *after, "after"]


def test_each_keeps_so_many_items_going(it):
    it.upgrade("spread", "hold-drain-p", "hold-fill-r")
    eventually(lambda: it.began("fill-r"))
    consistently(lambda: it.did() == ["drain-q", "fill-q", "drain-r"] and not it.began("drain-s"), A_MOMENT)
    it.outside.take("hold-drain-p")
    eventually(lambda: "fill-s" in it.did())
    assert "after" not in it.did()
    it.outside.take("hold-fill-r")
    it.ready()


def test_after_a_failure_no_item_begins_and_those_that_have_begun_end(it):
    it.upgrade("spread", "hold-drain-p", "refuse-fill-q")
    eventually(lambda: it.began("fill-q") and it.record().run.entries["fill-q"].error)
    it.outside.take("hold-drain-p")
    it.shows("Stalled", "RolledBack")
    assert it.did() == ["drain-q", "drain-p", "fill-p", "undo-drain-q", "undo-drain-p"]


def test_an_item_without_an_action_hides_no_later_one(it):
    it.upgrade("gap", "hold-drain-p", "hold-drain-r", "refuse-drain-p")
    eventually(lambda: it.began("drain-r"))
    it.outside.take("hold-drain-p")
    eventually(lambda: it.record().run.entries["drain-p"].error)
    it.outside.take("hold-drain-r")
    it.shows("Stalled", "RolledBack")
    assert it.did() == ["drain-r", "fill-r", "undo-drain-r", "undo-drain-p"]


def test_a_conflict_over_other_fields_repeats_no_call(it):
    it.upgrade("once", "hold-switchover")
    eventually(lambda: it.began("switchover"))
    it.mark("yes")
    it.outside.take("hold-switchover")
    it.ready()
    assert (it.did(), it.child(CONFIG_MAP, "it-a")["data"]["role"]) == (["switchover"], "primary")


def test_plain_json_is_a_result_whatever_the_annotation_says(it):
    it.upgrade("loose").ready()
    assert it.did() == ["[{'n': 1}, ['x']]"]


def test_a_bug_does_not_use_up_a_finally_block(it):
    it.upgrade("fenced").says("Reconciling", "KeyError")
    it.edit(label="fixed").ready()
    assert it.did() == ["fence", "unfence", "handle", "tidy"]


def test_children_are_repaired_during_a_long_action(it):
    it.upgrade("threaded", "hold-copy")
    eventually(lambda: it.began("copy"))
    it.cluster.delete(CONFIG_MAP, "it-a", it.namespace)
    eventually(lambda: it.versions() == "11")
    it.outside.take("hold-copy")
    it.ready()
    assert len(it.began("copy")) == 1


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("twice", "two actions are named same"),
        ("shapeless", "the result of the action open is a object"),
        ("large", "the result of the action dump is over 4 kB"),
        ("leaky", "the result of the action connect holds a Secret's value"),
        ("hasty", "run.sleep"),
        ("meddling", "meddle"),
    ],
)
def test_a_mistake_is_named_and_the_run_can_be_aborted(it, script, said):
    it.cluster.create(manifest(SECRET, "login", it.namespace, stringData={"password": "hunter2hunter2"}))
    it.upgrade(script)
    assert said in it.shows("Stalled", "ControllerBug")
    assert "hunter2" not in str(it.get()) and not {"second", "after"} & set(it.did())
    it.abort()
    it.shows("Stalled", "RolledBack")


def test_a_function_that_blocks_the_event_loop_is_named(it):
    assert "fleets.upgrade blocks the event loop" in it.upgrade("blocking").shows("Stalled", "ControllerBug")
    it.edit(script="roll")


def test_a_bug_is_shown_and_retried_and_undoes_nothing(it):
    it.upgrade("buggy")
    assert "fleets.py" in it.says("Reconciling", "KeyError")["message"]
    it.edit(label="fixed").ready()
    assert it.did() == ["backup", "switch"]
