"""One pass over an object: plan, steps and status, and then the retries of what failed."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from itertools import dropwhile, takewhile
from typing import Any

from temporalio import workflow

from perdure.base.backoff import after_failing
from perdure.base.errors import NO_TURN, Throttled
from perdure.base.report import Problem, gravest_first
from perdure.durable import calls, display
from perdure.durable.messages import (
    MOST_CHANGES,
    PassRecord,
    Plan,
    PlannedStage,
    Result,
    Standing,
    State,
    Task,
    Wake,
    newest,
)
from perdure.durable.names import CHECK, CHECKS, PLAN, REPORT
from perdure.durable.stages import in_turn

_GRACE = 2  # a call that is about to succeed is not worth cancelling


class Pass:
    def __init__(self, state: State, wake: Wake, publish: Callable[[Standing], None]) -> None:
        self.record = PassRecord(began=workflow.time(), number=state.number, causes=wake.causes, trace=wake.trace)
        self.plan = Plan()
        self.stale = self._check = False
        self._state, self._publish = state, publish
        self._reported: list[Problem] = []
        self._ran: list[str] = []
        """What the activity of an earlier step has gone on with."""

    @property
    def failures(self) -> list[Problem]:
        return [problem for problem in self.record.problems if problem.outcome == "failed"]

    @property
    def standing(self) -> Standing:
        return Standing.of(self._state.standing.key, self.plan.subject, self.record.problems)

    @property
    def idle(self) -> bool:
        """Whether it has found the object in order, with nothing to come back to but the next check."""
        return self.standing.phase == "Ready" and not (
            self.record.steps or self.record.changes or self._state.resume_at
        )

    async def run(self, *, check: bool) -> None:
        state, record = self._state, self.record
        state.resume_at, self._check = None, check
        if check:
            state.check_at = None
            self.plan = await calls.queued(CHECK, self._task(CHECK), Plan, unwanted=self._woken, grace=_GRACE)
        else:
            self.plan = await calls.local(PLAN, self._task(PLAN), Plan)
        plan = self.plan
        self._absorb(plan)
        record.trace, record.steps = plan.trace or record.trace, list(plan.ran)
        if plan.subject and plan.subject.uid != state.uid:
            state.uid, state.progress = plan.subject.uid, {}
        for stage in in_turn(plan.stages, record.problems):
            if self.stale:
                break
            if self._ran[:1] == stage.steps:
                del self._ran[0]
                continue
            record.steps += stage.steps
            state.running = stage.steps
            await asyncio.gather(*(self._step(step, stage) for step in stage.steps))
        state.running = []
        self._reported = [problem for problem in record.problems if problem.step != REPORT]
        if plan.stages and not (self.stale or REPORT in self._ran) and (plan.has_status or record.problems):
            self._absorb(await calls.local(REPORT, self._task(REPORT), Result))
        if plan.subject:
            due = plan.check_every and workflow.time() + plan.check_every
            state.check_at = min(due, state.check_at or due) if due and plan.observes else due
        if not self.stale:
            # Waiting for a turn between two failures is no success.
            unwell = [each.step for each in record.problems if each.outcome == "failed" or _delayed(each, state)]
            state.failing_since = {step: state.failing_since.get(step, workflow.time()) for step in unwell}
        record.ended = workflow.time()

    async def retry(self) -> None:
        """Returns when it is worth planning again: a failed step has got further, a time has come, or a wake."""
        state, ended = self._state, list[Result]()
        long = {step for stage in self.plan.stages for step in stage.long}

        def over() -> bool:
            return bool(ended) or self._woken()

        def pause(since: float) -> float:
            return after_failing(workflow.time() - since, self.plan.max_retry_delay, workflow.random().random())

        async def again(failure: Problem) -> None:
            since = state.failing_since.get(failure.step, workflow.time())
            delay = pause(since)
            if failure.step in long:
                # A wake could not tell such a retry's back-off, which it ends, from its work, which it must not.
                await calls.until(over, delay, f"Back off {failure.step}")
                state.backoffs += 1
                return ended.append(Result())
            task = self._task(
                failure.step,
                failure=failure.message,
                failing_since=since,
                rest=delay if since < self.record.began else 0,
            )
            cause, delays = display.label(failure.message), (delay, self.plan.max_retry_delay)
            result = await calls.queued(failure.step, task, Result, unwanted=over, delays=delays, summary=cause)
            self._learn(result)
            if any(problem.outcome == "failed" for problem in result.problems):
                # It fails in a new way, which the status must show, but not at the price of a hot loop.
                state.backoffs += 1
                await calls.until(over, pause(since), f"Back off {failure.step}")
            return ended.append(result)

        async def resume(at: float) -> None:
            await calls.until(over, at - workflow.time(), "Wait")
            ended.append(Result())

        async def check(at: float, interval: float) -> None:
            """A step that keeps failing must not end the checks of the others. Its back-off goes on afterwards."""
            await calls.until(over, at - workflow.time(), "Next check")
            if not over():
                state.backoffs = max(state.backoffs, int(interval).bit_length())
            ended.append(Result())

        waits = [resume(state.resume_at)] if state.resume_at else []
        if state.check_at and self.plan.check_every and workflow.patched("check-during-retry"):
            waits.append(check(state.check_at, self.plan.check_every))
        await asyncio.gather(*map(again, self.failures), *waits)

    async def keep_checking(self) -> None:
        """Returns at a wake, or once a check has found something, which an ordinary check then deals with.

        The checks are the attempts of one activity. Each costs one action, and adds nothing to the history.
        """
        state, every, began = self._state, self.plan.check_every, workflow.time()
        if not every:
            return
        state.check_at, state.checked_every = None, every
        task, id = self._task(CHECK, every=every), f"{CHECKS}{state.number}"
        task.trace = ""  # each check is a trace of its own
        result = await calls.queued(CHECK, task, Result, unwanted=self._woken, id=id, summary="Timed checks")
        self._learn(result)
        now, state.checked_every = workflow.time(), 0
        state.check_at = now + every - (now - began) % every if result.stale else max(now, began + every)

    async def _step(self, step: str, stage: PlannedStage) -> None:
        state, task = self._state, self._task(step)
        if step in stage.long:
            if not state.backoffs:
                self._publish(self.standing.model_copy(update={"phase": "Reconciling", "step": step, "message": ""}))
            result = await calls.queued(step, task, Result, unwanted=self._interrupted, long=True)
            if not (result.stale or result.problems):
                state.progress.pop(step, None)
            elif result.progress is not None:
                state.progress[step] = result.progress
        elif step in stage.remote:
            # Steady wakes must not starve a slow call, but none waits behind a call that failed last time.
            unwanted = self._woken if state.standing.phase == "Retrying" else self._urged
            if then := self._after(stage):
                task.then, task.problems = then, self.record.problems[:]
            summary = display.summary(f"and then {', '.join(then)}") if then else None
            result = await calls.queued(step, task, Result, unwanted=unwanted, grace=_GRACE, summary=summary)
            self._ran += result.ran
            self.record.steps += [each for each in result.ran if each != REPORT]
        else:
            result = await calls.local(step, task, Result)
        self._absorb(result)

    def _after(self, stage: PlannedStage) -> list[str]:
        """What the activity of this stage may go on with: plain stages, and then the status."""
        if not self.plan.one_go or stage.steps[1:] or stage.go_on:
            return []
        later = list(dropwhile(lambda it: it is not stage, self.plan.stages))[1:]
        troubled = bool(self.record.problems)
        plain = takewhile(lambda it: not (it.steps[1:] or it.long or it.go_on or (it.needs_all and troubled)), later)
        then = [each.steps[0] for each in plain]
        return [*then, REPORT] if len(then) == len(later) else then

    def _task(self, step: str, **more: Any) -> Task:
        state = self._state
        return Task(
            key=state.standing.key,
            subject=self.plan.subject,
            versions=state.versions,
            trace=self.record.trace,
            number=state.number,
            problems=self._reported if step == REPORT else [],
            progress=state.progress.get(step),
            records=state.records,
            throttled_until=state.throttled_until,
            check=self._check,
            drifted=self.plan.drifted,
            **more,
        )

    def _absorb(self, result: Result) -> None:
        state = self._state
        self._learn(result)
        self.stale |= result.stale
        # In place, since `in_turn` watches this list.
        self.record.problems[:] = gravest_first(self.record.problems + result.problems)
        if result.after is not None:
            due = workflow.time() + result.after
            state.resume_at = min(due, state.resume_at or due)

    def _learn(self, result: Result) -> None:
        state = self._state
        kept = {watch: version for watch, version in state.versions.items() if watch not in result.unreachable}
        state.versions = newest(kept, result.versions)
        until = max(state.throttled_until, result.throttled_until)
        state.throttled_until = until if until > workflow.time() else 0
        if result.records:
            state.records = result.records.or_newer(state.records)
        elif result.changes:
            state.records = None  # a replica that keeps no revisions may have changed them, in a rolling update
        self.record.changes = (self.record.changes + result.changes)[:MOST_CHANGES]

    def _woken(self) -> bool:
        return self._state.pending is not None

    def _urged(self) -> bool:
        return bool(self._state.pending and self._state.pending.urgent)

    def _interrupted(self) -> bool:
        return bool(self._state.pending and self._state.pending.interrupt)


def _delayed(problem: Problem, state: State) -> bool:
    return problem.reason in (NO_TURN, Throttled.REASON) and problem.step in state.failing_since
