"""Finds out, by rehearsal, what a pass has to run. The same test tells the watchers whether an object is settled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from perdure.base.report import Problem, sooner
from perdure.durable.messages import PlannedStage, Subject
from perdure.durable.names import REPORT
from perdure.durable.stages import in_turn
from perdure.engine import records
from perdure.engine.reads import Reads
from perdure.engine.rehearsal import Check, Work
from perdure.engine.step import call_step, look, must_restore, reporter
from perdure.objects.fields import finalizers_of
from perdure.objects.kind import Json
from perdure.sdk import leftovers
from perdure.sdk.context import Context
from perdure.sdk.steps import LEFTOVERS, RESTORE, Stage, Step, StepFunction, remove_finalizer


@dataclass
class Outlook:
    subject: Subject
    stages: list[PlannedStage] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """Of the steps that need not run to be found waiting or refused."""
    after: float | None = None
    work: Work | None = None
    """The first thing to do, in a step or in the status."""


def stages_for(access: Reads, subject: Subject, obj: Json) -> Sequence[Stage]:
    controller = access.binding.controller
    if subject.mode not in ("ensure", "delete"):
        return controller.workflow.sweep if subject.mode == "sweep" else ()
    restoring = must_restore(access, obj)
    stages = [Stage(_restoring(access))] if restoring else []
    stages += controller.ensure if subject.mode == "ensure" else controller.workflow.delete
    # Once the records are back, they may show leftovers that the object does not show now.
    if restoring or leftovers.has_leftovers(controller, obj):
        stages.append(leftovers.STAGE)
    if subject.mode == "delete" and controller.releases in finalizers_of(obj):
        stages.append(Stage(remove_finalizer))
    return stages


def step_named(access: Reads, name: str) -> Step | None:
    """None for a step that another release planned, and that this one does not have."""
    if name == RESTORE:
        return _restoring(access)
    return leftovers.STEP if name == LEFTOVERS else access.binding.controller.workflow.steps.get(name)


def _restoring(access: Reads) -> Step:
    async def restore(ctx: Context[Any, Any]) -> None:
        await ctx.update(ctx.kind, ctx.raw, records.restoration(ctx.controller, ctx.raw, access.records))

    return Step(RESTORE, restore)


async def make_plan(access: Check) -> Outlook:
    """Rehearses up to the first stage with work. Later ones may depend on that work, so they all run."""
    controller = access.binding.controller
    subject, obj = await look(access)
    outlook = Outlook(subject)
    if obj is None or subject.mode in ("gone", "suspended"):
        return outlook
    for stage in in_turn(stages_for(access, subject, obj), outlook.problems):
        steps = list(stage.steps)
        if not outlook.stages:
            steps = [step for step in steps if await _has_work(access, obj, step.name, step.run, outlook)]
        if steps:
            outlook.stages.append(_planned(stage, steps))
    if not outlook.stages:
        await _has_work(access, obj, REPORT, reporter(controller, subject, outlook.problems[:]), outlook)
        if subject.mode == "delete" and not outlook.problems:
            subject.mode = "gone"  # only other controllers' finalizers hold it
    return outlook


async def _has_work(access: Check, obj: Json, step: str, run: StepFunction, outlook: Outlook) -> bool:
    try:
        ending = await call_step(access, obj, step, run)
    except Work as work:
        outlook.work = outlook.work or work.with_traceback(None)
        return True
    if ending.problem and ending.problem.outcome == "failed":
        outlook.work = outlook.work or Work()
        return True
    if ending.problem:
        outlook.problems.append(ending.problem)
    outlook.after = sooner(outlook.after, ending.after)
    return False


def _planned(stage: Stage, steps: Sequence[Step]) -> PlannedStage:
    return PlannedStage(
        steps=[step.name for step in steps],
        remote=[step.name for step in steps if step.remote],
        long=[step.name for step in steps if step.long],
        go_on=stage.go_on,
        needs_all=stage.needs_all,
    )
