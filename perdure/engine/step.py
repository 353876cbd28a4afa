"""Calls a step function, again if what it read has changed, and turns however it ends into a result."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from perdure.base.errors import Failed, Interruption, InvalidObject, StepError, soonest_wait
from perdure.base.redaction import redact
from perdure.base.report import Problem, Report, gravest_first, sooner
from perdure.base.text import clip
from perdure.durable.messages import Subject
from perdure.durable.names import REPORT
from perdure.engine.reads import Reads
from perdure.objects.errors import ApiError
from perdure.objects.kind import Json, Key
from perdure.sdk.context import Context
from perdure.sdk.controller import Controller
from perdure.sdk.steps import StepFunction

log = logging.getLogger(__name__)

_RESTARTS = 10  # how often in a row a step starts again because what it read has changed
_LONGEST_MESSAGE = 1000
_SHORTEST_WAIT, _LONGEST_WAIT = 1, 365 * 86400


class Overtaken(Interruption):
    """Something that the step read has changed, so it starts again."""

    def __init__(self, message: str) -> None:
        self.message = message


@dataclass(frozen=True)
class Ending:
    """How a step ended. Without a problem, it is done."""

    problem: Problem | None = None
    after: float | None = None
    error: Exception | None = None


async def look(access: Reads) -> tuple[Subject, Json | None]:
    """The workflow's object, and what is to be done with it."""
    binding, key = access.binding, access.key
    kind = binding.kind_of(key)
    obj = await access.get(kind, Key(key.namespace, key.name), live=False) if kind else None
    if kind and obj and not binding.informers[kind].selection.holds(obj):
        obj = None
    if obj and (binding.controller.concerns or binding.controller.ignores or binding.controller.suspends):
        await access.view_caught_up()
    return binding.subject(key, obj), obj


async def run_step(
    access: Reads, step: str, run: StepFunction, seconds: float | None, planned: Subject | None = None
) -> Ending | None:
    """None if the object has gone, or is no longer as it was `planned`."""
    try:
        async with time_limit(seconds):
            for _ in range(_RESTARTS):
                subject, obj = await look(access)
                if obj is None or planned not in (None, subject):
                    return None
                try:
                    return await call_step(access, obj, step, run)
                except Overtaken as overtaken:
                    trouble = overtaken.message
                    log.debug("starting again: %s", trouble)
        raise Failed(trouble)
    except Exception as error:
        return judge(access.binding.controller, step, error)


@asynccontextmanager
async def time_limit(seconds: float | None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Failed(f"it took longer than {seconds} s") from None


async def call_step(access: Reads, obj: Json, step: str, run: StepFunction) -> Ending:
    binding, key = access.binding, access.key
    kind = binding.kind_of(key) or binding.controller.kind
    access.begin(step, kind, obj)
    ctx: Context[Any, Any] = Context(binding.controller, binding.settings, key._replace(kind=""), kind, obj, access)
    ending = Ending()
    try:
        await run(ctx)
    except Exception as error:
        if isinstance(error, InvalidObject) and error.subject is ctx.raw and (ctx.deleting or step == REPORT):
            # An object that cannot be read must still be able to go.
            if step != REPORT:
                access.warn(f"passed over: {error}")
        else:
            ending = judge(binding.controller, step, error, ctx, access.reminder)
    except BaseExceptionGroup as group:  # from a step's own TaskGroup
        raise next(_leaves(group.subgroup(Interruption) or group)) from None
    access.end()
    return ending


def _leaves(error: BaseException) -> Iterator[Any]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _leaves(each)
    else:
        yield error


def judge(
    controller: Controller, step: str, raised: Exception, ctx: Context | None = None, reminder: float | None = None
) -> Ending:
    """`ctx` is None for an error of the engine's own work around a step."""
    errors = list(_leaves(raised))
    outcome, error = controller.gravest(errors, ctx.kind if ctx else controller.kind, ctx.raw if ctx else None)
    reason = error.reason if isinstance(error, StepError) else ""
    text = str(error) if expected(error) else ": ".join(filter(None, (type(error).__name__, str(error))))
    if (after := sooner(reminder, soonest_wait(errors))) is not None:
        after = min(max(_SHORTEST_WAIT, after), _LONGEST_WAIT)
    return Ending(Problem(step, outcome, reason, clip(redact(text), _LONGEST_MESSAGE)), after, error)


def expected(error: Exception) -> bool:
    """Whether an error's text is meant for the object's owner, and its traceback is of no use."""
    return isinstance(error, StepError | ApiError)


def reporter(controller: Controller, subject: Subject, problems: Sequence[Problem]) -> StepFunction:
    """The last step of a pass, which tells the object's owner how it went."""
    status = None if subject.mode == "sweep" else controller.status

    async def report(ctx: Context[Any, Any]) -> None:
        for problem in problems:
            if problem.reason == InvalidObject.REASON:
                await ctx.event(problem.reason, problem.message, warning=True)
            elif problem.outcome == "failed" and controller.status is None:
                await ctx.event("ReconcileFailed", f"{problem.step}: {problem.message}", warning=True)
        if status and (problems or subject.mode == "ensure"):
            await status(ctx, Report(gravest_first(problems)))

    return report
