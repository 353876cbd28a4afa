"""Says where a procedure stands, for its object's status and for its run's workflow."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from perdure.base.errors import Slip, StepError, Waiting
from perdure.base.report import PROCEDURE, Outcome, Problem
from perdure.base.text import clip
from perdure.engine.procedures import triggers
from perdure.engine.procedures.scene import Scene, note_of
from perdure.objects.names import APPROVE, START, by_hand
from perdure.objects.runs import OpenRun, Record, records_of
from perdure.sdk.context import Context

AWAITING, IN_PROGRESS, QUEUED, ROLLING_BACK = "AwaitingApproval", "InProgress", "Queued", "RollingBack"

_MOST_NAMED = 3
_LONGEST = 1500


def problems(ctx: Context[Any, Any]) -> list[Problem]:
    """What keeps an object from being Ready, besides its ensure steps."""
    found = [problem for each in ctx.controller.workflow.procedures.values() for problem in _of(Scene(ctx, each))]
    return sorted(found + strays(ctx), key=lambda problem: problem.reason != AWAITING)


def strays(ctx: Context[Any, Any]) -> list[Problem]:
    """The runs that an earlier release has left open, of procedures that this one lacks."""
    controller, found = ctx.controller, []
    for record in records_of(controller.name, ctx.raw):
        if (run := record.run) and run.trigger and record.procedure not in controller.workflow.procedures:
            way_out = f"Put it back, or clean up by hand and remove its annotation; {by_hand(controller.name)}"
            message = f"run {run.id} is open, and this release does not have its procedure. {way_out}"
            if record.uid == ctx.raw["metadata"]["uid"]:
                found.append(Problem(PROCEDURE + record.procedure, "refused", "UnknownRecord", message))
    return found


def of_run(scene: Scene, run: OpenRun) -> Problem:
    outcome, reason, text = _state(scene, run)
    return Problem(PROCEDURE + scene.procedure.name, outcome, reason, clip(f"run {run.id} {text}", _LONGEST))


def _of(scene: Scene) -> list[Problem]:
    found: list[Problem | None] = []

    @contextlib.contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except StepError as error:
            outcome: Outcome = "waiting" if isinstance(error, Waiting) else "refused"
            found.append(Problem(PROCEDURE + scene.procedure.name, outcome, error.reason, note_of(error.message)))

    try:
        record = triggers.tended(scene)
    except StepError:
        return []  # the step that writes the record says why it cannot
    with noting():
        scene.differs(record.settled)
    with noting():
        scene.schedule  # noqa: B018
    with contextlib.suppress(StepError):
        found.append(_of_record(scene, record))
    return list(filter(None, found))


def _of_record(scene: Scene, record: Record) -> Problem | None:
    name, run = scene.procedure.name, record.run
    problem = run and of_run(scene, run)
    if run and problem and (run.changes or problem.outcome == "refused"):
        return problem
    if triggers.wants_change(scene, record) or (record.rejected and record.requests):
        if run and problem:
            behind = replace(problem, reason=QUEUED, message=f"the new inputs wait, since {problem.message}")
            return behind if run.trigger else problem
        return Problem(PROCEDURE + name, "waiting", IN_PROGRESS, "a run is about to begin")
    if record.rejected:
        again = f"To try again, run `perdure start`, or set the annotation {START} to {name}/ANY-NEW-TEXT"
        message = f"its run was rolled back: {record.rejected.cause}. {again}"
        return Problem(PROCEDURE + name, "refused", "RolledBack", message)
    return None


def _state(scene: Scene, run: OpenRun) -> tuple[Outcome, str, str]:
    if run.queued:
        other, limit = triggers.rival(scene, run), scene.procedure.limit
        return (
            "waiting",
            QUEUED,
            f"waits for run {other.id}" if other else f"waits for its turn, with {limit} at a time",
        )
    now = {run.at[0]: run.back} if run.back and not run.foreign else run.reached()
    asked = [f"{text} To approve, set {APPROVE}={run.token(name)}" for name, text in run.questions().items()]
    if stalled := next((entry for entry in now.values() if entry.state == "stalled"), None):
        if stalled.kind == "approval":
            skip = f"{APPROVE}={run.token(next(iter(run.questions())))}"
            return "refused", "MissingUndo", f"cannot be rolled back: {stalled.note} and set {skip}"
        return "refused", Slip.REASON, f"has stalled: {stalled.note}"
    if run.fault and not run.foreign:
        if run.fault.stalled:
            return "refused", Slip.REASON, f"has stalled: {run.fault.message}"
        return "waiting", "Retrying", f"is tried again, since {run.fault.message}"
    if asked:
        return "waiting", AWAITING, f"is at {next(iter(run.questions()))}: {' '.join(asked[:_MOST_NAMED])}"
    named = [f"{name} ({entry.note})" if entry.note else name for name, entry in now.items()]
    at = ", ".join(named[:_MOST_NAMED]) + (f" and {len(named) - _MOST_NAMED} more" if named[_MOST_NAMED:] else "")
    if run.leaving:
        return "waiting", ROLLING_BACK, f"is being rolled back{at and f', and is at {at}'}. The cause: {run.cause}"
    return "waiting", IN_PROGRESS, f"is at {at}" if at else "goes on"
