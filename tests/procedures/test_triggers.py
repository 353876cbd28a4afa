"""When a run begins."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from perdure.base.cron import next_time
from perdure.testing import consistently, eventually
from tests.procedures import fleets
from tests.procedures.fleets import Seed
from tests.procedures.subjects import A_MOMENT, Subject

DAY = 86400
YEARLY = "0 0 29 2 *"


def test_a_new_object_runs_only_what_is_for_its_creation(it):
    assert (it.settled(version="5").versions(), it.did()) == ("55", [])
    seed = Subject(it.kit, model=Seed).settled()
    seed.edit(version="2").ready()
    assert seed.did() == ["None to {'version': '1'}", "{'version': '1'} to {'version': '2'}"]


def test_an_object_that_has_been_looked_after_is_not_new(it):
    seed = Subject(it.kit, model=Seed)
    seed.manifest["metadata"]["finalizers"] = [fleets.seed.finalizer]
    assert seed.settled().did() == []


def test_an_effect_that_would_miss_a_milestone_is_a_named_mistake(it):
    assert "`inputs=`" in Subject(it.kit, model=Seed).set(label="sly").shows("Stalled", "ControllerBug")


def test_a_queued_run_that_is_aborted_does_nothing(it):
    it.settled(script="settling").edit(layout="2").at("done", "migrate")
    it.edit(version="2").says("Reconciling", "waits for run")
    it.abort()
    assert (it.ended().outcome, it.did()) == ("aborted", ["migrate"])


def test_new_inputs_begin_a_run_while_the_ensure_steps_are_not_done(it):
    it.set(version="X", script="final").says("Reconciling", "crashing")
    it.edit(version="2").at("a")
    eventually(lambda: it.versions() == "2X")


def test_a_run_finishes_with_its_own_inputs(it):
    it.upgrade("roll", "hold-drain").at("drain")
    it.edit(version="3").edit(version="4")
    it.outside.take("hold-drain")
    it.ready()
    assert [each for each in it.did() if "switch" in each] == ["switch-2", "switch-4"]


def test_each_new_request_counts_once(it):
    it.settled()
    for count in range(1, 6):
        it.annotate({"perdure.io/start": f"nightly/{count}"})
        it.ended("nightly", count)
    it.annotate({"perdure.io/start": "nightly/1"})
    consistently(lambda: it.did() == ["dump"] * 5, A_MOMENT)


def test_a_schedule_can_be_changed_again_and_again(it):
    for minute in range(6):
        it.settled(backups=f"{minute} 0 29 2 *")


def test_a_request_for_no_procedure_is_answered(it):
    it.settled().annotate({"perdure.io/start": "nighty/1"})
    assert "nightly" in eventually(lambda: it.events("UnknownProcedure"))[0]["message"]


def test_of_several_missed_times_one_is_made_up(it):
    it.settled(backups=YEARLY).skip(13 * 365 * DAY)
    assert it.ended("nightly").trigger == "schedule"
    consistently(lambda: it.did() == ["dump"], A_MOMENT)


def test_a_time_that_comes_during_its_own_run_is_made_up_afterwards(it):
    it.settled("hold-dump", backups=YEARLY).skip(5 * 365 * DAY)
    it.at("dump", "nightly")
    it.ready()
    it.skip(9 * 365 * DAY)
    it.outside.take("hold-dump")
    it.ended("nightly", 2)
    consistently(lambda: it.did() == ["dump", "dump"], A_MOMENT)


def test_a_failed_backup_is_an_event_and_leaves_the_object_ready(it):
    it.settled("refuse-dump").annotate({"perdure.io/start": "nightly/1"})
    assert "not possible" in eventually(lambda: it.events("ProcedureFailed"))[0]["message"]
    consistently(lambda: it.says("Ready", "")["status"] == "True", A_MOMENT)


@pytest.mark.parametrize("spec", [{"backups": "61 * * * *"}, {"backups": YEARLY, "zone": "Mars/Olympus"}])
def test_a_bad_schedule_is_named_and_stops_nothing_else(it, spec):
    assert [*spec.values()][-1] in it.set(**spec).shows("Stalled", "InvalidSchedule")
    it.edit(version="2")
    eventually(lambda: it.versions() == "22")
    it.edit(backups=None).ready()


@pytest.mark.parametrize("start", ["2027-03-27 12:00", "2027-10-30 12:00"])
@pytest.mark.parametrize("cron", ["30 2 * * *", "*/60 2 * * *"])
def test_a_clock_change_neither_skips_nor_doubles_a_time(start, cron):
    zone, days = ZoneInfo("Europe/Berlin"), []
    at = (first := datetime.fromisoformat(start).replace(tzinfo=zone)).timestamp()
    for _ in range(3):
        at = next_time(cron, zone.key, at) + 1
        days.append((datetime.fromtimestamp(at, zone).date() - first.date()).days)
    assert days == [1, 2, 3]


def test_procedures_overlap_unless_they_are_of_one_group(it):
    run = it.upgrade("ask").at("go")
    it.edit(layout="2").annotate({"perdure.io/start": "nightly/1"})
    it.ended("nightly")
    it.says("Reconciling", f"waits for run {run.id}")
    assert "migrate" not in it.did()
    it.approve().approve("done", "migrate").ready()


def test_runs_take_turns_under_a_limit(it):
    others = [Subject(it.kit, name, it.namespace).settled() for name in ("second", "third")]
    it.settled().edit(layout="2").at("done", "migrate")
    for each in others:
        each.edit(layout="2").shows("Reconciling", "Queued")
        eventually(lambda: each.record("migrate").run.ticket)  # noqa: B023
    it.delete()
    others[0].at("done", "migrate")
    consistently(lambda: not others[1].did(), A_MOMENT)
    for each in others:
        each.approve("done", "migrate").ready()
