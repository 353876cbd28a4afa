"""Which objects are woken, on a cache that is filled by hand."""

import asyncio
import time
from contextlib import asynccontextmanager
from functools import reduce
from types import SimpleNamespace

import pytest

from perdure import Controller, Key, Workflow, step
from perdure.apis.builtin import CONFIG_MAP, SERVICE
from perdure.durable.messages import PassRecord, Standing, Wake
from perdure.objects.fields import change_of
from perdure.runtime.wakes.audit import Audit
from perdure.runtime.wakes.backlog import BATCH
from perdure.runtime.wakes.dispatcher import Dispatcher
from perdure.runtime.wakes.queue import Entry, Queue
from perdure.runtime.wakes.router import Router
from perdure.runtime.wakes.unheard import Unheard
from tests.support.cache import bound
from tests.support.marker import MARKER

READY = ("Ready", "", "", False)


def put(binding, kind, name, version=1, **fields):
    obj = {"metadata": {"namespace": "a", "name": name, "uid": name, "resourceVersion": str(version)}, **fields}
    binding.informers[kind].store.put(Key.of(obj), obj)
    return obj


async def nothing_runs(key):
    return frozenset()


async def nothing_waits():
    return 0


@asynccontextmanager
async def dispatching(hand_over=None, waiting=nothing_waits, controller=MARKER):
    """Gives the binding, the dispatcher, the router, and a function that returns whom they have woken."""
    woken = []

    async def send(key, _):
        woken.append(key)
        return True

    async def drained():
        while len(dispatcher.queue):
            await asyncio.sleep(0)
        return woken

    async with bound(controller) as binding:
        dispatcher = Dispatcher(binding, send, hand_over or send, Unheard(nothing_runs), waiting)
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


def end_pass(dispatcher, key, phase, *, last=False):
    dispatcher.passed(Standing(key=key, phase=phase), PassRecord(began=0, phase=phase), {}, 0, last)


async def taken_up():
    """A rehearsal against a filled cache waits for nothing, so the senders need only a few turns of the loop."""
    for _ in range(20):
        await asyncio.sleep(0)


@pytest.fixture
def patient(monkeypatch):
    """No hold runs out by itself, however slow the machine is."""
    monkeypatch.setattr("perdure.runtime.wakes.dispatcher._HOLD", 600)


@pytest.mark.parametrize(("phase", "last"), [("Ready", True), ("Gone", False)])
def test_a_held_wake_is_not_sent_into_the_end_of_a_run(patient, phase, last):
    async def run():
        async with dispatching() as (binding, dispatcher, _, drained):
            put(binding, CONFIG_MAP, "unsettled")
            dispatcher.busy(key)
            dispatcher.queue.put(key, Entry(Wake(), echo=True))
            await taken_up()
            ended = time.monotonic()
            end_pass(dispatcher, key, phase, last=last)
            return await drained(), time.monotonic() - ended

    key = Key("a", "unsettled")
    woken, waited = asyncio.run(run())
    assert woken == [key]
    assert waited >= 0.1


@pytest.mark.parametrize(("phase", "wakes"), [("Gone", 0), ("Deleting", 1)])
def test_a_vanished_object_is_woken_only_if_the_pass_at_work_leaves_its_run_open(patient, phase, wakes):
    async def run():
        async with dispatching() as (_, dispatcher, router, drained):
            dispatcher.roster.note(key, READY)
            dispatcher.busy(key)
            router.changed(CONFIG_MAP, {"metadata": {"namespace": key.namespace, "name": key.name}}, None)
            await taken_up()
            assert len(dispatcher.queue) == 1
            end_pass(dispatcher, key, phase)
            return await drained()

    key = Key("a", "vanished")
    assert asyncio.run(run()) == [key] * wakes


def test_a_new_spec_does_not_wait_for_the_pass_at_work(patient):
    async def run():
        async with dispatching() as (binding, dispatcher, _, drained):
            put(binding, CONFIG_MAP, "edited")
            dispatcher.busy(key)
            dispatcher.queue.put(key, Entry(Wake(urgent=True)))
            return await asyncio.wait_for(drained(), 30)

    key = Key("a", "edited")
    assert asyncio.run(run()) == [key]


@pytest.mark.parametrize(("accepted", "signals"), [(True, 0), (False, 1)])
def test_an_update_that_is_not_accepted_is_followed_by_a_signal(accepted, signals):
    async def hand_over(key, _):
        updated.append(key)
        return accepted

    async def run():
        async with dispatching(hand_over) as (binding, dispatcher, _, drained):
            put(binding, CONFIG_MAP, "idle")
            end_pass(dispatcher, key, "Ready")
            dispatcher.queue.put(key, Entry(Wake()))
            await taken_up()
            return await drained()

    key, updated = Key("a", "idle"), []
    assert asyncio.run(run()) == [key] * signals
    assert updated == [key]


def test_slow_passes_that_updates_have_begun_hold_up_no_other_wake():
    async def run():
        async def hand_over(key, _):
            dispatcher.busy(key)
            await asyncio.Future()

        async with dispatching(hand_over) as (binding, dispatcher, _, drained):
            for name in (*map(str, range(50)), "new"):
                put(binding, CONFIG_MAP, name)
                if name != "new":
                    end_pass(dispatcher, Key("a", name), "Ready")
                dispatcher.queue.put(Key("a", name), Entry(Wake()))
            return await asyncio.wait_for(drained(), 30)

    assert asyncio.run(run()) == [Key("a", "new")]


def test_a_takeover_waits_for_temporal_s_backlog_and_a_live_change_does_not():
    async def run():
        asked, answer = asyncio.Event(), asyncio.Future()

        async def waiting():
            asked.set()
            return await answer

        async with dispatching(waiting=waiting) as (binding, dispatcher, router, drained):
            for number in range(2 * BATCH):
                put(binding, CONFIG_MAP, f"old-{number}")
            router.everything("a start")
            await asyncio.wait_for(asked.wait(), 30)
            put(binding, CONFIG_MAP, "new")
            dispatcher.queue.put(Key("a", "new"), Entry(Wake(urgent=True)))
            await taken_up()
            assert Key("a", "new") in dispatcher.roster.open and len(dispatcher.queue) == BATCH
            answer.set_result(0)
            return len(await asyncio.wait_for(drained(), 30))

    assert asyncio.run(run()) == 2 * BATCH + 1


@pytest.mark.parametrize(("last_seen", "wakes"), [(5, 0), (4, 1)])
def test_in_one_go_a_write_of_ours_hides_no_other_change_that_a_list_reports_with_it(last_seen, wakes):
    @step(remote=True)
    async def look_outside(ctx):
        await ctx.probe(dict)

    async def run():
        controller = Controller(
            "looker", CONFIG_MAP, Workflow("Looker", ensure=[look_outside], one_go=True), status=None
        )
        async with dispatching(controller=controller) as (binding, dispatcher, router, drained):
            versions = {each: put(binding, CONFIG_MAP, key.name, each, data={"n": str(each)}) for each in (4, 5, 6)}
            dispatcher.roster.note(key, READY)
            binding.wrote[key, change_of(versions[5], versions[6])] = None
            router.changed(CONFIG_MAP, versions[last_seen], versions[6])
            return await drained()

    key = Key("a", "shared")
    assert asyncio.run(run()) == [key] * wakes


def test_an_entry_that_is_kept_does_not_grow_with_the_events():
    entries = (Entry(Wake(), changes=frozenset([(None, ("uid", number))])) for number in range(1000))
    assert not reduce(Entry.merged, entries).changes


def test_the_audit_keeps_its_interval_after_a_long_list_that_disagrees(monkeypatch):
    class TwoOpen:
        async def open(self):
            for name in "xy":
                yield SimpleNamespace(standing=Standing(key=Key("a", name), phase="Ready"))

    async def rest(wanted, seconds):
        wanted.close()
        raise asyncio.CancelledError(seconds)

    async def run():
        async with dispatching() as (binding, dispatcher, router, _):
            dispatcher.roster.note(Key("a", "unlisted"), READY)
            with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError) as rested:
                patch.setattr(asyncio, "wait_for", rest)
                await Audit(binding, TwoOpen(), dispatcher.roster, 60).run(router)
            return rested.value.args

    monkeypatch.setattr("perdure.runtime.wakes.audit._AT_A_TIME", 1)
    monkeypatch.setattr("perdure.runtime.wakes.audit._REST", 1e12)
    assert asyncio.run(run()) == (60,)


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
