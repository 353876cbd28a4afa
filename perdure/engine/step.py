"""Calls a step function, and turns however it ends into a result. This is the one place that judges errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from perdure.base.errors import Interruption, InvalidObject, Refused, StepError, Waiting
from perdure.base.redaction import redact
from perdure.base.report import Problem, Report
from perdure.base.text import clip
from perdure.durable.messages import Subject, gravest_first
from perdure.durable.names import REPORT
from perdure.engine.reads import Reads
from perdure.objects.errors import ApiError
from perdure.objects.kind import Json, Key
from perdure.sdk.context import Context
from perdure.sdk.controller import Controller
from perdure.sdk.steps import StepFunction

RESTARTS = 10
"""How often in a row a step starts again because what it read has changed."""

_LONGEST_MESSAGE = 1000
_SHORTEST_WAIT, _LONGEST_WAIT = 1, 365 * 86400


@dataclass(frozen=True)
class Ending:
    """How a step ended. Without a problem, it is done."""

    problem: Problem | None = None
    after: float | None = None
    error: Exception | None = None


def sooner(*delays: float | None) -> float | None:
    return min((each for each in delays if each is not None), default=None)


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
            ending = judge(binding.controller, step, error, cleaning=binding.deleting(obj) or bool(key.kind))
    except BaseExceptionGroup as group:  # from a step's own TaskGroup
        raise _first(group.subgroup(Interruption) or group) from None
    access.end()
    return ending


def _first(group: BaseException) -> Any:
    return _first(group.exceptions[0]) if isinstance(group, BaseExceptionGroup) else group


def judge(controller: Controller, step: str, error: Exception, *, cleaning: bool = False) -> Ending:
    """Only a step can refuse a clean-up: no event would tell when a webhook that denies it has gone."""
    error = _first(error)
    reason = error.reason if isinstance(error, StepError) else ""
    text = str(error) if expected(error) else ": ".join(filter(None, (type(error).__name__, str(error))))
    message = clip(redact(text), _LONGEST_MESSAGE)
    if isinstance(error, Waiting):
        after = None if error.after is None else min(max(_SHORTEST_WAIT, error.after), _LONGEST_WAIT)
        return Ending(Problem(step, "waiting", reason, message), after)
    refused = isinstance(error, Refused) if cleaning or isinstance(error, StepError) else controller.refuses(error)
    return Ending(Problem(step, "refused" if refused else "failed", reason, message), error=error)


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
