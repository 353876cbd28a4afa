"""When a run begins, and what a record notes between runs."""

from __future__ import annotations

import contextlib

from perdure.base.cron import next_time
from perdure.base.digest import digest
from perdure.base.errors import StepError
from perdure.engine.procedures.scene import Scene
from perdure.objects import verdicts
from perdure.objects.fields import annotations_of, finalizers_of, version_of
from perdure.objects.kind import Json
from perdure.objects.names import START
from perdure.objects.runs import OpenRun, Record, Trigger, records_of
from perdure.sdk.conditions import SUSPENDED
from perdure.sdk.records import texts_on
from perdure.sdk.steps import TRACK

_REMEMBERED_STARTS = 32


def requested(obj: Json) -> str:
    """The procedure that the object's annotation asks for."""
    return annotations_of(obj).get(START, "").partition("/")[0].strip()


def request_mark(obj: Json) -> str:
    """What a record keeps of that annotation, once it has been heard."""
    return digest(annotations_of(obj).get(START, "").strip())


def tended(scene: Scene) -> Record:
    """A draft of the record that has taken note of the object as it is now."""
    record = scene.record.draft() if scene.record else _first(scene)
    if record.uid != scene.raw["metadata"]["uid"]:
        _adopt(scene, record)
    schedule = digest(scene.valid_schedule) if scene.valid_schedule else ""
    if record.schedule != schedule:  # the times of a new schedule that have passed were never missed
        record.schedule, record.cursor = schedule, scene.now if schedule else 0
    start = request_mark(scene.raw)
    if requested(scene.raw) == scene.procedure.name and start not in record.starts:
        record.starts, record.requests = [*record.starts, start][-_REMEMBERED_STARTS:], record.requests + 1
    if record.rejected and scene.surely_differs(record.rejected.inputs):
        record.rejected = None
    return record


def wants_change(scene: Scene, record: Record) -> bool:
    """Whether a run for new inputs is called for. It raises `StepError` if the inputs cannot be had."""
    return (scene.differs(record.settled) or record.fresh) and not record.rejected


def due(scene: Scene, record: Record) -> Trigger | None:
    if scene.deleting:
        return None
    with contextlib.suppress(StepError):
        if wants_change(scene, record) or record.requests:
            return "request" if record.requests else "inputs"
    return "schedule" if (at := scheduled(scene, record)) and at <= scene.now else None


def scheduled(scene: Scene, record: Record) -> float | None:
    """The next time that is not dealt with."""
    return next_time(*scene.valid_schedule, record.cursor) if scene.valid_schedule else None


def enqueue(scene: Scene, record: Record) -> None:
    record.run = OpenRun(id=record.next_id, began=scene.stamp, queued=True)
    record.count += 1


def begin(scene: Scene, record: Record, run: OpenRun, trigger: Trigger) -> None:
    """Fixes the run's inputs. One run answers all that calls for one just now, except further requests."""
    run.trigger, run.began, run.inputs, run.previous = trigger, scene.stamp, record.settled, record.settled
    if trigger != "schedule":
        run.changes = bool(record.rejected) or wants_change(scene, record)
        record.requests, record.rejected = max(0, record.requests - 1), None
    if run.changes:
        run.inputs, run.previous = scene.wanted, None if record.fresh else record.settled
    if (at := scheduled(scene, record)) and at <= scene.now:
        record.cursor = scene.now


def gets_place(scene: Scene, run: OpenRun) -> bool:
    """Takes the next step towards a place, by Lamport's bakery algorithm, with resource versions for tickets.

    A run first says that it draws a ticket, and then takes the version of an object that shows this. Whoever has a
    cache as new as its own ticket sees all who may have a lower one. So no replica has to ask another.
    """
    if rival(scene, run):
        run.ticket = None
    elif (limit := scene.procedure.limit) is None or (run.ticket and scene.ahead(run.ticket) < limit):
        return True
    elif not run.ticket:
        run.ticket = 0 if run.ticket is None else version_of(scene.raw)
    return False


def rival(scene: Scene, run: OpenRun) -> OpenRun | None:
    """The run of another procedure in the same group that goes first."""
    controller, procedure = scene.ctx.controller, scene.procedure
    for record in records_of(controller.name, scene.raw) if procedure.group else ():
        other, theirs = controller.workflow.procedures.get(record.procedure), record.run
        if theirs and other and other is not procedure and other.group == procedure.group:
            earlier = theirs.ticket is None and (theirs.began, theirs.id) < (run.began, run.id)
            if earlier or not theirs.queued:
                return theirs
    return None


def _first(scene: Scene) -> Record:
    name, uid, fresh = scene.procedure.name, scene.raw["metadata"]["uid"], scene.procedure.on_create and _is_new(scene)
    return Record(procedure=name, uid=uid, object=str(scene.ctx.key), seen=scene.now, settled=scene.wanted, fresh=fresh)


def _is_new(scene: Scene) -> bool:
    """An object that an earlier release has looked after is not created again when a release adds a procedure."""
    controller = scene.ctx.controller
    if controller.finalizer in finalizers_of(scene.raw) or texts_on(controller, scene.raw):
        return False
    last = verdicts.last_of(scene.raw, controller.name)
    said = str(last.get("message", ""))
    return (
        not last
        or last.get("reason") == SUSPENDED
        or said.startswith(f"{TRACK}: ")
        or said == verdicts.UNSEEN["message"]
    )


def _adopt(scene: Scene, record: Record) -> None:
    """The object has been restored or copied. What was asked of the original is not asked of it."""
    restored, run = record.object == str(scene.ctx.key), record.run
    record.uid, record.object, record.seen = scene.raw["metadata"]["uid"], str(scene.ctx.key), scene.now
    record.cursor, record.requests, record.met = scene.now if record.schedule else 0, 0, 0
    if not restored:
        record.last, record.succeeded = None, 0
    if run and run.trigger:
        run.first_id = (run.first_id or run.id) if restored else ""
        run.id, run.foreign, run.queued, run.ticket = record.next_id, True, False, None
        record.count += 1
    else:
        record.run = None
