"""Stops a step that wants something else each time, as when a manifest holds a random value."""

from __future__ import annotations

import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from perdure.base.errors import Refused
from perdure.base.recent import Recent
from perdure.sdk.access import Write

_RUNS = 2  # that wrote in quick succession, before the step is rehearsed twice to compare
_QUICK_SECONDS = 30
_MOST_FIELDS = 6


@dataclass
class _Streak:
    runs: int = 0
    last: float = 0
    differed: bool = False
    proven: bool = False
    """It differed, and then wrote. Differing once is no proof: a password may be due for renewal."""


class Restless:
    def __init__(self) -> None:
        self._streaks: Recent[Hashable, _Streak] = Recent(20_000)

    def wrote(self, slot: Hashable) -> None:
        streak = self._streaks.get(slot)
        if streak is None or time.monotonic() > streak.last + _QUICK_SECONDS:
            streak = _Streak()
        streak.runs, streak.last, streak.proven = streak.runs + 1, time.monotonic(), streak.differed
        self._streaks[slot] = streak

    def suspects(self, slot: Hashable) -> bool:
        return slot in self._streaks and self._streaks[slot].runs >= _RUNS

    def compare(self, slot: Hashable, one: Write | None, other: Write | None) -> None:
        """Takes the first writes of two rehearsals, and refuses the step if they keep differing."""
        if not (streak := self._streaks.get(slot)):
            return
        if not (one and other and (what := _difference(one, other))):
            del self._streaks[slot]
            return
        streak.differed = True
        if streak.proven:
            advice = "the step must want the same for the same input, so keep a random value by reading it back"
            raise Refused(f"{what} differs each time: {advice}", reason="NeverSettles")


def _difference(one: Write, other: Write) -> str:
    if (one.kind, one.key) != (other.kind, other.key):
        return f"metadata.name of a {one.kind.name}"
    # What is made up for a creation can be read back afterwards.
    if one.verb == other.verb == "update" and one.current == other.current:
        paths = list(_paths(one.patch, other.patch))[:_MOST_FIELDS]
        return f"{', '.join(paths)} of {one.kind.name} {one.key}" if paths else ""
    return ""


def _paths(one: object, other: object, path: str = "") -> Iterator[str]:
    """Without the values, which may be a Secret's."""
    if isinstance(one, dict) and isinstance(other, dict):
        if one.keys() != other.keys():
            yield f"a key in {path.lstrip('.')}"
        else:
            for key in one:
                yield from _paths(one[key], other[key], f"{path}.{key}")
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for index, pair in enumerate(zip(one, other, strict=True)):
            yield from _paths(*pair, f"{path}[{index}]")
    elif one != other:
        yield path.lstrip(".")
