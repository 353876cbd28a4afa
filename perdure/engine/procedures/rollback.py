"""Takes a run back: one `undo` or one milestone at a time, in reverse."""

from __future__ import annotations

from itertools import takewhile

from perdure.durable.run_messages import RunWake
from perdure.engine.procedures import views
from perdure.engine.procedures.entries import rearmed
from perdure.engine.procedures.scene import Scene
from perdure.engine.procedures.trace import Trace
from perdure.objects.runs import Entry, OpenRun, Record
from perdure.sdk.run import Intent


def begin(scene: Scene, run: OpenRun, trace: Trace | None) -> None:
    """Without a trace, nothing is undone, and only the milestones are withdrawn."""
    for name, entry in run.entries.items():
        entry = entry if entry.ended else entry.closed(scene.stamp, error=run.cause)
        if trace is None:
            entry = entry.but(undo=0)
        elif not entry.undo and entry.kind == "do" and (intent := trace.reached.get(name)) and intent.undo:
            entry = entry.but(undo=views.note(scene, run))  # a later release has added it
        run.entries[name] = entry
    run.undoing, run.at, run.back, run.fault = True, [], None, None


async def go_on(scene: Scene, record: Record, run: OpenRun, wake: RunWake) -> bool:
    """Returns whether all is taken back."""
    new = False
    while True:
        if run.back:
            name = run.at[0]
            if run.entries[name].kind == "advance":
                run.back = _withdrawing(scene, record, run, run.back)
            else:
                run.back = await _undoing(scene, run, name, run.back, wake, new)
            if run.back:
                return False
            run.entries[name], run.at = run.entries[name].but(undone=True), []
        if not (name := _next(scene, run)):
            return True
        entry, run.at, new = run.entries[name], [name], True
        if entry.kind == "advance":
            record.epoch += 1
            deadline = entry.timeout and scene.now + entry.timeout
            run.back = Entry(kind="advance", began=scene.stamp, epoch=record.epoch, deadline=deadline)
            run.entries[name] = entry.but(undone=True)
        else:
            run.back = Entry(began=scene.stamp)


async def find_undo(scene: Scene, run: OpenRun, name: str) -> Intent | None:
    """The action as today's code has it, with the arguments that it was given."""
    # A release may have put an action ahead of it, whose failure would now keep the function from getting that far.
    earlier = run.model_copy(update={"entries": dict(takewhile(lambda each: each[0] != name, run.entries.items()))})
    for ctx in filter(None, (views.context(scene, run, run.entries[name].undo), scene.ctx)):
        for record, seeking in ((run, ""), (run, name), (earlier, name)):
            intent = (await Trace.of(scene, record, ctx, seeking=seeking)).reached.get(name)
            if intent and intent.undo:
                return intent
    return None


def _next(scene: Scene, run: OpenRun) -> str:
    """In a deletion no ensure step runs, so none would act on a withdrawal."""
    for name, entry in reversed(list(run.entries.items())[run.kept :]):
        if not entry.undone and (entry.undo or (entry.kind == "advance" and not scene.deleting)):
            return name
    return ""


def _withdrawing(scene: Scene, record: Record, run: OpenRun, back: Entry) -> Entry | None:
    standing = list(run.entries.values())[run.kept :]
    # While another milestone stands that the ensure steps have never got past, they would not get past this either.
    hopeless = any(entry.kind == "advance" and entry.error and not entry.undone for entry in standing)
    if record.met >= back.epoch or hopeless or scene.deleting or run.approved(scene.raw):
        return None
    if 0 < back.deadline <= scene.now:
        question = f"The ensure steps are still not done without the milestone {run.at[0]}. Is the rollback to go on?"
        return back.but(kind="approval", note=question, deadline=0)
    return back


async def _undoing(scene: Scene, run: OpenRun, name: str, back: Entry, wake: RunWake, new: bool) -> Entry | None:
    if back.ended or run.approved(scene.raw):
        return None
    if back.calling and not new:
        return back
    if await find_undo(scene, run, name):
        return Entry(began=back.began) if back.kind == "approval" else rearmed(scene, back, wake)
    note = f"this release has no undo for the action {name}. Give that action its `undo` again, or undo it by hand"
    return Entry(kind="approval", began=back.began, state="stalled", note=note)
