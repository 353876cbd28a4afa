"""`Limit`: a cap on the calls that steps make to one outside system."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass

from perdure.base.errors import UsageError
from perdure.objects.names import is_label


@dataclass(frozen=True)
class Limit:
    """All steps of a cluster that give a limit of this name share it, whatever their object, controller or replica."""

    name: str
    _: KW_ONLY
    at_once: int | None = None
    """How many calls may be running."""
    per_second: float | None = None
    """How many may begin in a second. They are spread evenly."""

    def __post_init__(self) -> None:
        if not is_label(self.name):
            raise UsageError(f"a limit cannot be named {self.name!r}: use lower-case words with hyphens")
        if self.at_once is not None and not (isinstance(self.at_once, int) and self.at_once >= 1):
            raise UsageError(f"limit {self.name}: at_once must be a whole number of at least 1, or None")
        rate = self.per_second
        if rate is not None and not (isinstance(rate, int | float) and 0 < rate < math.inf):
            raise UsageError(f"limit {self.name}: per_second must be a number above 0, or None")
