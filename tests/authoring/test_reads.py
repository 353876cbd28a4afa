"""A read denies nothing that exists, and what a step has read wakes it."""

import asyncio

import pytest

from perdure import Key, Waiting, Watch, children, step
from perdure.apis.builtin import CONFIG_MAP, SECRET, SERVICE_ACCOUNT
from tests.authoring.passes import Kiosk
from tests.support import manifest


def nobody(view, obj):
    return []


@pytest.mark.parametrize(
    "watches",
    [
        [],
        [Watch(CONFIG_MAP, name="another")],
        [Watch(CONFIG_MAP, namespace="default")],
        [Watch(CONFIG_MAP, labels={"a": None})],
    ],
)
def test_an_object_outside_the_watches_is_found(passes, cluster, watches):
    @children(CONFIG_MAP)
    async def copy(ctx):
        return {"data": (await ctx.get(CONFIG_MAP, "source"))["data"]}

    it = passes(copy, watches=watches)
    cluster.create(manifest(CONFIG_MAP, "source", it.namespace, data={"a": "1"}))
    it.run()
    assert it.data(CONFIG_MAP) == {"a": "1"}


def test_a_list_beside_children_has_the_users_objects_and_a_class_gives_models(passes, cluster):
    @children(CONFIG_MAP)
    async def index(ctx):
        (kiosk,) = await ctx.list(Kiosk)
        assert kiosk == await ctx.get(Kiosk, "it") and await ctx.get(Kiosk, "absent") is None
        return {"data": {each["metadata"]["name"]: str(kiosk.spec.version) for each in await ctx.list(CONFIG_MAP)}}

    it = passes(index)
    cluster.create(manifest(CONFIG_MAP, "source", it.namespace))
    it.run()
    assert it.data(CONFIG_MAP) == {"source": "1"}


@pytest.mark.parametrize(
    ("read", "watches"),
    [
        (lambda ctx: ctx.get(SERVICE_ACCOUNT, "robot"), []),
        (lambda ctx: ctx.list(SERVICE_ACCOUNT), []),
        (lambda ctx: ctx.get(SERVICE_ACCOUNT, "robot"), [Watch(SERVICE_ACCOUNT)]),
        (lambda ctx: ctx.list(SERVICE_ACCOUNT), [Watch(SERVICE_ACCOUNT)]),
        (lambda ctx: ctx.get(SERVICE_ACCOUNT, "robot"), [Watch(SERVICE_ACCOUNT, name="another", wakes=nobody)]),
        (lambda ctx: ctx.get(SERVICE_ACCOUNT, "robot"), [Watch(SERVICE_ACCOUNT, wakes=nobody)]),
    ],
)
@pytest.mark.parametrize("waits", [True, False])
def test_a_change_of_what_no_watch_covers_wakes_the_object(passes, cluster, monkeypatch, read, watches, waits):
    monkeypatch.setattr("perdure.engine.lookout._ROUND_SECONDS", 0)
    monkeypatch.setattr("perdure.engine.lookout._REQUEST_SECONDS", 0)
    runs, woken = [], []

    @step
    async def look(ctx):
        runs.append(await read(ctx))
        if waits:
            raise Waiting("there is no robot")

    async def wake(key, *_):
        woken.append((key, bool(it.get(SERVICE_ACCOUNT, "robot"))))
        return True

    async def until_woken():
        await it._list()
        while not woken:
            await asyncio.sleep(0)

    it = passes(look, watches=watches)
    looking = it._loop.get_loop().create_task(it.binding.lookout.run(wake))
    it.run()
    cluster.create(manifest(SERVICE_ACCOUNT, "robot", it.namespace))
    it._loop.run(asyncio.wait_for(until_woken(), 30))
    looking.cancel()
    assert woken == [(it.key, True)] and len(runs) == 1


def test_a_change_while_the_step_runs_wakes_it_again(passes, cluster, monkeypatch):
    monkeypatch.setattr("perdure.engine.lookout._ROUND_SECONDS", 0)
    woken = asyncio.Event()

    @step
    async def slow(ctx):
        await ctx.get(SERVICE_ACCOUNT, "robot")
        cluster.create(manifest(SERVICE_ACCOUNT, "robot", it.namespace))
        await it._list()

    async def wake(*_):
        woken.set()
        return True

    it = passes(slow, watches=[Watch(SERVICE_ACCOUNT)])
    looking = it._loop.get_loop().create_task(it.binding.lookout.run(wake))
    it.run()
    assert it._loop.run(asyncio.wait_for(woken.wait(), 30))
    looking.cancel()


def test_what_a_watch_covers_is_not_polled(passes):
    @children(SECRET)
    async def own(ctx):
        await ctx.get(SECRET, "it")
        await ctx.get(CONFIG_MAP, "absent")
        return {}

    it = passes(own, watches=[Watch(CONFIG_MAP, wakes=lambda view, obj: [Key.of(obj)])])
    it.run()
    outlook = it.outlook()
    assert (outlook.work, outlook.after) == (None, None)


def test_a_fingerprint_follows_the_content_and_that_of_a_secret_cannot_be_looked_up(passes, cluster):
    @children(CONFIG_MAP)
    async def prints(ctx):
        places = [(CONFIG_MAP, "a"), (CONFIG_MAP, "b"), (SECRET, "a"), (SECRET, "b")]
        return {"data": {str(n): await ctx.fingerprint(*place) for n, place in enumerate(places)}}

    def taken():
        it.run()
        return list(it.data(CONFIG_MAP).values())

    it = passes(prints)
    for kind in (CONFIG_MAP, SECRET):
        for name in "ab":
            cluster.create(manifest(kind, name, it.namespace, data={"pin": "MQ=="}))
    before = taken()
    assert before[0] == before[1] and len(set(before)) == 3
    for kind in (CONFIG_MAP, SECRET):
        it.annotate({"team": "a"}, kind, "a")
        cluster.patch(kind, "b", it.namespace, {"data": {"pin": "Mg=="}})
    assert [was == now for was, now in zip(before, taken(), strict=True)] == [True, False, True, False]
