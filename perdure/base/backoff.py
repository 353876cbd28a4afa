"""Delays that double."""

from __future__ import annotations

from typing import NamedTuple

_JITTER = 0.3
_MOST_DOUBLINGS = 20


class Backoff(NamedTuple):
    first: float
    longest: float

    def delay(self, failures: int, chance: float = 0) -> float:
        """The seconds to wait when so many waits have already been in vain.

        `chance`, from 0 to 1, shortens them by up to 30%. The caller draws it, so that a workflow can replay.
        """
        return min(self.first * 2.0 ** min(failures, _MOST_DOUBLINGS), self.longest) * (1 - _JITTER * chance)


def after_failing(seconds: float, longest: float, chance: float) -> float:
    """The pause for what has been failing for so long. It doubles too, and has no count that could start again."""
    return Backoff(max(1, seconds + 1), longest).delay(0, chance)
