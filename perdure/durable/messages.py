"""The payloads of workflows, signals and activities.

Defaults are not stored, so a default must never change, and a new field needs one.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

from perdure.base.report import Problem, gravest_first
from perdure.objects.kind import Key

Mode = Literal["ensure", "delete", "sweep", "suspended", "gone"]
Phase = Literal["Reconciling", "Ready", "Waiting", "Retrying", "Stalled", "Suspended", "Deleting", "Gone"]

Versions = dict[str, int]
"""For each watch, the resource version that a pass must not read older than."""

MOST_CHANGES = 20
"""Of a pass, so many are kept."""

_PHASES: dict[str, Phase] = {
    "failed": "Retrying",
    "refused": "Stalled",
    "waiting": "Waiting",
    "ensure": "Ready",
    "delete": "Deleting",
    "sweep": "Gone",
    "suspended": "Suspended",
    "gone": "Gone",
}
_MOST_CAUSES = 5


def newest(*versions: Mapping[str, int]) -> Versions:
    merged: Versions = {}
    for each in versions:
        for watch, version in each.items():
            merged[watch] = max(version, merged.get(watch, 0))
    return merged


class Wake(BaseModel):
    """Says "look again". It never carries desired state."""

    causes: list[str] = Field(default_factory=list)
    versions: Versions = Field(default_factory=dict)
    trace: str = ""
    since: float = 0
    """When the first of its events was seen."""
    urgent: bool = False
    """The object's owner asked for something new."""
    interrupt: bool = False
    """Even a long step has lost its purpose."""
    check: bool = False
    """A timed check that had to wait for its turn can now be made."""

    def merged(self, later: Wake) -> Wake:
        return Wake(
            causes=list(dict.fromkeys(self.causes + later.causes))[:_MOST_CAUSES],
            versions=newest(self.versions, later.versions),
            trace=later.trace or self.trace,
            since=self.since or later.since,
            urgent=self.urgent or later.urgent,
            interrupt=self.interrupt or later.interrupt,
            check=self.check or later.check,
        )


class Subject(BaseModel):
    """The object as a plan saw it. A step that finds it otherwise does nothing, and the workflow plans again."""

    mode: Mode = "ensure"
    uid: str = ""
    generation: int = 0
    deleting: bool = False
    epochs: str = ""
    """A digest of how far its procedures have come."""


class Records(BaseModel):
    """A copy of the annotations in which an object's steps note what they have made."""

    uid: str
    revision: int = 0
    texts: dict[str, str] = Field(default_factory=dict)

    def or_newer(self, other: Records | None) -> Records:
        return other if other and other.uid == self.uid and other.revision > self.revision else self


class Task(BaseModel):
    """The input of every activity."""

    key: Key
    subject: Subject | None = None
    versions: Versions = Field(default_factory=dict)
    trace: str = ""
    number: int = 0
    """Which of the workflow's passes this belongs to."""
    problems: list[Problem] = Field(default_factory=list)
    """What the status is to report."""
    failure: str | None = None
    """In a retry, how the first attempt failed."""
    failing_since: float = 0
    rest: float = 0
    """In a retry, the seconds before its first call."""
    progress: Any = None
    records: Records | None = None
    throttled_until: float = 0
    check: bool = False
    """The pass is a timed check."""
    drifted: list[str] = Field(default_factory=list)
    then: list[str] = Field(default_factory=list)
    """The steps to go on with, for as long as each is done quickly. The last may be the status."""
    every: float = 0
    """In a repeated check, the seconds between its attempts."""


class Result(BaseModel):
    """The output of every activity."""

    problems: list[Problem] = Field(default_factory=list)
    after: float | None = None
    """Seconds until a waiting step wants to run again."""
    stale: bool = False
    """The step gave up, because its plan no longer holds or it was cancelled."""
    changes: list[str] = Field(default_factory=list)
    versions: Versions = Field(default_factory=dict)
    unreachable: list[str] = Field(default_factory=list)
    """Watches whose server is older than the version asked for, as after a restore."""
    progress: Any = None
    records: Records | None = None
    """Given if the step has changed anything, or has found them newer than its task's."""
    ran: list[str] = Field(default_factory=list)
    """The steps that this activity has run besides."""
    throttled_until: float = 0


class PlannedStage(BaseModel):
    steps: list[str]
    remote: list[str] = Field(default_factory=list)
    long: list[str] = Field(default_factory=list)
    go_on: bool = False
    needs_all: bool = False
    """It runs only if every step before it is done."""


class Plan(Result):
    """What is left to do. The workflow follows this record and not the code, so steps can change between releases."""

    subject: Subject | None = None
    stages: list[PlannedStage] = Field(default_factory=list)
    has_status: bool = False
    one_go: bool = False
    repeats: bool = False
    """If this check has found nothing, one activity is to make the next ones."""
    check_every: float | None = None
    observes: bool = False
    """Other passes leave out what a check does, so they must not put it off."""
    drifted: list[str] = Field(default_factory=list)
    """The keys of the effects' changes that a check has found undone."""
    max_retry_delay: float = 300
    trace: str = ""


class Standing(BaseModel):
    """Where an object stands. It is the workflow's memo, so it can be listed without a worker."""

    key: Key
    phase: Phase = "Reconciling"
    step: str = ""
    message: str = ""
    deleting: bool = False
    since: float = 0

    @classmethod
    def of(cls, key: Key, subject: Subject | None, problems: Iterable[Problem]) -> Standing:
        subject = subject or Subject()
        if problem := next(iter(gravest_first(problems)), None):
            phase, step, message = _PHASES[problem.outcome], problem.step, problem.message
            return cls(key=key, phase=phase, step=step, message=message, deleting=subject.deleting)
        return cls(key=key, phase=_PHASES[subject.mode], deleting=subject.deleting)

    @property
    def gist(self) -> tuple[Phase, str, str, bool]:
        return self.phase, self.step, self.message, self.deleting


class PassRecord(BaseModel):
    began: float
    number: int = 0
    ended: float = 0
    causes: list[str] = Field(default_factory=list)
    steps: list[str] = Field(default_factory=list)
    changes: list[str] = Field(default_factory=list)
    problems: list[Problem] = Field(default_factory=list)
    phase: Phase = "Reconciling"
    trace: str = ""


class State(BaseModel):
    """A workflow's input, what it carries into its next run, and the answer to its query."""

    kind: str
    standing: Standing
    searchable: bool = False
    """The search attributes are known to be registered. Setting one that is not would hang the run."""
    pending: Wake | None = None
    versions: Versions = Field(default_factory=dict)
    uid: str = ""
    records: Records | None = None
    resume_at: float | None = None
    check_at: float | None = None
    checked_every: float = 0
    """In place of that, while one activity repeats the check."""
    progress: dict[str, Any] = Field(default_factory=dict)
    """Of the long steps that were cut short."""
    backoffs: int = 0
    """Retries since the last success, or the last new spec."""
    failing_since: dict[str, float] = Field(default_factory=dict)
    """For each step that fails. Its back-off follows from this."""
    throttled_until: float = 0
    strikes: int = 0
    """Passes in a row that were woken straight after one that failed."""
    unsettled_since: float = 0
    """When the first event was seen that no pass has yet dealt with in full."""
    number: int = 0
    running: list[str] = Field(default_factory=list)
    passes: list[PassRecord] = Field(default_factory=list)
