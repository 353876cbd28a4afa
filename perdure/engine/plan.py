"""Finds out, by rehearsal, what a pass has to run. The same test tells the watchers whether an object is settled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from perdure.base.report import Problem, sooner
from perdure.durable.messages import PlannedStage, Subject
from perdure.durable.names import REPORT
from perdure.durable.stages import in_turn
from perdure.engine.rehearsal import Check, Work
from perdure.engine.step import call_step, look, reporter
from perdure.objects.fields import finalizers_of
from perdure.objects.kind import Json
from perdure.sdk.controller import Controller
from perdure.sdk.steps import Stage, Step, StepFunction, remove_finalizer


@dataclass
class Outlook:
    subject: Subject
    stages: list[PlannedStage] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """Of the steps that need not run to be found waiting or refused."""
    after: float | None = None
    work: Work | None = None
    """The first thing to do, in a step or in the status."""


def stages_for(controller: Controller, subject: Subject, obj: Json) -> Sequence[Stage]:
    if subject.mode == "delete":
        held = controller.releases in finalizers_of(obj)
        return (*controller.workflow.delete, Stage(remove_finalizer)) if held else controller.workflow.delete
    return {"ensure": controller.ensure, "sweep": controller.workflow.sweep}.get(subject.mode, ())


async def make_plan(access: Check) -> Outlook:
    """Rehearses up to the first stage with work. Later ones may depend on that work, so they all run."""
    controller = access.binding.controller
    subject, obj = await look(access)
    outlook = Outlook(subject)
    if obj is None or subject.mode in ("gone", "suspended"):
        return outlook
    for stage in in_turn(stages_for(controller, subject, obj), outlook.problems):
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
