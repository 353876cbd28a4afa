"""Which objects are woken, on a cache that is filled by hand."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from perdure import ApiError, Controller, Index, Key, Waiting, Watch, Workflow, step
from perdure.access import Write
from perdure.apis.builtin import CONFIG_MAP, SECRET, SERVICE
from perdure.engine.repeats import Fights
from perdure.engine.running import judge
from perdure.runtime.audit import Audit
from perdure.runtime.dispatcher import Dispatcher
from perdure.runtime.router import Router
from tests.cache import bound

READY = ("Ready", "", "", False)


@step
async def mark(ctx):
    await ctx.update(ctx.kind, ctx.raw, {"data": {"marked": "yes"}})


@step
async def remove(ctx):
    await ctx.delete(ctx.kind, ctx.raw)


MARKER = Controller(
    "marker",
    CONFIG_MAP,
    Workflow("Marker", ensure=[mark], sweep=[remove]),
    watches=[Watch(SERVICE, wakes=lambda _, service: [Key.of(service)._replace(kind="Service")])],
    status=None,
)


def put(binding, kind, name, version=1, **fields):
    obj = {"metadata": {"namespace": "a", "name": name, "uid": name, "resourceVersion": str(version)}, **fields}
    binding.informers[kind].store.put(Key.of(obj), obj)


@asynccontextmanager
async def dispatching():
    """Gives the binding, the dispatcher, the router, and a function that returns whom they have woken."""
    woken = []

    async def send(key, _):
        woken.append(key)
        return True

    async def drained():
        while len(dispatcher.queue):
            await asyncio.sleep(0)
        return woken

    async with bound(MARKER) as binding:
        dispatcher = Dispatcher(binding, send)
        task = asyncio.create_task(dispatcher.run())
        with Router(binding, dispatcher.queue) as router:
            yield binding, dispatcher, router, drained
        task.cancel()


def test_one_unsettled_object_among_many_is_the_only_one_woken():
    async def run():
        async with dispatching() as (binding, dispatcher, router, drained):
            put(binding, CONFIG_MAP, "unsettled")
            for number in range(200):
                put(binding, CONFIG_MAP, f"settled-{number}", data={"marked": "yes"})
            dispatcher.roster.replace({Key.of(each): READY for each in binding.all(CONFIG_MAP)}, 0)
            router.everything("a start")
            return await drained()

    assert asyncio.run(run()) == [Key("a", "unsettled")]


def test_the_audit_starts_a_sweep_that_temporal_has_lost():
    class NothingOpen:
        async def open(self):
            for run in ():
                yield run

    async def run():
        async with dispatching() as (binding, dispatcher, router, drained):
            put(binding, SERVICE, "orphan")
            audit = asyncio.create_task(Audit(binding, NothingOpen(), dispatcher.roster, 60).run(router))
            await asyncio.wait_for(dispatcher.roster.listed.wait(), 30)
            audit.cancel()
            return await drained()

    assert asyncio.run(run()) == [Key("a", "orphan", "Service")]


def test_a_denied_clean_up_is_retried_though_a_denied_write_is_not():
    denial = ApiError("delete Service a/b", 400, "admission webhook denied the request")
    outcomes = [judge(MARKER, "remove", denial, cleaning=cleaning).problem.outcome for cleaning in (False, True)]
    assert outcomes == ["refused", "failed"]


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


def test_an_index_that_fails_on_a_secret_does_not_quote_it(caplog):
    index = Index(SECRET, lambda secret: [b"\xffhunter2-value".decode()])
    assert index.of({"metadata": {"name": "login"}}) == frozenset()
    assert caplog.messages == ["cannot index Secret login: UnicodeDecodeError"]
