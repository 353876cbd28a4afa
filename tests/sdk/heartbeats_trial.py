"""Long steps that live long enough for their heartbeats to slow down."""

import time

import pytest

from perdure.testing import consistently, eventually
from tests.sdk.gadgets import Build, Trip
from tests.sdk.test_long_steps import EVERY_PART, HALF, half_way


def beat(it):
    """The attempt, and when Temporal last heard of it."""
    (pending,) = it.pending()
    return pending.attempt, pending.last_heartbeat_time.ToMilliseconds() / 1000


@pytest.mark.timeout(400)
def test_with_slow_heartbeats_a_step_runs_on_is_cancelled_and_outlives_a_crash(kit, operator):
    """In one test, since the wait is the dear part."""
    build, trip, doomed = half_way(kit, Build), half_way(kit, Trip), half_way(kit, Trip)
    for it in (build, trip, doomed):
        eventually(lambda it=it: time.time() > beat(it)[1] + 10, 90)
    heard = set()
    consistently(lambda: heard.add(beat(build)) or not build.outside.journal("end"), 55)
    assert {attempt for attempt, _ in heard} == {1} and 2 <= len(heard) <= 3

    last = beat(doomed)
    eventually(lambda: beat(doomed) != last, 60)
    doomed.annotate({"perdure.io/suspend": "true"})
    eventually(lambda: doomed.outside.journal("end"), 20)  # the next beat is not due for 30 s

    operator.kill()
    for it in (build, trip):
        it.outside.take("hold")
    operator.start()
    for it in (build, trip):
        kit.ready(it.manifest, 120)
        assert it.outside.journal("part") == EVERY_PART
    assert build.outside.journal("begin") == [("begin", 0, 1), ("begin", HALF, 1)]
