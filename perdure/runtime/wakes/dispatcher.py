"""Wakes the queued objects that are not settled."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from perdure.base.recent import Buckets, Recent
from perdure.durable.messages import PassRecord, Standing, Subject, Versions, Wake
from perdure.engine.binding import Binding
from perdure.engine.leaving import is_awaited
from perdure.engine.plan import Outlook, make_plan, needs_repair
from perdure.engine.rehearsal import Rehearsal
from perdure.engine.step import look
from perdure.objects.fields import dig
from perdure.objects.kind import Json, Key
from perdure.runtime.wakes.backlog import Backlog
from perdure.runtime.wakes.pacer import Pacer
from perdure.runtime.wakes.queue import Entry, Queue
from perdure.runtime.wakes.roster import Gist, Roster
from perdure.runtime.wakes.unheard import Unheard
from perdure.telemetry import metrics

log = logging.getLogger(__name__)

_SENDERS = 16
_BURST, _WAKES_PER_SECOND = 30, 10  # for one object
_REPORTS, _REPORTS_PER_SECOND = 20, 1  # of a run's progress, which may be a thousand quick actions
_HOLD, _LONG_HOLD = 1.0, 5.0
_HANDOVER = 0.1
_GONE: Gist = ("Gone", "", "", False)

Send = Callable[[Key, Wake], Awaitable[bool]]
"""Delivers a wake, and returns whether it was accepted."""


class Dispatcher:
    """`hand_over` is the cheaper way to `send`, for a workflow that idles here. It lasts as long as the pass."""

    def __init__(
        self, binding: Binding, send: Send, hand_over: Send, unheard: Unheard, waiting: Callable[[], Awaitable[int]]
    ) -> None:
        self.queue = Queue()
        self._backlog = Backlog(self.queue, waiting)
        self.roster = Roster()
        self._binding, self._send, self._hand_over, self._unheard = binding, send, hand_over, unheard
        self._rate = Buckets(_BURST, _WAKES_PER_SECOND)
        self._reports = Buckets(_REPORTS, _REPORTS_PER_SECOND)
        self._pacer = Pacer()
        self._held_until: Recent[Key, float] = Recent(2000)
        self._versions: Recent[Key, Versions] = Recent(500)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._senders:
            self._senders.create_task(self._backlog.run())
            for _ in range(_SENDERS):
                self._senders.create_task(self._serve())

    def busy(self, key: Key) -> None:
        """A pass is at work here. Until it ends, the echoes of its writes would look like work left undone."""
        self._held_until[key] = time.monotonic() + _HOLD
        self._pacer.release(key)

    def passed(self, standing: Standing, record: PassRecord, versions: Versions, since: float, last: bool) -> None:
        """A pass has ended on this replica. If it is the `last` of its run, that is about to continue as new."""
        key, labels = standing.key, {"controller": self._binding.controller.name}
        self.roster.note(key, standing.gist)
        self._versions[key] = versions
        # A signal that meets the end of a run makes Temporal fail the run's last task, and repeat it.
        self._held_until[key] = time.monotonic() + (_HANDOVER if last or record.phase == "Gone" else 0)
        self._pacer.passed(key, "Reconciling" if last else record.phase)
        self._unheard.forget(key)
        self.queue.hasten(key)
        metrics.PASSES.add(1, {**labels, "phase": record.phase})
        if since and record.phase in ("Ready", "Deleting", "Gone"):
            metrics.CONVERGENCE.record(max(0, time.time() - since), labels)

    async def _serve(self) -> None:
        while True:
            key, entry = await self.queue.take()
            delay = _HOLD  # if this is cancelled or fails, the entry is kept
            try:
                delay = await self._dispatch(key, entry)
            finally:
                if delay:
                    self.queue.put_back(key, entry, delay)
                else:
                    self.queue.done(key)
            if not entry.live:
                await asyncio.sleep(0)  # a rehearsal never yields by itself

    async def _dispatch(self, key: Key, entry: Entry) -> float:
        """Returns the seconds after which to try again, or 0."""
        if (held := self._held_until.get(key, 0) - time.monotonic()) > 0 and not self._pressing(key, entry):
            return held
        if entry.progress and not entry.owed and (wait := self._reports.take(key)):
            return wait
        if not (entry.owed or await self._unsettled(key, entry)):
            return 0
        entry.owed = True
        if wait := self._rate.take(key):
            return wait
        if await self._unheard.covers(key, entry.wake):
            return _LONG_HOLD
        if await self._pacer.admit(key):
            self._senders.create_task(self._hand_over_or_keep(key, entry))
        elif await self._send(key, self._stamped(entry)):
            self._unheard.sent(key, entry.wake)
            if not entry.live:
                self._backlog.sent()
        else:
            return _HOLD
        return 0

    async def _hand_over_or_keep(self, key: Key, entry: Entry) -> None:
        """It has a task of its own, so that slow passes hold up no other wake."""
        accepted = False
        try:
            accepted = await self._hand_over(key, self._stamped(entry))
        finally:
            if not accepted:
                self._pacer.release(key)
                self.queue.put(key, entry)

    def _stamped(self, entry: Entry) -> Wake:
        return entry.wake.model_copy(update={"versions": self._binding.marks()})

    def _pressing(self, key: Key, entry: Entry) -> bool:
        """Whether a wake cannot wait for the pass. One for a vanished object can: that pass may well end the run."""
        cached = self._binding.get(self._binding.controller.kind, key.name, key.namespace)
        return entry.wake.urgent and (bool(key.kind) or cached is not None)

    async def _unsettled(self, key: Key, entry: Entry) -> bool:
        """Whether a wake would achieve anything. If so, the roster is told what to expect."""
        roster = self.roster
        rehearsal = Rehearsal(self._binding, key, self._versions.get(key, {}))
        rehearsal.checking = not entry.live  # a new release may observe what has no timer yet
        try:
            if entry.wake.urgent:
                outlook = Outlook((await look(rehearsal))[0])
            else:
                outlook = await make_plan(rehearsal)
        except Exception as error:
            log.debug("cannot rehearse %s: %r", key, error)
            return self._expect(key, None)
        if outlook.subject.mode == "gone":
            due = key in roster.open or is_awaited(self._binding, key)
            return due and not await self._binding.elsewhere(key) and self._expect(key, _GONE)
        if entry.wake.urgent or outlook.after is not None:
            return self._expect(key, None)
        if work := outlook.work:
            if work.write is None and not entry.live and self._backs_off(key, outlook.subject, rehearsal.subject):
                failing = roster.open.get(key)
                return bool(failing and await needs_repair(rehearsal, failing[1])) and self._expect(key, None)
            wrote = self._binding.wrote
            if work.write is None and entry.changes and all((key, each) in wrote for each in entry.changes):
                return False
            # Our own report of a failure, or of what cannot be rehearsed, is no reason to try again.
            stuck = work.write is None or (roster.phase(key) in ("Retrying", "Stalled") and not work.write.subresource)
            return not (entry.status_only and stuck and key in roster.open) and self._expect(key, None)
        gist = Standing.of(key, outlook.subject, outlook.problems).gist
        if key not in roster.open:
            return gist[0] != "Gone" and roster.listed.is_set() and self._expect(key, gist)
        if roster.open[key] is None and entry.echo and gist[0] == "Ready":
            roster.note(key, gist)  # another replica has done the work
        return roster.open[key] != gist and self._expect(key, gist)

    def _backs_off(self, key: Key, subject: Subject, obj: Json) -> bool:
        """Whether a recheck of all objects, as at a start, would only cut short the pause of a step that fails."""
        if dig(obj, "status", "observedGeneration") != subject.generation:
            return False
        gist = self.roster.open.get(key)
        # Until the workflows are listed, it cannot be told. Every object is looked at again then.
        return (gist[0], gist[3]) == ("Retrying", subject.deleting) if gist else not self.roster.listed.is_set()

    def _expect(self, key: Key, gist: Gist | None) -> bool:
        self.roster.note(key, gist)
        return True
