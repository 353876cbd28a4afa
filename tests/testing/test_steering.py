"""The kit's help with procedures. No test here waits for anything but through the kit."""

import time
from datetime import UTC, datetime

import pytest

from perdure.apis.builtin import STATEFUL_SET
from perdure.objects.runs import clock
from perdure.testing import Kit, last_run
from perdure.testing.runs import open_actions, open_runs
from tests.testing.fleets import BAD, DAY, HOUR, Fleet, fleet, held_for


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("outside")


@pytest.fixture(scope="module")
def operator(lab, outside):
    with Kit(lab) as kit:
        yield kit.run("tests.testing.fleets:rolling,tests.testing.fleets:brisk", "--outside", outside)


@pytest.fixture
def upgrading(kit, operator, ns):
    def begin(version="2", controller="rolling"):
        kit.ready(kit.cluster.apply(fleet(ns, controller)))
        return kit.cluster.patch(Fleet.KIND, "it", ns, {"spec": {"version": version}})

    return begin


def versions(kit, ns):
    ships = kit.cluster.list(STATEFUL_SET, ns)
    return [ship["spec"]["template"]["spec"]["containers"][0]["image"].removeprefix("ship:") for ship in ships]


def where(kit, it):
    return [name for run in open_runs(kit.cluster.get(it)) for name in open_actions(run)]


def test_ready_plays_the_kubelet_through_a_rolling_upgrade(kit, upgrading, ns):
    it = kit.ready(upgrading(controller="brisk"))
    assert (last_run(it, "upgrade").outcome, versions(kit, ns)) == ("succeeded", ["2", "2"])


def test_time_that_is_skipped_before_a_wait_has_begun_counts_for_it(kit, upgrading, ns):
    kit.skip(it := upgrading(), HOUR - 300)
    assert (where(kit, it), versions(kit, ns)) == (["soak-a"], ["2", "1"])
    kit.skip(it, 600)
    assert (where(kit, it), versions(kit, ns)) == (["soak-b"], ["2", "2"])
    kit.skip(it, 5 * HOUR)  # far beyond the timeout, which the hold comes before
    assert where(kit, it) == ["go"]
    assert clock(kit.cluster.get(it)) - time.time() == pytest.approx(6 * HOUR + 300, abs=1)
    kit.approve(it, "go")
    assert last_run(kit.ready(it), "upgrade").outcome == "succeeded"


def test_a_condition_that_stays_false_times_out_in_skipped_time(kit, upgrading, outside, ns):
    (outside / ns).mkdir()
    (outside / ns / "sick").touch()
    kit.skip(it := upgrading(), 2 * HOUR)
    assert last_run(kit.cluster.get(it), "upgrade").cause == "soak-a: it timed out"
    assert versions(kit, ns) == ["1", "1"]


def test_a_milestone_can_be_stopped_at_and_timed_out(kit, upgrading, ns):
    kit.time_out(it := upgrading(), "a")
    run = kit.ended(it, "upgrade")
    assert (run.outcome, list(run.entries), versions(kit, ns)) == ("failed", ["a"], ["1", "1"])
    assert run.cause.startswith("a: it timed out")

    kit.start(it, "upgrade")
    again = kit.at(it, "a")
    kit.abort(it, "upgrade")
    run = kit.ended(it, "upgrade")
    assert (run.id, run.trigger, run.outcome) == (again, "request", "aborted")


def test_hurrying_gets_past_every_wait(kit, upgrading, outside, ns):
    run = kit.ended(upgrading(BAD), "upgrade", hurry=True)
    assert (run.cause, held_for(outside, ns)) == ("switch: the version is bad", {})
    assert [name for name, entry in run.entries.items() if entry.undone] == ["a", "b", "switch"]


def test_each_scheduled_time_has_its_run_unless_no_operator_is_there(kit, operator, outside, ns):
    far_off = (datetime.now(UTC).hour + 12) % 24
    it = kit.cluster.apply(fleet(ns, "rolling", backups=f"0 {far_off} * * *"))
    kit.skip(it, 3 * DAY)
    assert len(held_for(outside, ns)) == 3

    operator.kill()
    kit.skip(it, 7 * DAY)
    operator.start()
    assert kit.ended(it, "nightly").trigger == "schedule"
    kit.start(it, "nightly")
    kit.start(it, "nightly")
    assert kit.ended(it, "nightly").trigger == "request"
    assert len(held_for(outside, ns)) == 3 + 1 + 2


def test_a_wait_in_vain_says_where_the_run_is(kit, upgrading):
    kit.at(it := upgrading(), "soak-a")
    with pytest.raises(AssertionError, match=r"no run is at go\. Run upgrade-1-\w+ is at soak-a\."):
        kit.at(it, "go", timeout=0)
    with pytest.raises(ValueError, match="has no procedure 'upgrde': it has upgrade, nightly"):
        kit.start(it, "upgrde")
    with pytest.raises(ValueError, match="only goes forward"):
        kit.skip(it, -1)
