"""One round of a run: from its record, its object and the time, to the next record."""

from __future__ import annotations

import asyncio

from perdure.base.digest import digest
from perdure.base.errors import leaves
from perdure.base.origin import at, where, within
from perdure.engine.procedures import entries, rollback, triggers
from perdure.engine.procedures.entries import News
from perdure.engine.procedures.scene import Scene, note_of
from perdure.engine.procedures.trace import Trace, is_bug
from perdure.objects.fields import annotations_of
from perdure.objects.kind import Json
from perdure.objects.names import ABORT
from perdure.objects.runs import Entry, Fault, OpenRun, PastRun, Record, Rejection
from perdure.sdk.run import Intent

_KEPT_ENTRIES = 20
_ENTRY_BYTES = 300


async def next_record(scene: Scene, record: Record, run_id: str, news: News) -> Record:
    """Changes a draft that has been `tended`, as far as the run with this id is concerned."""
    if record.run is None and run_id == record.next_id and not scene.suspended and triggers.due(scene, record):
        triggers.enqueue(scene, record)
    if (run := record.run) is None or run.id != run_id:
        return record
    if scene.suspended:
        _pause(scene, run)
        return record
    if run.paused:
        _restart_clocks(scene, run, run.paused)
    if run.foreign:
        _resume(scene, run)
    if run.queued:
        _admit(scene, record, run)
    if run.foreign or run.queued:
        return record
    notice_leaving(scene, record, run)
    succeeded = not run.undoing and await _go_on(scene, record, run, news)
    if succeeded or (run.undoing and await rollback.go_on(scene, record, run, news.wake)):
        end(scene, record, run)
    return record


def is_aborted(obj: Json, run_id: str) -> bool:
    return annotations_of(obj).get(ABORT, "").strip() == run_id


def notice_leaving(scene: Scene, record: Record, run: OpenRun) -> None:
    if run.leaving:
        return
    if scene.deleting:
        run.outcome, run.cause = "deleted", "the object is being deleted"
    elif is_aborted(scene.raw, run.id):
        run.outcome, run.cause = "aborted", "the run was aborted"
    elif scene.procedure.on_change == "roll_back" and not record.rejected and scene.surely_differs(run.inputs):
        run.outcome, run.cause = "superseded", "the inputs have changed"
    for name, entry in run.reached().items():
        if (
            run.leaving and entry.kind not in ("do", "workflow", "commit") and not entry.ended
        ):  # even in a `finally` block
            run.entries[name] = entry.closed(scene.stamp, error=run.cause)


def _pause(scene: Scene, run: OpenRun) -> None:
    """A run that cannot take its place must not keep others from theirs."""
    run.ticket = None
    if not run.paused and any(entry.deadline or entry.held for entry in run.reached().values()):
        run.paused = scene.now


def _restart_clocks(scene: Scene, run: OpenRun, since: float) -> None:
    """Nothing was ensured or asked meanwhile, so that time counts neither for a timeout nor for a hold."""
    for name in run.at:
        if (entry := run.entries[name]).kind in ("advance", "until", "approval") and not entry.ended:
            deadline = entry.deadline and entry.deadline + scene.now - (since or entry.began)
            run.entries[name] = entry.but(deadline=deadline, held=0, due=0)
    run.paused = 0


def _resume(scene: Scene, run: OpenRun) -> None:
    """Until a person has said so, what the run has done may be the original's, which only that one may undo."""
    if scene.deleting or is_aborted(scene.raw, run.id):
        run.outcome = "deleted" if scene.deleting else "aborted"
        run.foreign, run.cause = False, "it was not resumed, so no `undo` was called"
        rollback.begin(scene, run, None)
    elif scene.record and scene.record.run and scene.record.run.approved(scene.raw) and scene.record.run.id == run.id:
        run.foreign, run.queued = False, True
        _restart_clocks(scene, run, 0)


def _admit(scene: Scene, record: Record, run: OpenRun) -> None:
    trigger = run.trigger or triggers.due(scene, record)
    if trigger is None:
        record.run = None
    elif scene.deleting or is_aborted(scene.raw, run.id) or triggers.gets_place(scene, run):
        run.queued, run.ticket = False, None
        if run.trigger is None:
            triggers.begin(scene, record, run, trigger)


async def _go_on(scene: Scene, record: Record, run: OpenRun, news: News) -> bool:
    """Returns whether the run has succeeded."""
    if run.leaving and not run.entries:  # it may have no place yet, and has no `finally` block to do
        rollback.begin(scene, run, None)
        return False
    if run.at and not run.leaving and all(run.entries[name].calling for name in run.at):
        return False  # a trace takes longer with every action
    trace = await Trace.of(scene, run)
    if not trace.mistake and await _update(scene, record, run, trace, news):
        trace = await Trace.of(scene, run)
    going = {} if trace.mistake else trace.open
    if any(entry.calling and name not in going for name, entry in run.entries.items()):
        return False  # a release has dropped or moved that action, and it ends first
    failure, fault = _verdict(scene, trace)
    if failure and not run.leaving:
        run.outcome, run.cause = "failed", failure
    if run.leaving and not going:
        rollback.begin(scene, run, trace)
        return False
    new = [intent for intent in going.values() if not _is_begun(run, intent)]
    if new and scene.room < _ENTRY_BYTES * len(new) and not run.leaving:
        message = f"the action {new[0].name} has no room in the object's annotations: have actions return less"
        fault = Fault(message=message, mark=digest(message), stalled=True)
    if not (fault and run.fault and fault.mark == run.fault.mark):
        run.fault = fault
    for intent in () if fault else new:
        run.entries[intent.name] = entries.begun(scene, record, run, intent)
    for name in run.at:
        if (fault or name not in going) and run.entries[name].held:
            run.entries[name] = run.entries[name].but(held=0, due=0)  # its condition is not being asked
    run.at = [] if fault else list(going)
    return not (going or fault)


async def _update(scene: Scene, record: Record, run: OpenRun, trace: Trace, news: News) -> bool:
    """Returns whether an action has ended."""
    begun = [intent for intent in trace.open.values() if _is_begun(run, intent)]
    asked = [each for each in begun if each.kind == "until" and (each.cleans_up or not run.leaving)]
    given = await asyncio.gather(*(news.ask(scene, each) for each in asked)) if news.ask else []
    answers = dict(zip((each.name for each in asked), given, strict=False))
    for intent in begun:
        run.entries[intent.name] = entries.updated(scene, record, run, intent, news, answers.get(intent.name))
    return any(run.entries[intent.name].ended for intent in begun)


def _is_begun(run: OpenRun, intent: Intent) -> bool:
    entry = run.entries.get(intent.name)
    return bool(entry and (entry.kind == intent.kind or entry.calling))


def _verdict(scene: Scene, trace: Trace) -> tuple[str, Fault | None]:
    """Why the function has given up, or else what is wrong with it."""
    if trace.mistake:
        return "", Fault(message=note_of(trace.mistake), mark=digest(str(trace.mistake)), stalled=True)
    errors = list(leaves(trace.error)) if trace.error else []
    for error in errors:
        if is_bug(error):
            name, origin = type(error).__name__, where(error) or within(scene.procedure.function)
            message = note_of(f"the function has raised {name}: {error}") + at(origin)
            return "", Fault(message=message, mark=digest([name, origin]))
    return (note_of(errors[0]) or "it was refused") if errors else "", None


def end(scene: Scene, record: Record, run: OpenRun) -> None:
    if not run.leaving:
        record.succeeded = scene.stamp
        if run.changes:
            record.settled, record.fresh = run.inputs, False
    elif run.changes and run.outcome in ("failed", "aborted"):
        record.rejected = Rejection(inputs=run.inputs, cause=run.cause)
    last = {name: _outline(entry) for name, entry in list(run.entries.items())[-_KEPT_ENTRIES:] if entry.ended}
    record.run, record.epoch = None, record.epoch + 1
    record.last = PastRun(
        id=run.id,
        trigger=run.trigger,
        began=run.began,
        ended=scene.stamp,
        outcome=run.outcome,
        cause=run.cause,
        entries=last,
    )


def _outline(entry: Entry) -> Entry:
    return Entry(kind=entry.kind, began=entry.began, ended=entry.ended, error=entry.error, undone=entry.undone)
