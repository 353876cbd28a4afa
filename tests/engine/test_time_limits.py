import asyncio

import pytest

from perdure import ApiError, Controller, Key, Workflow, step
from perdure.apis.builtin import CONFIG_MAP
from perdure.durable.messages import Task
from perdure.engine import activity
from perdure.engine.attempts import Pulse
from perdure.kube.transport import Route, failures
from tests.engine.local import run_local
from tests.support.cache import bound


@step
async def hang(ctx):
    await ctx.probe(asyncio.Event().wait)


async def note(ctx, report):
    await ctx.probe(lambda: reported.extend(report.problems))


reported = []


def test_a_step_that_runs_inside_the_plan_is_blamed_for_its_own_timeout_and_reported(monkeypatch):
    monkeypatch.setattr(activity, "STEP_SECONDS", 0.5)

    async def run():
        controller, key = Controller("slow", CONFIG_MAP, Workflow("Slow", ensure=[hang]), status=note), Key("a", "b")
        async with bound(controller) as binding:
            binding.informers[CONFIG_MAP].store.put(key, {"metadata": {"namespace": "a", "name": "b", "uid": "u"}})
            return await run_local("plan", binding, Task(key=key), Pulse())

    plan = asyncio.run(run())
    assert [(each.step, each.message) for each in plan.problems] == [("hang", "it took longer than 0.5 s")]
    assert (plan.ran, reported) == (["hang"], plan.problems)


@pytest.mark.parametrize(("cancelled", "expected"), [(True, asyncio.CancelledError), (False, ApiError)])
def test_a_requests_timeout_does_not_swallow_a_cancellation(cancelled, expected):
    async def request():
        with pytest.raises(expected), failures("get", Route(None, None)):
            if cancelled:
                asyncio.current_task().cancel()
            raise TimeoutError

    async def run():
        task = asyncio.create_task(request())
        await asyncio.wait([task])
        return task.cancelled() or task.result()

    assert bool(asyncio.run(run())) is cancelled
