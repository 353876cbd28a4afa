"""Reports a pass in the three standard conditions that kubectl, Flux and Argo CD understand."""

from __future__ import annotations

from typing import Any

from perdure.base.errors import EARLIER_CALL, NO_TURN, Throttled, Waiting
from perdure.base.redaction import redact
from perdure.base.report import Problem, Report
from perdure.objects import verdicts
from perdure.objects.fields import condition_of, conditions_of, seconds_since
from perdure.objects.kind import Json
from perdure.objects.names import PREFIX
from perdure.objects.patches import difference
from perdure.sdk.context import Context
from perdure.sdk.steps import LEFTOVERS, RESERVED, RESTORE

_REASONS = {"failed": "Retrying", "refused": "Refused", "waiting": "Waiting"}
_ANSWER_SECONDS = 15


async def report_conditions(ctx: Context[Any, Any], report: Report) -> None:
    """Writes `Ready`, and `Reconciling` or `Stalled` while either is true, with `observedGeneration`.

    If several controllers report on the object, `Ready` is true when all of them are done.
    """
    if seconds := await _report(ctx, report.problem):
        raise Waiting(f"another controller may own the step {verdicts.unsigned_step(ctx.raw)}", after=seconds)


async def report_progress(ctx: Context[Any, Any], step: str) -> None:
    """Says that a step is at work, unless the status already tells how its last attempt at this generation went."""
    last = verdicts.last_of(ctx.raw, ctx.controller.name)
    current = last.get("observedGeneration") == ctx.raw["metadata"].get("generation")
    over = last.get("reason") in (NO_TURN, Throttled.REASON, EARLIER_CALL)  # these waits have just ended
    if over or not (current and last.get("message", "").startswith(f"{step}: ")):
        await _report(ctx, Problem(step, "waiting", "InProgress", "in progress"))


async def _report(ctx: Context[Any, Any], problem: Problem | None) -> float:
    """Returns the seconds for which the standard conditions are left to somebody else, or 0."""
    if ctx.deleting and not problem:
        return 0
    name, verdict = ctx.controller.name, _verdict(ctx, problem)
    if seconds := await _ask_who_wrote(ctx, verdict):
        return seconds
    known, alone = verdicts.known(ctx.raw), verdicts.status_for(ctx.raw, {name: verdict})
    del alone[verdicts.SIGNATURE]
    if known.keys() <= {name} and not difference(ctx.raw, {"status": alone}):
        return 0  # a signature is not worth a write: the status may be an earlier release's, or its schema may drop it
    expected = dict.fromkeys(() if ctx.deleting else ctx._colleagues(), verdicts.UNSEEN)
    await ctx._store_status(verdicts.status_for(ctx.raw, {**expected, **known, name: verdict}))
    return 0


def _verdict(ctx: Context[Any, Any], problem: Problem | None) -> Json:
    seen = {"observedGeneration": ctx.raw["metadata"].get("generation")}
    if problem is None:
        return {**verdicts.DONE, **seen}
    return {
        "status": "False" if problem.outcome == "refused" else "Unknown",
        "reason": problem.reason or _REASONS[problem.outcome],
        "message": redact(f"{problem.step}: {problem.message}"),
        **seen,
    }


async def _ask_who_wrote(ctx: Context[Any, Any], verdict: Json) -> float:
    """An unsigned report of a step that we lack is another controller's, or that of an earlier release of ours.

    So we only add our own condition. Another controller answers with its own. Returns the seconds that it has left.
    """
    name, ours = ctx.controller.name, ("", *ctx.controller.workflow.steps, *RESERVED, RESTORE, LEFTOVERS)
    if verdicts.unsigned_step(ctx.raw) in ours:
        return 0
    asked = condition_of(ctx.raw, PREFIX + name)
    left = _ANSWER_SECONDS - (seconds_since(asked.get("lastTransitionTime")) if asked else 0)
    if left <= 0:
        return 0
    await ctx._store_status({"conditions": verdicts.with_named(conditions_of(ctx.raw), name, verdict)})
    return left
