"""One attempt at a `do` or an `undo`, and the note of how it went."""

from __future__ import annotations

import asyncio
import itertools
import logging
import random
import time
from typing import Any
from weakref import WeakValueDictionary

from perdure.base.backoff import Backoff
from perdure.base.errors import EARLIER_CALL, Failed, InvalidObject, Slip
from perdure.durable.calls import STEP_SECONDS
from perdure.durable.messages import newest
from perdure.durable.run_messages import Call
from perdure.engine.attempts import Lapsed
from perdure.engine.calls import action_step
from perdure.engine.procedures import entries, progress, rollback
from perdure.engine.procedures.access import RunAccess
from perdure.engine.procedures.scene import Scene, note_of
from perdure.engine.procedures.trace import Trace
from perdure.engine.step import Ending, Overtaken, call_step, expected, judge, time_limit
from perdure.engine.threads import Lane
from perdure.objects.errors import ApiError
from perdure.objects.fields import annotations_of, suspended, version_of
from perdure.objects.kind import Json
from perdure.objects.names import ABORT
from perdure.objects.patches import overwritten
from perdure.objects.runs import Entry, OpenRun, Record, records_of
from perdure.sdk import slips
from perdure.sdk.access import Write
from perdure.sdk.context import Context
from perdure.sdk.functions import noting
from perdure.sdk.run import Intent
from perdure.telemetry import metrics

log = logging.getLogger(__name__)

_RESTARTS = 10
_LOOK_SECONDS = 0.5
_NOTE_PAUSES = Backoff(0.1, 10)

_noting: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
"""For each run. Its calls that end together would otherwise keep overtaking each other's writes."""


def _entry(run: OpenRun | None, call: Call) -> Entry | None:
    """The call's entry, while the record says that it is being made."""
    if run is None or run.foreign or run.queued or run.undoing != call.undo:
        return None
    entry = (run.back if run.at == [call.action] else None) if call.undo else run.entries.get(call.action)
    return entry if entry and entry.calling else None


class _Caller(RunAccess):
    """For one call of the function. If that is in a thread and outlasts its cancellation, it stays inactive."""

    intent: Intent | None = None
    cancelled = confirmed = False
    idempotency_key = ""

    def context(self) -> Context[Any, Any]:
        ctx = super().context()
        ctx._idempotency_key = self.idempotency_key
        return ctx

    @property
    def lane(self) -> Lane:
        return "long" if self._attempt.long else super().lane

    def active(self) -> bool:
        return self._amending or (not self.cancelled and super().active())

    def must_stop(self, obj: Json) -> bool:
        """A call with a time limit is left to end by itself, unless its object is being deleted."""
        if not (self.intent and self.task.call) or self.intent.cleans_up or self.task.call.undo:
            return False
        aborted = progress.is_aborted(obj, self.task.run)
        return self.binding.controller.deleting(obj) or (aborted and self.intent.long)

    def _abandoned(self) -> bool:
        return self.cancelled

    async def _confirm(self, *, required: bool = True, afresh: bool = False, calling: bool = False) -> None:
        await super()._confirm(required=required, afresh=afresh, calling=calling)
        self.confirmed |= calling

    def _decisive(self, obj: Json, calling: bool) -> list[object]:
        """Once the function runs, what else changes on its object is no reason to start it again."""
        meta, controller = obj["metadata"], self.binding.controller
        if self.confirmed or not (calling and self.task.call):
            return [meta["uid"]]
        run = next(filter(None, map(self.run_in, records_of(controller.name, obj))), None)
        state = [_entry(run, self.task.call), run and run.outcome, annotations_of(obj).get(ABORT)]
        return [meta["uid"], meta.get("generation"), controller.deleting(obj), suspended(obj), *state]

    def _still_holds(self, write: Write, before: Json, live: Json) -> bool:
        """Starting the function again would repeat its outside calls, which may be what has changed the object."""
        if self._amending:
            return super()._still_holds(write, before, live)
        same = live["metadata"]["uid"] == before["metadata"]["uid"] and version_of(live) != version_of(before)
        return same and overwritten(live, write.patch) == overwritten(before, write.patch)


class Calling:
    def __init__(self, access: RunAccess, call: Call) -> None:
        self.access, self._call = access, call
        self._step = action_step(access.procedure.name, call.action, undo=call.undo)
        self.unfinished = False
        self._results: list[object] = []

    async def run(self) -> str:
        """Returns why the attempt has failed, if it has."""
        overtaken = 0
        while True:
            caller = self._next_caller()
            scene = await caller.scene()
            run = caller.run_in(scene.record) if scene else None
            if not (scene and scene.record and run and (entry := _entry(run, self._call))):
                caller.versions = newest(caller.versions, caller.binding.marks())
                return ""
            marks, began = caller.binding.marks(), time.perf_counter()
            try:
                ending = await self._attempt(caller, scene, scene.record, run)
            except Overtaken as error:
                counted = caller.confirmed and caller.intent and caller.intent.attempts and not self._call.undo
                if (overtaken := overtaken + 1) < _RESTARTS and not counted:
                    continue
                ending = judge(scene.ctx.controller, self._step, Failed(error.message))
            if ending and not (ending.problem and ending.problem.reason == EARLIER_CALL and not self._results):
                break
            await asyncio.sleep(_LOOK_SECONDS if ending else 0)
        self._count(ending, time.perf_counter() - began)
        return await self._note(entry, caller.intent, ending, marks)

    def _next_caller(self) -> _Caller:
        last = self.access
        caller = self.access = _Caller(last.binding, last.task, last._attempt)
        caller.versions, caller.written, caller.unreachable = last.versions, last.written, last.unreachable
        caller.seen, caller.mask, caller.records = last.seen, last.mask, last.records
        return caller

    async def _attempt(self, caller: _Caller, scene: Scene, record: Record, run: OpenRun) -> Ending | None:
        """None if it was cancelled. With no intent, it only waits until no earlier call can still be running."""
        intent = caller.intent = await self._intent(scene, record.draft())
        caller._attempt.long = bool(intent and intent.long)
        caller.idempotency_key = run.idempotency_key(record.object, self._step)
        self._results = results = list[object]()

        async def call(ctx: Context[Any, Any]) -> None:
            if intent:
                function = intent.undo if self._call.undo else intent.function
                slips.require_no_idle_calls(function)
                await caller.act(noting(results, function, ctx, *intent.args), self._call.label, None)
                slips.require_no_error(function, results[0])
                ctx._review(function, computing=True)

        async def limited() -> Ending:
            try:
                async with time_limit(None if caller._attempt.long else STEP_SECONDS):
                    return await call_step(caller, scene.raw, self._step, call)
            except Failed as error:
                return judge(scene.ctx.controller, self._step, error)

        def notice(obj: Json) -> None:
            if not (caller.cancelled or results) and caller.must_stop(obj):
                caller.cancelled = True
                caller.see(caller.kind, caller.key, obj)
                task.cancel()

        task = asyncio.ensure_future(limited())
        with caller.binding.followers.following(caller.key, notice):
            try:
                return await task
            except (asyncio.CancelledError, Lapsed):
                current = asyncio.current_task()
                if not caller.cancelled or (current and current.cancelling()):
                    raise
                return None

    async def _intent(self, scene: Scene, record: Record) -> Intent | None:
        """None if the call is not to be made after all."""
        if scene.suspended or (run := record.run) is None:
            return None
        if self._call.undo:
            return await rollback.find_undo(scene, run, self._call.action)
        progress.notice_leaving(scene, record, run)
        trace = await Trace.of(scene, run)
        intent = None if trace.mistake else trace.open.get(self._call.action)
        return intent if intent and intent.kind == "do" and (intent.cleans_up or not run.leaving) else None

    def _count(self, ending: Ending, seconds: float) -> None:
        """By the procedure, since the names of its actions may be without number."""
        labels = {"controller": self.access.binding.controller.name, "step": self.access.procedure.name}
        metrics.STEP_DURATION.record(seconds, labels)
        if (problem := ending.problem) and problem.outcome == "waiting":
            log.info("waiting: %s", problem.message)
        elif problem:
            surprise = ending.error if ending.error and not expected(ending.error) else None
            log.warning("%s: %s", problem.outcome, problem.message, exc_info=surprise)
            metrics.STEP_FAILURES.add(problem.outcome == "failed", labels)

    async def _note(self, began: Entry, intent: Intent | None, ending: Ending, marks: dict[str, int]) -> str:
        """It goes on trying, since the call would otherwise be made again."""
        access, call, failure = self.access, self._call, ""

        async def change(scene: Scene, record: Record) -> Record:
            nonlocal failure
            if (run := access.run_in(record)) and (entry := _entry(run, call)) and entry.tries == began.tries:
                entry = self._after(scene, entry, intent, ending, marks)
                failure = entry.error or (entry.note if intent and entry.state in ("resting", "stalled") else "")
                self.unfinished = not entry.ended
                if call.undo:
                    run.back = entry
                else:
                    run.entries[call.action] = entry
            return await progress.next_record(scene, record, access.task.run, entries.News())

        async with _noting.setdefault(access.task.run, asyncio.Lock()):
            for failures in itertools.count():
                try:
                    await access.amend(change)
                    break
                except (ApiError, Failed) as error:
                    log.warning("how the action went cannot be noted yet: %s", error)
                    await asyncio.sleep(_NOTE_PAUSES.delay(failures))
        access.versions = newest(access.versions, access.written)
        return failure

    def _after(self, scene: Scene, entry: Entry, intent: Intent | None, ending: Ending, marks: dict[str, int]) -> Entry:
        problem, undo = ending.problem, self._call.undo
        if intent is None:
            return entry.but(state="resting")
        if problem is None:
            return entry.closed(scene.stamp) if undo else entries.with_result(scene, intent, entry, self._results[0])
        note, tries = note_of(problem.message or problem.outcome), entry.tries + 1
        if isinstance(ending.error, Slip):
            return entry.but(state="stalled", note=note)
        if problem.outcome == "waiting" or isinstance(ending.error, InvalidObject):
            due = 0 if ending.after is None else scene.now + ending.after
            return entry.but(state="waiting", note=note, due=due, versions=marks)
        if not undo and (problem.outcome == "refused" or tries >= (intent.attempts or tries + 1)):
            return entry.closed(scene.stamp, error=note)
        pause = Backoff(1, self.access.binding.max_retry_delay).delay(entry.tries, random.random())
        return entry.but(state="resting", note=note, tries=tries, due=scene.now + pause)
