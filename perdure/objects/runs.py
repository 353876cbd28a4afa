"""The record of one procedure on one object. It is an annotation, so that a run outlives Temporal's database.

It outlives a release too. Defaults are not stored, so a default must never change, and a new field needs one.
"""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, field_serializer, model_validator

from perdure.base.digest import digest
from perdure.base.recent import Recent
from perdure.objects.fields import annotations_of
from perdure.objects.kind import Json
from perdure.objects.names import APPROVE, PREFIX, RUN, SKIP, runs_among

ActionKind = Literal["do", "advance", "until", "sleep", "window", "approval", "workflow", "commit"]
Trigger = Literal["inputs", "schedule", "request"]
Outcome = Literal["succeeded", "failed", "aborted", "superseded", "deleted"]
"""In all but the first, the run was rolled back."""

RESUME = "resume"

_LONGEST_SHORT_NAME = 18  # what the longest name of a controller leaves of an annotation's
_LONGEST_SKIP = 100 * 365 * 86400


class Entry(BaseModel, frozen=True, defer_build=True):
    """One action. Times are seconds since 1970, and 0 stands for none."""

    kind: ActionKind = "do"
    began: float = 0
    ended: float = 0
    result: Any = None
    plain: bool = False
    """The result did not fit its function's annotation, and is given back as it is."""
    error: str = ""
    """Why it has failed."""
    undo: int = 0
    """If it has an `undo`: which of the run's `views` it was reached with, counted from 1."""
    undone: bool = False
    timeout: float = 0
    """Of a milestone, whose withdrawal gets as long."""
    long: bool = False

    state: Literal["running", "resting", "waiting", "stalled"] = "running"
    """Of an open call. If it is resting it goes on when it is `due`, and if it is waiting also on a change."""
    note: str = ""
    """While it is open: its question, what it waits for, or how its last attempt went."""
    tries: int = 0
    due: float = 0
    versions: dict[str, int] = Field(default_factory=dict)
    """Of a call that is waiting: how far each watch had come when its last attempt began."""
    deadline: float = 0
    reprieved: bool = False
    """Its deadline has been put off once, since no operator ran when that came."""
    held: float = 0
    """Since when its condition has been true."""
    epoch: int = 0
    """The one that the ensure steps must have met."""

    @model_validator(mode="before")
    @classmethod
    def _from_brief(cls, data: Any) -> Any:
        if not isinstance(data, list):
            return data
        began, seconds, result, undo = data
        if not all(isinstance(each, int | float) for each in (began, seconds)):
            raise ValueError("its times must be numbers")
        return {"began": began, "ended": round(began + seconds, 1), "result": result, "undo": undo}

    def brief(self) -> object:
        """A call that has succeeded is stored as a list. The API server's time for each write grows with the record."""
        if self.kind != "do" or not self.ended or self.error or self.undone or self.plain:
            return self
        return [self.began, round(self.ended - self.began, 1), self.result, self.undo]

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def closed(self, now: float, result: Any = None, error: str = "") -> Entry:
        kept = {"kind": self.kind, "began": self.began, "undo": self.undo, "timeout": self.timeout}
        return Entry.model_validate({**kept, "ended": now, "result": result, "error": error})

    @property
    def calling(self) -> bool:
        """Whether its function may be at work. Only the activity that calls it can say that it no longer is."""
        return self.kind == "do" and not self.ended and self.state == "running"

    @property
    def cancelling(self) -> bool:
        """Whether its workflow is to be cancelled. It has until its deadline to end."""
        return self.kind == "workflow" and bool(self.deadline)


class Fault(BaseModel, frozen=True, defer_build=True):
    """What keeps a run from going on, until its code or its object changes."""

    message: str
    mark: str
    """A digest that stays the same while the cause does. The message may not."""
    stalled: bool = False


class OpenRun(BaseModel, defer_build=True):
    id: str
    began: float
    queued: bool = False
    """It waits for its place. Before it first has one, it has no `trigger` and no inputs."""
    ticket: int | None = None
    """Its turn under the `limit`: a resource version, or 0 while it is drawing one. None if it is not in line."""
    trigger: Trigger | None = None
    inputs: Any = None
    previous: Any = None
    changes: bool = False
    """It is for new inputs."""
    entries: dict[str, Entry] = Field(default_factory=dict)
    at: list[str] = Field(default_factory=list)
    """The open actions that the function has reached or, in a rollback, the one that is being taken back."""
    views: list[Json] = Field(default_factory=list)
    """The object as the actions that have an `undo` saw it."""
    kept: int = 0
    """So many entries came before a `commit`."""
    outcome: Outcome = "succeeded"
    """Any other means that it will be rolled back, for this `cause`."""
    cause: str = ""
    undoing: bool = False
    back: Entry | None = None
    """The `undo`, or the withdrawal, that is under way."""
    fault: Fault | None = None
    paused: float = 0
    """Since when its object has been suspended."""
    foreign: bool = False
    """It came with a restored or copied object, and nobody has said yet that it is to go on."""
    first_id: str = ""
    """The id that it had there."""

    @field_serializer("entries")
    def _briefly(self, entries: dict[str, Entry]) -> dict[str, Any]:
        return {name: entry.brief() for name, entry in entries.items()}

    @property
    def leaving(self) -> bool:
        return self.outcome != "succeeded"

    def has_reached(self, milestone: str) -> bool:
        entry = self.entries.get(milestone)
        return bool(entry and entry.kind == "advance" and not entry.undone)

    def reached(self) -> dict[str, Entry]:
        """The open actions that it is at, on its way forward."""
        return {} if self.undoing or self.foreign or self.queued else {name: self.entries[name] for name in self.at}

    def questions(self) -> dict[str, str]:
        """What it asks a person, by the name under which that is approved."""
        if self.foreign:
            return {RESUME: "This run came with a restored or copied object. Is it to go on here?"}
        if self.back and self.back.kind == "approval" and not self.queued:
            return {f"skip/{self.at[0]}": self.back.note}
        return {name: entry.note for name, entry in self.reached().items() if entry.kind == "approval"}

    def has_waiting_call(self) -> bool:
        return any(entry and entry.state == "waiting" for entry in (*self.reached().values(), self.back))

    def delegated(self) -> list[str]:
        """The actions whose workflows may be running."""
        return [name for name, entry in self.entries.items() if entry.kind == "workflow" and not entry.ended]

    def idempotency_key(self, obj: str, step: str) -> str:
        """A restored object keeps it, and a copy does not."""
        return digest([obj, self.first_id or self.id, step], 32)

    def token(self, question: str) -> str:
        """The value of the annotation that approves it."""
        return f"{self.id}/{question}"

    def approved(self, obj: Json) -> str:
        """The question that the object's annotation answers, if any."""
        given = annotations_of(obj).get(APPROVE, "").strip()
        return next((name for name in self.questions() if self.token(name) == given), "")


class PastRun(BaseModel, frozen=True, defer_build=True):
    id: str
    trigger: Trigger | None = None
    began: float = 0
    ended: float = 0
    outcome: Outcome = "succeeded"
    cause: str = ""
    entries: dict[str, Entry] = Field(default_factory=dict)
    """The last few, without their results."""


class Rejection(BaseModel, frozen=True, defer_build=True):
    """Inputs whose run was rolled back. They are tried again only on request."""

    inputs: Any = None
    cause: str = ""


class Record(BaseModel, defer_build=True):
    procedure: str
    uid: str
    object: str
    """NAMESPACE/NAME."""
    seen: float
    settled: Any = None
    fresh: bool = False
    """The run for its creation has yet to succeed."""
    rejected: Rejection | None = None
    schedule: str = ""
    """A digest of the expression and the time zone."""
    cursor: float = 0
    """The scheduled times up to this one are dealt with."""
    starts: list[str] = Field(default_factory=list)
    """Digests of the latest values of the annotation that asks for a run."""
    requests: int = 0
    count: int = 0
    epoch: int = 0
    """It rises whenever `inputs_for` may give something else."""
    met: int = 0
    """The last epoch in which the ensure steps were all done while a run waited for that."""
    run: OpenRun | None = None
    last: PastRun | None = None
    succeeded: float = 0

    @property
    def next_id(self) -> str:
        return f"{self.procedure}-{self.count + 1}-{digest([self.uid, self.seen, self.count])}"

    @property
    def awaits_steps(self) -> bool:
        if not (run := self.run) or run.foreign:
            return False
        return any(entry.epoch > self.met for entry in (*run.reached().values(), *filter(None, [run.back])))

    def draft(self) -> Record:
        """A copy that may be changed. One that was read is shared."""
        record = self.model_copy(update={"starts": self.starts[:]})
        if run := self.run:
            record.run = run.model_copy(update={"entries": dict(run.entries), "views": run.views[:]})
        return record

    def text(self) -> str:
        text = self.model_dump_json(exclude_defaults=True)
        _read[text] = self.draft()  # so that its versions share their entries, and none is parsed again
        return text


_read: Recent[str, Record] = Recent(128)


def record_key(controller: str, procedure: str) -> str:
    return f"{PREFIX}{controller}{key_suffix(procedure)}"


def key_suffix(procedure: str) -> str:
    return RUN + (procedure if len(procedure) <= _LONGEST_SHORT_NAME else f"{procedure[:9]}-{digest(procedure)}")


def parsed(text: str) -> Record:
    """Raises `ValueError` for a record that has been damaged."""
    if record := _read.get(text):
        return record
    record = Record.model_validate_json(text)
    if (run := record.run) and not (set(run.at) <= run.entries.keys() and (run.at or not run.back)):
        raise ValueError("it is at an action that it does not have")
    _read[text] = record
    return record


def records_of(controller: str, obj: Json) -> Iterator[Record]:
    """Those that can be read, also of procedures that the controller no longer has."""
    for key, text in annotations_of(obj).items():
        if key.startswith(f"{PREFIX}{controller}{RUN}"):
            with contextlib.suppress(ValueError):
                yield parsed(text)


def epochs(annotations: Mapping[str, str]) -> dict[str, int]:
    """All that the ensure steps depend on in the records of an object's procedures."""
    found = {}
    for key, text in runs_among(annotations).items():
        with contextlib.suppress(ValueError):
            found[key] = parsed(text).epoch
    return {key: epoch for key, epoch in found.items() if epoch}


def clock(obj: Json) -> float:
    """The time that an object's procedures go by."""
    try:
        ahead = float(annotations_of(obj).get(SKIP, 0))
    except ValueError:
        ahead = 0
    return time.time() + (min(max(0, ahead), _LONGEST_SKIP) if math.isfinite(ahead) else 0)
