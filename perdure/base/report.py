"""How a pass went, for the function that writes the status."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

Outcome = Literal["failed", "refused", "waiting"]
"""The ways in which a step is not done, the gravest first."""

PROCEDURE = "procedure "
"""With a procedure's name after it, it stands for the step of a problem. No step's name has a space."""
ALSO = ". Also, "
"""Between the problems in one message."""


@dataclass(frozen=True)
class Problem:
    """A step that is not done, or a procedure."""

    step: str
    outcome: Outcome
    reason: str
    message: str

    @property
    def of_procedure(self) -> bool:
        """Whether `step` is `procedure NAME`. Such a problem holds back no step."""
        return self.step.startswith(PROCEDURE)


@dataclass(frozen=True)
class Report:
    """The pass's problems: failures first, then refusals, then waits. None means that every step is done."""

    problems: Sequence[Problem] = ()

    @property
    def problem(self) -> Problem | None:
        """The one that matters most."""
        return self.problems[0] if self.problems else None


def rank(outcome: Outcome) -> int:
    """The lowest is the gravest."""
    return get_args(Outcome).index(outcome)


def gravest_first(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: rank(problem.outcome))


def sooner(*delays: float | None) -> float | None:
    """None stands for never."""
    return min((each for each in delays if each is not None), default=None)
