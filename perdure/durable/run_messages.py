"""The payloads of a run's workflow. As in `messages`, a default must never change, and a new field needs one."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, Field
from temporalio.common import RawValue

from perdure.durable.messages import Standing, Versions, newest
from perdure.objects.kind import Key

LARGEST_RESULT = 4096


class RunWake(BaseModel):
    """Says "look again", with what only the sender can know."""

    versions: Versions = Field(default_factory=dict)
    at: float = 0
    """The sender's time. If a worker's clock is behind, what is due must be due there too."""
    stirred: Versions = Field(default_factory=dict)
    """How far the watches had come at the last change that a waiting action may wait for."""
    afresh: bool = False
    """An operator has started."""
    lapsed: dict[str, float] = Field(default_factory=dict)
    """The conditions that have been false since they began to hold at this time."""

    def merged(self, later: RunWake) -> RunWake:
        return RunWake(
            versions=newest(self.versions, later.versions),
            at=max(self.at, later.at),
            stirred=newest(self.stirred, later.stirred),
            afresh=self.afresh or later.afresh,
            lapsed=self.lapsed | later.lapsed,
        )


class Returned(BaseModel):
    """How another worker's workflow has ended."""

    text: str = "null"
    """Its result. Empty if that is too large to be passed on."""
    error: str = ""

    @classmethod
    def of(cls, result: RawValue | None) -> Returned:
        data = result.payload.data if result else b""
        return cls(text=data.decode(errors="replace") * (len(data) <= 4 * LARGEST_RESULT)) if data else cls()

    @classmethod
    def after(cls, failure: BaseException) -> Returned:
        cause = failure.__cause__ or failure
        return cls(
            error=f"its workflow has not completed: {getattr(cause, 'message', '') or type(cause).__name__}"[:1000]
        )


class Call(BaseModel):
    action: str
    undo: bool = False
    long: bool = False

    @property
    def label(self) -> str:
        return f"undo {self.action}" if self.undo else self.action


class Delegation(BaseModel):
    action: str
    id: str
    type: str
    task_queue: str
    args: list[Any] = Field(default_factory=list)
    cancelled: bool = False
    """It is waited for if it has started, and is not to start."""


class RunIdentity(BaseModel):
    key: Key
    procedure: str
    run: str
    owner: str
    """The id of the object's workflow."""


class RunTask(RunIdentity):
    """The input of every activity. Its type is only a label for the timeline."""

    do: Literal["look", "call", "wait", "show", "follow"] = "look"
    wake: RunWake = Field(default_factory=RunWake)
    returned: dict[str, Returned] = Field(default_factory=dict)
    bars: dict[str, str] = Field(default_factory=dict)
    """For a look: the id of the activity that stands for each wait."""
    call: Call | None = None
    progress: Any = None
    text: str = ""
    """The workflow to follow, or the error of the wait that is to be shown."""

    @property
    def long(self) -> bool:
        return self.do == "follow" or bool(self.call and self.call.long)


class Called(BaseModel):
    versions: Versions = Field(default_factory=dict)
    progress: Any = None


class Agenda(BaseModel):
    """What a look has found. The workflow follows this record and not the code."""

    versions: Versions = Field(default_factory=dict)
    unreachable: list[str] = Field(default_factory=list)
    standing: Standing | None = None
    purpose: str = ""
    calls: list[Call] = Field(default_factory=list)
    delegations: list[Delegation] = Field(default_factory=list)
    waits: list[str] = Field(default_factory=list)
    unshown: dict[str, str] = Field(default_factory=dict)
    """The waits that have ended, each with its error, whose activity could not be ended with them."""
    again: bool = False
    outcome: str = ""
    """If the run is over."""
    message: str = ""


class RunState(RunIdentity):
    """A workflow's input, what it carries on when it continues as new, and the answer to its query."""

    kind: str
    standing: Standing
    purpose: str = ""
    pending: RunWake | None = None
    versions: Versions = Field(default_factory=dict)
    returned: dict[str, Returned] = Field(default_factory=dict)
    progress: dict[str, Any] = Field(default_factory=dict)
