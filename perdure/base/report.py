"""How a pass went, for the function that writes the status."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

Outcome = Literal["failed", "refused", "waiting"]
"""The ways in which a step is not done, the gravest first."""


@dataclass(frozen=True)
class Problem:
    """A step that is not done."""

    step: str
    outcome: Outcome
    reason: str
    message: str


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
