"""No call for an object begins while an earlier one can still be running."""

import asyncio
import threading

import pytest

from perdure import annotations_of
from perdure.engine.calls import ANSWER_SECONDS
from perdure.engine.threads import Threads
from perdure.testing import consistently, eventually
from tests.engine.slips import Slip, start
from tests.runtime.temporal.gate import Gate
from tests.sdk.things import Thing

NEVER_TWO = [("begin",), ("end",), ("undo",)]


def claims(it):
    return [text for name, text in annotations_of(it.get()).items() if ".running." in name]


def hanging(kit):
    it = Thing(kit, Slip)
    it.outside.put("hold")
    it.set()
    eventually(lambda: claims(it))
    return it


def test_another_replica_waits_for_a_call_whose_process_has_lost_temporal(kit):
    with Gate(kit.lab.temporal_address) as gate:
        cut_off = start(kit, f"--temporal-address={gate.address}")
        doomed, kept = hanging(kit), hanging(kit)
        start(kit)
    kit.cluster.delete(doomed.manifest)
    for it in (doomed, kept):
        it.says("Reconciling", "an earlier call of step provide may still be running on")
    consistently(lambda: doomed.outside.journal() == kept.outside.journal() == [("begin",)], ANSWER_SECONDS + 2)
    doomed.outside.take("hold")
    kept.outside.take("hold")
    eventually(lambda: doomed.get() is None)
    kept.ready()
    cut_off.kill()
    assert doomed.outside.journal() == NEVER_TWO
    assert kept.outside.journal()[:2] == NEVER_TWO[:2] and not claims(kept)


def test_a_call_that_lands_after_its_process_was_taken_for_dead_is_undone(kit):
    frozen = start(kit)
    it = hanging(kit)
    frozen.freeze()
    start(kit)
    kit.cluster.delete(it.manifest)
    eventually(lambda: it.get() is None, 150)  # each poll that the frozen one has left open can swallow a task
    it.outside.take("hold")
    frozen.thaw()
    eventually(lambda: it.outside.journal() == [("begin",), ("undo",), ("end",), ("undo",)])
    assert not it.outside.has("thing")


@pytest.mark.parametrize(("full", "free"), [("long", "short"), ("long", "deletion"), ("short", "deletion")])
def test_calls_that_hang_starve_no_other_sort_and_no_other_controller(full, free):
    released = threading.Event()

    async def call(threads, lane, function):
        async with threads.turn(function, lane) as turn:
            return await turn.run()

    async def run():
        ours, theirs = Threads(), Threads()
        hung = [asyncio.create_task(call(ours, full, released.wait)) for _ in range(150)]
        await asyncio.sleep(0)
        try:
            return await asyncio.wait_for(asyncio.gather(call(ours, free, int), call(theirs, full, int)), 30)
        finally:
            released.set()
            await asyncio.gather(*hung)

    assert asyncio.run(run()) == [0, 0]
