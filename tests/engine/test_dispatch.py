"""Which objects are woken, on a cache that is filled by hand."""

import asyncio
from contextlib import asynccontextmanager

from perdure import Key
from perdure.apis.builtin import CONFIG_MAP, SERVICE
from perdure.durable.messages import Wake
from perdure.runtime.audit import Audit
from perdure.runtime.dispatcher import Dispatcher
from perdure.runtime.queue import Entry, Queue
from perdure.runtime.router import Router
from tests.cache import bound
from tests.engine.marker import MARKER

READY = ("Ready", "", "", False)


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


def test_the_queue_coalesces_puts_live_changes_first_and_keeps_what_comes_meanwhile():
    async def run():
        queue, (old, new) = Queue(), (Key("", "old"), Key("", "new"))
        queue.put(old, Entry(Wake(causes=["start"]), live=False))
        for cause in "ab":
            queue.put(new, Entry(Wake(causes=[cause])))
        taken = [await queue.take()]
        queue.put(new, Entry(Wake(causes=["c"])))
        taken.append(await queue.take())
        queue.put_back(*taken[0], 0.01)
        taken.append(await queue.take())
        return [(key.name, entry.wake.causes) for key, entry in taken]

    assert asyncio.run(run()) == [("new", ["a", "b"]), ("old", ["start"]), ("new", ["a", "b", "c"])]
