"""Status conditions, and the standard three that kubectl, Flux and Argo CD understand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from perdure.base.report import Problem, Report
from perdure.objects.fields import condition_in, conditions_of, timestamp
from perdure.objects.kind import Json
from perdure.objects.meta import acceptable
from perdure.sdk.context import Context

_REASONS = {"failed": "Retrying", "refused": "Refused", "waiting": "Waiting"}


def with_condition(conditions: Sequence[Json] | None, condition: Json) -> list[Json]:
    """`conditions` with one set. Its `lastTransitionTime` moves only when its status does."""
    conditions = conditions or []
    old = condition_in(conditions, condition["type"])
    since = old.get("lastTransitionTime") if old.get("status") == condition["status"] else None
    new = {**condition, "lastTransitionTime": since or timestamp()}
    return [new if each is old else each for each in conditions] if old else [*conditions, new]


async def report_conditions(ctx: Context[Any, Any], report: Report) -> None:
    """Writes `Ready`, and `Reconciling` or `Stalled` while either is true, with `observedGeneration`."""
    problem, generation = report.problem, ctx.raw["metadata"].get("generation")
    if ctx.deleting and not problem:
        return
    said = acceptable(
        {
            "reason": (problem.reason or _REASONS[problem.outcome]) if problem else "Succeeded",
            "message": f"{problem.step}: {problem.message}" if problem else "Every step is done.",
            "observedGeneration": generation,
        }
    )
    abnormal = problem and ("Stalled" if problem.outcome == "refused" else "Reconciling")
    stale = {"Reconciling", "Stalled"} - {abnormal}
    conditions = [each for each in conditions_of(ctx.raw) if each.get("type") not in stale]
    conditions = with_condition(conditions, {"type": "Ready", "status": str(not problem), **said})
    if abnormal:
        conditions = with_condition(conditions, {"type": abnormal, "status": "True", **said})
    await ctx.set_status({"conditions": conditions, "observedGeneration": generation})


async def report_progress(ctx: Context[Any, Any], step: str) -> None:
    """Says that a step is at work, unless the status already tells how its last attempt at this generation went."""
    generation = ctx.raw["metadata"].get("generation")
    for each in conditions_of(ctx.raw):
        if each.get("observedGeneration") == generation and each.get("message", "").startswith(f"{step}: "):
            return
    await report_conditions(ctx, Report([Problem(step, "waiting", "InProgress", "in progress")]))
