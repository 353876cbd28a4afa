"""Finds out, by rehearsal, what a pass has to run. The same test tells the watchers whether an object is settled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from perdure.apis.kind import Json
from perdure.controller import Controller
from perdure.durable.messages import PlannedStage, Subject
from perdure.durable.names import REPORT
from perdure.engine import running
from perdure.engine.rehearsing import Checking, Work
from perdure.kube.objects import finalizers_of
from perdure.report import Problem
from perdure.steps import Stage, Step, StepFunction, remove_finalizer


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


def needs_all(stage: Stage) -> bool:
    return remove_finalizer in stage.steps


async def plan(access: Checking) -> Outlook:
    """Rehearses up to the first stage with work. Later ones may depend on that work, so they all run."""
    controller = access.binding.controller
    subject, obj = await running.look(access)
    outlook = Outlook(subject)
    if obj is None or subject.mode in ("gone", "suspended"):
        return outlook
    for stage in stages_for(controller, subject, obj):
        if needs_all(stage) and outlook.problems:
            break
        known = len(outlook.problems)
        steps = list(stage.steps)
        if not outlook.stages:
            steps = [step for step in steps if await _has_work(access, obj, step.name, step.run, outlook)]
        if steps:
            outlook.stages.append(_planned(stage, steps))
        if len(outlook.problems) > known and not stage.go_on:
            break
    if not outlook.stages:
        await _has_work(access, obj, REPORT, running.reporter(controller, subject, outlook.problems[:]), outlook)
        if subject.mode == "delete" and not outlook.problems:
            subject.mode = "gone"  # only other controllers' finalizers hold it
    return outlook


async def _has_work(access: Checking, obj: Json, step: str, run: StepFunction, outlook: Outlook) -> bool:
    try:
        ending = await running.call(access, obj, step, run)
    except Work as work:
        outlook.work = outlook.work or work.with_traceback(None)
        return True
    if ending.problem and ending.problem.outcome == "failed":
        outlook.work = outlook.work or Work()
        return True
    if ending.problem:
        outlook.problems.append(ending.problem)
    outlook.after = running.sooner(outlook.after, ending.after)
    return False


def _planned(stage: Stage, steps: Sequence[Step]) -> PlannedStage:
    return PlannedStage(
        steps=[step.name for step in steps],
        remote=[step.name for step in steps if step.remote],
        long=[step.name for step in steps if step.long],
        go_on=stage.go_on,
        needs_all=needs_all(stage),
    )
