"""How a pass went, for the function that writes the status."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Problem:
    """A step that is not done."""

    step: str
    outcome: Literal["failed", "refused", "waiting"]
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
