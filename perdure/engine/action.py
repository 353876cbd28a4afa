"""Runs a step for real. To its writes, this adds what only a step that calls outside Kubernetes needs."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from functools import partial
from typing import Any

from perdure.base.backoff import Backoff
from perdure.base.errors import Interruption
from perdure.durable.messages import Task
from perdure.engine import records
from perdure.engine.allowance import Allowance
from perdure.engine.attempts import Attempt, Lapsed
from perdure.engine.binding import Binding
from perdure.engine.calls import Claim
from perdure.engine.step import Overtaken
from perdure.engine.writes import Writes
from perdure.objects.errors import ApiError
from perdure.objects.fields import finalizers_of, suspended, version_of
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.patches import pinned
from perdure.sdk.access import Aftermath, Call
from perdure.sdk.conditions import report_conditions, report_progress
from perdure.sdk.context import Context
from perdure.sdk.limits import Limit
from perdure.telemetry import traces

log = logging.getLogger(__name__)

_OUTWAIT_SECONDS = 5
_NEWEST_SECONDS = 1
_SETTLE_TRIES, _SETTLE_PAUSES = 30, Backoff(0.05, 10)


class Action(Writes):
    def __init__(self, binding: Binding, task: Task, attempt: Attempt) -> None:
        super().__init__(binding, task, attempt)
        self.progress, self._kept = attempt.progress, task.records
        self._announced = self._amending = False
        self.allowance = Allowance(binding.pace, task.key, task.throttled_until, check=task.check)
        self.checking, self.drifted = task.check, set(task.drifted)
        self._newest_until = 0.0

    def begin(self, step: str, kind: Kind, subject: Json) -> None:
        super().begin(step, kind, subject)
        self._run, self._acted, self._changes_before = object(), False, len(self.changes)

    def end(self) -> None:
        super().end()
        if self._acted:
            self.binding.blockers.pardon(self.slot)  # however it did so, it has got its call made and noted
        if len(self.changes) > self._changes_before:
            self.binding.restless.wrote(self.slot)

    @property
    def limit(self) -> Limit | None:
        return None if self._amending else super().limit  # it could not come back for its turn

    def active(self) -> bool:
        return self._amending or self._attempt.active()

    def heartbeat(self, progress: Any) -> None:
        self._attempt.heartbeat(progress)
        self.progress = self._attempt.progress  # a step that is overtaken starts again within its attempt
        if self._attempt.long and self._abandoned():
            raise Lapsed

    async def act(self, call: Call, description: str, aftermath: Aftermath | None) -> None:
        binding, attempt = self.binding, self._attempt
        running = None
        try:
            async with self._turn(call) as turn:
                if attempt.long and not self._announced:
                    await self._announce()
                await attempt.confirm(None if self.records is self._kept else self.records)
                self._kept = self.records
                # Outside systems have no preconditions, so an earlier confirmation is not good enough.
                await self._confirm(afresh=True, calling=True)
                self._require_active()
                binding.calls.require_none_here(self.key, self.step, self._run)
                claim = Claim(binding.clients[self.kind.cluster], self.kind, self.subject)
                afterwards = partial(self._settle, aftermath, time.monotonic())
                running = binding.calls.hold(self.key, self.step, self._run, claim, turn.over, afterwards)
                with traces.call(description):
                    await turn.run(aftermath.grace if aftermath and not attempt.long else 0)
            await asyncio.wait([running])
        finally:
            # As a rule a cancelled thread ends at once, and the next pass need not find it in its way.
            if running and (await asyncio.wait([running], timeout=_OUTWAIT_SECONDS))[0] and running.result():
                self._mark(self.kind, running.result() or {})
        self._acted = True
        self._changed(description, "act")

    async def follow_calls(self, ctx: Context[Any, Any]) -> None:
        await self.binding.calls.require_none(self.key, self.step, self._run, ctx)

    async def superseded(self) -> bool:
        if not self.deferred and time.monotonic() > self._newest_until:
            self.deferred, self._newest_until = await self.binding.superseded(), time.monotonic() + _NEWEST_SECONDS
        return self.deferred

    def notice(self, obj: Json) -> None:
        """Takes a change of the object. No pass can put back what it has lost until this step has ended."""
        controller, subject = self.binding.controller, self.subject
        ours = subject and obj["metadata"]["uid"] == subject["metadata"]["uid"]
        if ours and version_of(obj) > version_of(subject) and not self._sending:  # or it may be the step's own change
            self.records = records.true_records(controller, obj, self.records)  # a step beside this one may add some
            held = controller.finalizer in finalizers_of(subject)
            if (wanted := records.restoration(controller, obj, self.records, held=held)) and not suspended(obj):
                self._restoring = asyncio.ensure_future(self._restore(obj, wanted))

    async def _restore(self, obj: Json, wanted: Json) -> None:
        """After a conflict, the change that caused it is noticed in turn."""
        with contextlib.suppress(ApiError):
            await self.binding.clients[self.kind.cluster].patch(self.kind, Key.of(obj), pinned(wanted, obj))

    async def _announce(self) -> None:
        """The status is written when a pass ends, which is too late to say that a long step is at work."""
        binding, before = self.binding, self.subject
        if binding.controller.status is report_conditions and not self.key.kind:
            await report_progress(self.context(), self.step)
        self._announced = True
        if self.subject is not before:
            raise Overtaken("its status has changed")  # better now than at its first write, after the work

    def _abandoned(self) -> bool:
        """Whether a deletion has begun. Its wake cancels the step too, unless no replica was leading at the time."""
        cached = self.binding.get(self.kind, self.key.name, self.key.namespace)
        if cached is None or cached["metadata"]["uid"] != self.subject["metadata"]["uid"]:
            return True
        return self.binding.controller.deleting(cached) > self.binding.controller.deleting(self.subject)

    async def _settle(self, aftermath: Aftermath | None, began: float) -> None:
        """The call counts as running until this has ended, so no later one misses what it notes."""
        if aftermath is None:
            return None
        late = self._attempt.stood_still(began)
        for tries in range(1, _SETTLE_TRIES + 1):
            self._amending = True
            try:
                return await aftermath.settle(late)
            except (Exception, Interruption) as error:
                passing = isinstance(error, Overtaken) or (isinstance(error, ApiError) and error.unanswered)
                if tries == _SETTLE_TRIES or not passing:
                    return log.warning("what a call has done could not be noted or put right: %r", error)
            finally:
                self._amending = False
            await asyncio.sleep(_SETTLE_PAUSES.delay(tries))
        return None
