"""The steps that procedures add to their object's own passes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from perdure.base.errors import Refused, Waiting
from perdure.base.text import instead_of
from perdure.engine.procedures import standing, triggers
from perdure.engine.procedures.scene import Scene
from perdure.objects.fields import annotations_of, finalizers_of, terminating
from perdure.objects.kind import Json
from perdure.objects.names import APPROVE, START
from perdure.objects.runs import Record, records_of
from perdure.sdk.context import Context
from perdure.sdk.controller import Controller
from perdure.sdk.steps import AWAIT_RUNS, CONFIRM, TRACK, Stage, Step


async def store(*changed: tuple[Scene, Record]) -> None:
    """Writes the records of one object, with the finalizer, which keeps it there for its runs."""
    if not (changed := tuple((scene, record) for scene, record in changed if record != scene.record)):
        return
    ctx = changed[0][0].ctx
    annotations: dict[str, str | None] = {scene.annotation: record.text() for scene, record in changed}
    given = annotations_of(ctx.raw).get(APPROVE, "").strip()
    if any(given in _tokens(record) - _tokens(scene.record) for scene, record in changed):
        annotations[APPROVE] = None  # it was set before the question was asked
    meta: Json = {"annotations": annotations}
    if not (terminating(ctx.raw) or ctx.controller.finalizer in finalizers_of(ctx.raw)):
        meta["finalizers"] = [*finalizers_of(ctx.raw), ctx.controller.finalizer]
    await ctx.update(ctx.kind, ctx.raw, {"metadata": meta})


def awaits_steps(controller: Controller, obj: Json) -> bool:
    return any(record.awaits_steps for record in records_of(controller.name, obj))


def has_open_run(controller: Controller, obj: Json) -> bool:
    return any(record.run for record in records_of(controller.name, obj))


async def _track(ctx: Context[Any, Any]) -> None:
    """Before any child is made, the inputs that it is made for are settled."""
    if ctx.controller.model:
        ctx.obj  # noqa: B018  # it is refused if it does not fit its model
    tended = [(scene, triggers.tended(scene)) for scene in _scenes(ctx)]
    if ctx._access.keeps_records:
        await store(*tended)
    for scene, record in tended:
        if record.run and scene.record and scene.record.uid != record.uid:  # a backup would otherwise stop in silence
            message = f"procedure {record.procedure}: {standing.of_run(scene, record.run).message}"
            await ctx.event(standing.AWAITING, message, warning=True)
    asked, known = triggers.requested(ctx.raw), ctx.controller.workflow.procedures
    if asked and asked not in known and not ctx._colleagues():
        message = f"the annotation {START} names {asked!r:.100}, and there is no such procedure"
        await ctx.event("UnknownProcedure", ". ".join(filter(None, (message, instead_of(asked, known)))), warning=True)


async def _confirm(ctx: Context[Any, Any]) -> None:
    """Like any step, it runs only while the epochs are those that the pass was planned for."""
    waiting = [(scene, scene.record) for scene in _scenes(ctx) if scene.record and scene.record.awaits_steps]
    if ctx._access.keeps_records:
        await store(*((scene, record.model_copy(update={"met": record.epoch})) for scene, record in waiting))


async def _await_runs(ctx: Context[Any, Any]) -> None:
    for stray in standing.strays(ctx):
        raise Refused(f"{stray.step}: {stray.message}", reason=stray.reason)
    for scene in _scenes(ctx):
        if scene.record and scene.record.run:
            problem = standing.of_run(scene, scene.record.run)
            if problem.outcome == "refused":
                raise Refused(problem.message, reason=problem.reason)
            ctx.look_past(Waiting(problem.message, reason=standing.ROLLING_BACK))


def _scenes(ctx: Context[Any, Any]) -> Iterator[Scene]:
    return (Scene(ctx, procedure) for procedure in ctx.controller.workflow.procedures.values())


def _tokens(record: Record | None) -> set[str]:
    return set(map(record.run.token, record.run.questions())) if record and record.run else set()


STAGES = TRACKING, CONFIRMING, AWAITING = (
    Stage(Step(TRACK, _track)),
    Stage(Step(CONFIRM, _confirm)),
    Stage(Step(AWAIT_RUNS, _await_runs)),
)
