"""What the engine makes of an error, a wait or a repeated write."""

import asyncio

import pytest

from perdure import ApiError, Controller, Failed, Key, Refused, Waiting, Workflow, step
from perdure.apis.builtin import CONFIG_MAP, SERVICE
from perdure.durable.messages import Task
from perdure.engine.attempts import Pulse
from perdure.engine.repeats import Fights
from perdure.engine.step import judge
from perdure.sdk.access import Write
from tests.engine.local import run_local
from tests.support.cache import bound
from tests.support.marker import MARKER


def test_a_denied_clean_up_is_retried_though_a_denied_write_is_not():
    denial = ApiError("delete Service a/b", 400, "admission webhook denied the request")
    live, going = {"metadata": {}}, {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}
    cases = ((CONFIG_MAP, live), (CONFIG_MAP, going), (SERVICE, live))
    assert [MARKER.gravest([denial], *case)[0] for case in cases] == ["refused", "failed", "failed"]


@pytest.mark.parametrize(("asked", "given"), [(-5, 1), (0, 1), (30, 30), (float("inf"), 365 * 86400), (None, None)])
def test_a_wait_is_never_a_hot_loop_and_never_overflows(asked, given):
    assert judge(MARKER, "mark", Waiting("not yet", after=asked)).after == given


def test_a_child_that_we_delete_ourselves_is_no_fight():
    owner, child = {"metadata": {"uid": "u"}}, {"metadata": {"namespace": "a", "name": "b"}}
    creation, fights = Write("create", CONFIG_MAP, None, child), Fights()
    for _ in range(10):
        fights.count(owner, creation)
    assert fights.heated(owner, creation)
    fights.forget(owner, Write("delete", CONFIG_MAP, child, {}))
    assert not fights.heated(owner, creation)


async def throw(error):
    raise error


async def one_by_one(ctx, errors):
    await ctx.each(errors, throw)


async def nested(ctx, errors):
    await ctx.each([errors[:2], errors[2:]], lambda some: ctx.each(some, throw))


async def side_by_side(ctx, errors):
    async with asyncio.TaskGroup() as tasks:
        for error in errors:
            tasks.create_task(throw(error))


@pytest.mark.parametrize("work", [one_by_one, nested, side_by_side])
@pytest.mark.parametrize(
    ("gravest", "outcome"),
    [
        (Waiting("it", after=7), "waiting"),
        (Refused("it"), "refused"),
        (ApiError("it", 422, "invalid"), "refused"),
        (Failed("it"), "failed"),
    ],
)
def test_the_gravest_error_is_reported_and_the_soonest_timer_survives(work, gravest, outcome):
    @step
    async def many(ctx):
        await work(ctx, [Waiting("a", after=60), gravest, Waiting("b", after=7), Waiting("c")])

    async def run():
        key = Key("a", "b")
        async with bound(Controller("many", CONFIG_MAP, Workflow("Many", ensure=[many]), status=reported)) as binding:
            binding.informers[CONFIG_MAP].store.put(key, {"metadata": {"namespace": "a", "name": "b", "uid": "u"}})
            return await run_local("plan", binding, Task(key=key), Pulse())

    async def reported(ctx, report):
        pass

    plan = asyncio.run(run())
    assert ([(each.outcome, each.message) for each in plan.problems], plan.after) == ([(outcome, str(gravest))], 7)
