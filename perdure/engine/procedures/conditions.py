"""Asks the condition of an `until`."""

from __future__ import annotations

import inspect
import time
from collections.abc import Hashable
from typing import Any

from perdure.base.errors import Failed, InvalidObject, Slip
from perdure.base.origin import within
from perdure.base.redaction import masking
from perdure.base.report import sooner
from perdure.engine.calls import action_step
from perdure.engine.lookups import Lookups
from perdure.engine.procedures.entries import Answer
from perdure.engine.procedures.scene import Scene, note_of
from perdure.engine.rehearsal import Check, Work
from perdure.engine.step import Ending, call_step, judge, time_limit
from perdure.engine.threads import Lane
from perdure.objects.kind import Json
from perdure.sdk import slips
from perdure.sdk.access import Notice
from perdure.sdk.context import Context
from perdure.sdk.functions import noting
from perdure.sdk.run import Intent

SECONDS = 30

_HANGING = SECONDS - 1
_AFTER_FAILURE = 5
_SHORTEST_INTERVAL = 0.2

_unanswered: dict[Hashable, float] = {}
"""Since when. A thread cannot be cancelled, and those of a condition that hangs must not pile up."""


class _Asking(Check):
    lane: Lane = "long"

    async def record(self, subject: Json, notice: Notice) -> None:
        await self.binding.recorder.record(self.kind, subject, notice)

    async def follow_calls(self, ctx: Context[Any, Any]) -> None:
        pass


class Conditions:
    """Each is asked once, however often the round is repeated."""

    def __init__(self, access: Lookups) -> None:
        self.after: float | None = None
        """The seconds until one wants to be asked again."""
        self.answers: dict[str, Answer] = {}
        self._access = access

    async def ask(self, scene: Scene, intent: Intent) -> Answer:
        if intent.name not in self.answers:
            results: list[object] = []
            ending = await self._ending(scene, intent, results)
            problem, error = ending.problem, ending.error
            failed = _AFTER_FAILURE if problem and problem.outcome == "failed" else None
            every = None if intent.every is None else max(_SHORTEST_INTERVAL, intent.every)
            self.after = sooner(self.after, ending.after, every, failed)
            refused = bool(problem and problem.outcome == "refused" and not isinstance(error, Slip | InvalidObject))
            note = note_of(problem.message or problem.outcome) if problem else ""
            self.answers[intent.name] = Answer(not problem and bool(results[0]), note, refused, isinstance(error, Slip))
        return self.answers[intent.name]

    async def _ending(self, scene: Scene, intent: Intent, results: list[object]) -> Ending:
        outer, condition, step = self._access, intent.function, action_step(scene.procedure.name, intent.name)
        access, slot = _Asking(outer.binding, outer.key, outer.versions), (scene.raw["metadata"]["uid"], step)
        access.mask, access.unreachable, asked_at = outer.mask, outer.unreachable, time.monotonic()

        def in_thread(*args: object) -> object:
            _unanswered.setdefault(slot, asked_at)
            try:
                return condition(*args)
            finally:
                if _unanswered.get(slot) == asked_at:
                    _unanswered.pop(slot, None)

        async def run(ctx: Context[Any, Any]) -> None:
            if _unanswered.get(slot, asked_at) < asked_at - _HANGING:
                raise Failed("it has not answered since it was last asked")
            slips.require_no_idle_calls(condition)
            try:
                asked = condition if inspect.iscoroutinefunction(condition) else in_thread
                await access.probe(noting(results, asked, ctx, *intent.args), step)
                ctx._review(condition, computing=True)
            except Work:
                ctx._calls = slips.Calls()
                raise Slip(
                    f"the condition {intent.name} changes something: only run.do may", within(condition)
                ) from None
            slips.require_no_error(condition, results[0])
            results[0] = bool(results[0])

        with masking(access.mask):
            try:
                async with time_limit(SECONDS):
                    return await call_step(access, scene.raw, step, run)
            except Failed as error:
                return judge(scene.ctx.controller, step, error)
