"""How each sort of action begins, and what ends it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic_core import from_json

from perdure.base.cron import next_time
from perdure.base.errors import Slip
from perdure.base.origin import within
from perdure.base.redaction import secrets_in
from perdure.base.report import ALSO, PROCEDURE
from perdure.durable.run_messages import LARGEST_RESULT, Returned, RunWake
from perdure.engine.procedures import views
from perdure.engine.procedures.scene import Scene, note_of
from perdure.engine.procedures.trace import result_type
from perdure.objects import verdicts
from perdure.objects.runs import Entry, OpenRun, Record
from perdure.sdk import stored
from perdure.sdk.run import Intent

_LATE_SECONDS = 5
_REPRIEVE_SECONDS = 10
_CANCEL_SECONDS = 30  # perhaps no worker serves that workflow


class Answer(NamedTuple):
    """Of a condition. Its `note` says what has kept it from answering."""

    true: bool = False
    note: str = ""
    refused: bool = False
    slipped: bool = False


@dataclass
class News:
    """What a run is told, besides its object and the time."""

    wake: RunWake = field(default_factory=RunWake)
    returned: Mapping[str, Returned] = field(default_factory=dict)
    ask: Callable[[Scene, Intent], Awaitable[Answer]] | None = None
    """Without it, no condition ends."""


def begun(scene: Scene, record: Record, run: OpenRun, intent: Intent) -> Entry:
    """No action ends in the round in which it begins. So an approval cannot have been set before its question."""
    kind, timeout = intent.kind, intent.timeout
    entry = Entry(
        kind=kind, began=scene.stamp, deadline=0 if timeout is None else scene.now + timeout, long=intent.long
    )
    if kind in ("advance", "commit"):
        record.epoch += 1
    if kind == "commit":
        record.settled, record.fresh, run.kept = run.inputs, record.fresh and not run.changes, len(run.entries)
    if kind == "advance":
        return entry.but(epoch=record.epoch, timeout=timeout or 0)
    if kind == "sleep":
        return entry.but(due=scene.now + intent.seconds)
    if kind == "approval":
        return entry.but(note=note_of(intent.text))
    return entry.but(undo=views.note(scene, run)) if intent.undo else entry


def updated(scene: Scene, record: Record, run: OpenRun, intent: Intent, news: News, answer: Answer | None) -> Entry:
    """An open action as it stands now."""
    entry, kind, now = run.entries[intent.name], intent.kind, scene.now
    if entry.calling:
        return entry
    if kind == "commit":
        return entry.closed(scene.stamp)
    if kind == "workflow" and intent.name in news.returned and entry.state != "stalled":
        returned = news.returned[intent.name]
        if not (entry.cancelling and returned.error):
            return _returned(scene, intent, entry, returned)
    elif kind == "workflow" and run.leaving and not intent.cleans_up and not 0 < entry.deadline <= now:
        return entry if entry.cancelling else entry.but(deadline=now + _CANCEL_SECONDS, note="it is being cancelled")
    if run.leaving and not intent.cleans_up:
        return entry.closed(scene.stamp, error=run.cause)
    if kind in ("do", "workflow"):
        entry = rearmed(scene, entry, news.wake)
        return entry.but(undo=views.note(scene, run)) if entry.calling and intent.undo else entry
    if kind == "until":
        entry = entry.but(held=0, due=0) if news.wake.lapsed.get(intent.name) == entry.held else entry
        return _timed(scene, _asked(scene, intent, entry, answer)) if answer else entry
    if kind == "window":
        entry = entry.but(due=next_time(intent.text, intent.where, now - intent.seconds))
    over = {
        "advance": record.met >= entry.epoch or scene.deleting,
        "approval": run.approved(scene.raw) == intent.name,
    }.get(kind, now >= entry.due)
    return entry.closed(scene.stamp) if over else _timed(scene, entry)


def rearmed(scene: Scene, entry: Entry, wake: RunWake) -> Entry:
    """A call that has stalled is repeated only when another operator has started, which may have new code."""
    stirred = any(version > entry.versions.get(watch, 0) for watch, version in wake.stirred.items())
    ready = {
        "resting": scene.now >= entry.due,
        "waiting": stirred or 0 < entry.due <= scene.now,
        "stalled": wake.afresh,
    }.get(entry.state)
    return entry.but(state="running", due=0, versions={}) if ready else entry


def with_result(scene: Scene, intent: Intent, entry: Entry, result: object) -> Entry:
    plain = not stored.fits(result, result_type(intent))  # a loose annotation is no reason to lose what is done
    try:
        data = _storable(scene, intent, result, Any if plain else result_type(intent))
        return entry.closed(scene.stamp, data).but(plain=plain)
    except Slip as slip:
        return entry.but(state="stalled", note=note_of(slip))


def _storable(scene: Scene, intent: Intent, result: object, hint: Any) -> Any:
    try:
        data = stored.dump(result, hint)
    except ValueError:
        fault = f"is a {type(result).__name__}, which does not come back the same from JSON. Return plain data"
        fault += ", or annotate the result's type"
    else:
        if (size := stored.size(data)) > LARGEST_RESULT:
            fault = "is over 4 kB. Keep that elsewhere, and return its name"
        elif size > scene.room:
            fault = "has no room in the object's annotations. Return less"
        elif secrets_in(stored.text(data)):
            fault = "holds a Secret's value, and would be shown on the object. Return the Secret's name"
        else:
            return data
    raise Slip(f"the result of the action {intent.name} {fault}", within(intent.function))


def _returned(scene: Scene, intent: Intent, entry: Entry, returned: Returned) -> Entry:
    if returned.error:
        return entry.closed(scene.stamp, error=note_of(returned.error))
    try:
        return with_result(scene, intent, entry, stored.load(from_json(returned.text), result_type(intent)))
    except ValueError:
        fault = "is over 4 kB, is not JSON, or does not fit its `result_type`"
        return entry.but(state="stalled", note=f"the result of the action {intent.name} {fault}")


def _asked(scene: Scene, intent: Intent, entry: Entry, answer: Answer) -> Entry:
    if answer.refused:
        return entry.closed(scene.stamp, error=answer.note)
    if not answer.true:
        state = "stalled" if answer.slipped else "running"
        # An error's text may differ each time, and a wait must not keep writing.
        note = answer.note and (entry.note if entry.note and state == entry.state else answer.note)
        return entry.but(held=0, due=0, note=note, state=state)
    held = entry.held or scene.now
    if scene.now >= held + intent.seconds:
        return entry.closed(scene.stamp)
    return entry.but(held=held, due=held + intent.seconds, note="", state="running")


def _timed(scene: Scene, entry: Entry) -> Entry:
    if entry.ended or not 0 < entry.deadline <= scene.now:
        return entry
    if entry.kind == "advance" and not entry.reprieved and scene.now > entry.deadline + _LATE_SECONDS:
        # The children may long have been ready, with no operator there to see it.
        return entry.but(deadline=scene.now + _REPRIEVE_SECONDS, reprieved=True)
    why = {"advance": _hold_up(scene), "until": entry.note}.get(entry.kind)
    return entry.closed(scene.stamp, error=note_of(": ".join(filter(None, ("it timed out", why)))))


def _hold_up(scene: Scene) -> str:
    """What the status says of the ensure steps."""
    last = verdicts.last_of(scene.raw, scene.ctx.controller.name)
    parts = [] if last.get("status") == "True" else str(last.get("message", "")).split(ALSO)
    return next((part for part in parts if not part.startswith(PROCEDURE)), "")
