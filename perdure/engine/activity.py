"""The activity that runs a controller's plans, steps and statuses. An activity's type is its step's name."""

from __future__ import annotations

import asyncio
import logging
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from perdure.base.backoff import after_failing
from perdure.base.redaction import masking
from perdure.base.report import sooner
from perdure.durable.calls import STEP_SECONDS
from perdure.durable.messages import MOST_CHANGES, Plan, Result, Subject, Task, newest
from perdure.durable.names import CHECK, IN_ORDER, PLAN, REPORT
from perdure.engine.action import Action
from perdure.engine.attempts import Attempt, Lapsed, Pulse, handed_on
from perdure.engine.binding import Binding
from perdure.engine.leaving import leave
from perdure.engine.plan import Outlook, make_plan, step_named
from perdure.engine.rehearsal import Check, Rehearsal
from perdure.engine.reporting import has_status, reporter
from perdure.engine.step import Ending, expected, judge, run_step, time_limit
from perdure.objects.kind import Key
from perdure.objects.names import SUSPEND
from perdure.sdk.steps import StepFunction
from perdure.telemetry import logs, metrics, traces

log = logging.getLogger(__name__)

_TOUCH_SECONDS = 0.5
_GO_ON_SECONDS = 5


class Activity:
    """`busy` is told whenever a pass is at work on an object."""

    def __init__(self, binding: Binding, pulse: Pulse, busy: Callable[[Key], None]) -> None:
        self._binding, self._pulse, self._busy = binding, pulse, busy

    @activity.defn(dynamic=True)
    async def run(self, args: Sequence[RawValue]) -> Result:
        name = activity.info().activity_type
        task = activity.payload_converter().from_payload(args[0].payload, Task)
        controller, title = self._binding.controller, self._binding.title(task.key)
        step = controller.workflow.steps.get(name)
        long = bool(step and step.long)
        result = Plan() if name in (PLAN, CHECK) else Result()
        if task.rest and task.failure is not None and activity.info().attempt == 1:
            raise _retry(task.failure, "Failed", task.rest)
        if task.every and activity.info().attempt == 1:
            raise _next_check(task.every)
        await self._pulse.recovered()
        if await self._binding.elsewhere(task.key):
            raise handed_on()
        with (
            logs.about(controller=controller.name, object=str(task.key), step=name),
            traces.span(name, {"perdure.controller": controller.name, "perdure.object": title}, parent=task.trace),
            Attempt(self._pulse, task.progress, long=long) as attempt,
        ):
            action = Action(self._binding, task, attempt)
            self._touch(task)
            try:
                await attempt.prepare()
                with masking(action.mask), self._meanwhile(task, action):
                    await self._attempt(name, task, action, result)
            except (Lapsed, asyncio.CancelledError):
                result.stale = True
            finally:
                action.allowance.close()
            self._touch(task)
            result.throttled_until = action.allowance.throttled_until
            result.changes, result.versions = action.changes[:MOST_CHANGES], action.written
            result.unreachable = sorted(action.unreachable)
            result.progress = attempt.saved if long else None
            result.records = action.records if action.changes or action.records != task.records else None
        if task.every and isinstance(result, Plan) and self._finds_nothing(task, result):
            metrics.PASSES.add(1, {"controller": controller.name, "phase": "Ready"})
            raise _next_check(task.every)
        if not result.changes:
            _fail_retry(task, result, self._binding.max_retry_delay)
        return result

    def _finds_nothing(self, task: Task, plan: Plan) -> bool:
        news = plan.stale or plan.stages or plan.ran or plan.problems or plan.after or plan.records or plan.unreachable
        return not news and plan.subject == task.subject and plan.check_every == task.every

    async def _attempt(self, name: str, task: Task, action: Action, result: Result) -> None:
        try:
            if isinstance(result, Plan):
                await self._plan(task, action, result, check=name == CHECK)
            else:
                began = time.monotonic()
                await self._step(name, task, task.subject, action, result)
                await self._go_on(task, action, result, began)
        except Exception as error:
            self._note(judge(self._binding.controller, name, error), result)

    async def _plan(self, task: Task, action: Action, plan: Plan, *, check: bool) -> None:
        binding = self._binding
        plan.max_retry_delay = binding.max_retry_delay
        plan.trace = "" if task.trace else traces.traceparent()
        rehearsal = (Check if check else Rehearsal)(binding, task.key, task.versions)
        rehearsal.unreachable, rehearsal.mask, rehearsal.records = action.unreachable, action.mask, task.records
        rehearsal.allowance, rehearsal.checking = action.allowance, check
        async with time_limit(STEP_SECONDS):
            outlook = await make_plan(rehearsal)
        action.records = rehearsal.records
        if task.failure is not None:
            return  # the workflow plans again, now that planning works
        subject = plan.subject = outlook.subject
        plan.stages, plan.problems, plan.after = outlook.stages, outlook.problems, outlook.after
        if not check:
            _log_standstill(outlook)
        plan.has_status = has_status(binding.controller, subject)
        if binding.understood:
            plan.one_go, plan.repeats = binding.controller.workflow.one_go and bool(plan.stages), check
        plan.observes, plan.drifted = binding.controller.observes, sorted(rehearsal.drifted)
        plan.check_every = binding.check_every if subject.mode in ("ensure", "delete") else None
        if task.every:  # it only looks, and an ordinary check follows if there is work
            plan.ran = [REPORT] if outlook.work and not plan.stages else []
            return
        if subject.mode == "gone":
            await self._leave(action, plan)
            return
        steps = [step for stage in plan.stages for step in stage.steps]
        if not outlook.work or len(steps) > 1 or any(stage.remote for stage in plan.stages):
            return
        # Most edits need one step, and an activity of its own would cost more than the step does.
        plan.stages, plan.ran = [], steps
        for step in steps:
            with traces.within(step):
                await self._step(step, task, subject, action, plan)
        await self._report(task, subject, action, plan)

    async def _go_on(self, task: Task, action: Action, result: Result, began: float) -> None:
        """Each step has a time limit of its own, which must end before the activity's does."""
        for step in task.then:
            if not task.subject or result.stale or time.monotonic() > began + _GO_ON_SECONDS:
                return
            action.allowance.close()
            if step == REPORT:
                await self._report(task, task.subject, action, result)
            elif result.problems:
                continue
            else:
                with traces.within(step):
                    await self._step(step, task, task.subject, action, result)
            result.ran.append(step)

    async def _report(self, task: Task, subject: Subject, action: Action, result: Result) -> None:
        if not result.stale and (has_status(self._binding.controller, subject) or task.problems or result.problems):
            result.problems = [problem for problem in result.problems if problem.step != REPORT]
            problems = [problem for problem in task.problems if problem.step != REPORT] + result.problems
            with traces.within(REPORT):
                await self._step(REPORT, task.model_copy(update={"problems": problems}), subject, action, result)

    async def _leave(self, action: Action, plan: Plan) -> None:
        async with time_limit(STEP_SECONDS):
            ending = await leave(action)
        plan.stale = ending is None
        self._note(ending or Ending(), plan)

    async def _step(self, name: str, task: Task, subject: Subject | None, action: Action, result: Result) -> None:
        controller, began = self._binding.controller, time.perf_counter()
        run, step = self._function(name, task, subject, action), controller.workflow.steps.get(name)
        with logs.about(step=name):
            seconds = None if step and step.long else STEP_SECONDS
            ending = await run_step(action, name, run, seconds, subject) if run and subject else None
            await action.settle()
            action.versions = newest(action.versions, action.written)
            if ending is None:
                result.stale = True
                return
            self._note(ending, result)
        metrics.STEP_DURATION.record(time.perf_counter() - began, {"controller": controller.name, "step": name})

    def _function(self, name: str, task: Task, subject: Subject | None, action: Action) -> StepFunction | None:
        if name == REPORT and subject:
            return reporter(self._binding.controller, subject, task.problems)
        step = step_named(action, name)
        return step.run if step else None

    def _note(self, ending: Ending, result: Result) -> None:
        result.after = sooner(result.after, ending.after)
        if (problem := ending.problem) is None:
            return
        result.problems.append(problem)
        if problem.outcome == "waiting":
            log.info("waiting: %s", problem.message)
            return
        first = activity.info().attempt == 1
        surprise = ending.error if first and ending.error and not expected(ending.error) else None
        log.warning("%s: %s", problem.outcome, problem.message, exc_info=surprise)
        traces.fail(problem.message)
        if problem.outcome == "failed":
            metrics.STEP_FAILURES.add(1, {"controller": self._binding.controller.name, "step": problem.step})

    @contextmanager
    def _meanwhile(self, task: Task, action: Action) -> Iterator[None]:
        """What must go on while a step is slow."""
        if not activity.info().is_local:
            with self._binding.followers.following(task.key, action.notice):
                yield
            return
        loop = asyncio.get_running_loop()
        timer = loop.call_later(_TOUCH_SECONDS, lambda: touch())

        def touch() -> None:
            """No wake could cancel a local step, so each would only lengthen the history."""
            nonlocal timer
            self._touch(task)
            timer = loop.call_later(_TOUCH_SECONDS, touch)

        try:
            yield
        finally:
            timer.cancel()

    def _touch(self, task: Task) -> None:
        if task.failure is None and not task.every:
            self._busy(task.key)


def _log_standstill(outlook: Outlook) -> None:
    """What the plan finds without running a step would otherwise never reach the log."""
    if outlook.subject.mode == "suspended":
        log.info("suspended by the annotation %s", SUSPEND)
    for problem in outlook.problems:
        with logs.about(step=problem.step):
            level = logging.INFO if problem.outcome == "waiting" else logging.WARNING
            log.log(level, "%s: %s", problem.outcome, problem.message)


def _fail_retry(task: Task, result: Result, longest: float) -> None:
    """A retry that fails as before fails its activity, so that the server backs off and the history does not grow."""
    failure = next((problem for problem in result.problems if problem.outcome == "failed"), None)
    if task.failure is not None and failure and (failure.message == task.failure or activity.info().attempt == 1):
        since = task.failing_since or activity.info().scheduled_time.timestamp()
        raise _retry(
            failure.message, failure.reason or "Failed", after_failing(time.time() - since, longest, random.random())
        )


def _next_check(every: float) -> ApplicationError:
    """Checks keep to the times that the workflow reckons with, however long each takes."""
    first, this = activity.info().scheduled_time.timestamp(), activity.info().current_attempt_scheduled_time.timestamp()
    due = this - math.remainder(this - first, every)
    delay = every - math.fmod(time.time() - due, every)
    return _retry("nothing is amiss, and the next check is scheduled", IN_ORDER, delay)


def _retry(message: str, reason: str, seconds: float) -> ApplicationError:
    category = ApplicationErrorCategory.BENIGN  # it is logged already
    return ApplicationError(message, type=reason, category=category, next_retry_delay=timedelta(seconds=seconds))
