"""How far wakes may run ahead of the passes that they start."""

import asyncio

import pytest

from perdure import Key
from perdure.runtime.wakes.pacer import Pacer

FIRST, SECOND, THIRD = (Key("a", name) for name in ("first", "second", "third"))


async def full(patience=3600):
    """A pacer whose only place is taken by FIRST."""
    pacer = Pacer(ahead=1, patience=patience)
    for key in (FIRST, SECOND, THIRD):
        pacer.passed(key, "Ready")
    await pacer.admit(FIRST)
    return pacer


async def admitted(*tasks):
    for _ in range(5):
        await asyncio.sleep(0)
    return [task.done() for task in tasks]


def test_a_wake_waits_until_the_pass_of_an_earlier_one_has_begun():
    async def run():
        pacer = await full()
        tasks = [asyncio.create_task(pacer.admit(key)) for key in (SECOND, THIRD)]
        assert await admitted(*tasks) == [False, False]
        for _ in range(2):  # each activity of a pass says so
            pacer.release(FIRST)
        assert await admitted(*tasks) == [True, False]

    asyncio.run(run())


def test_a_pass_that_begins_elsewhere_holds_up_others_only_for_a_while():
    async def run():
        pacer = await full(patience=0.01)
        waiting = asyncio.create_task(pacer.admit(SECOND))
        assert (await asyncio.wait([waiting], timeout=30))[0] == {waiting}

    asyncio.run(run())


@pytest.mark.parametrize("phase", [None, "Retrying", "Reconciling", "Gone"])
def test_a_workflow_that_does_not_idle_here_is_woken_at_once(phase):
    async def run():
        pacer, other = await full(), Key("a", "other")
        if phase:
            pacer.passed(other, "Ready")
            pacer.passed(other, phase)
        assert await admitted(asyncio.create_task(pacer.admit(other))) == [True]

    asyncio.run(run())
