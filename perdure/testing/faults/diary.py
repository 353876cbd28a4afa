"""What an instance's runs have done, as told by the operator's writes to their records."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from perdure.engine.calls import action_step
from perdure.objects.runs import Entry, PastRun, Record
from perdure.testing.calls import Call
from perdure.testing.faults.report import RECORD, Target
from perdure.testing.runs import open_actions, records, taking_back

_Fact = tuple[str, str]
"""A run's id, and one of its moments, such as `end of backup`."""


class Diary:
    """An action's function is called between the write that records its start and the one that records its end."""

    def __init__(self, writes: Iterable[tuple[str, str, Call]]) -> None:
        self.moments: dict[Call, list[Target]] = {}
        """What each write adds to those that had succeeded before it. One that starts or ends nothing is a note."""
        self.racing: set[str] = set()
        """The ends of actions that ran side by side. What else their writes record depends on which came last."""
        self._stored: dict[tuple[str, str], Record] = {}
        self._known: set[_Fact] = set()
        self._counts = Counter[tuple[str, Target]]()
        self._ended: dict[str, PastRun] = {}
        self._aliases: dict[str, str] = {}
        for phase, server, call in writes:
            for record in _records_in(call):
                if record != self._stored.get((call.path, record.procedure)):
                    self._read(phase, server, call, record)

    @property
    def queued(self) -> bool:
        return any(record.run and record.run.queued for record in self._stored.values())

    def endings(self, *, causes: bool = False) -> list[str]:
        """Each run that has ended, with its trigger and its outcome."""
        return sorted(
            f"{self.plain(run.id)} ({run.trigger}) {run.outcome}" + (f": {run.cause}" if causes and run.cause else "")
            for run in self._ended.values()
        )

    def plain(self, value: Any) -> Any:
        """With the runs' ids and idempotency keys in terms that hold for every instance, and still tell them apart."""
        if not self._aliases:
            return value
        if isinstance(value, str):
            return re.sub("|".join(self._aliases), lambda found: self._aliases[found[0]], value)
        if isinstance(value, dict):
            return {self.plain(key): self.plain(item) for key, item in value.items()}
        return list(map(self.plain, value)) if isinstance(value, list | tuple) else value

    def _read(self, phase: str, server: str, call: Call, record: Record) -> None:
        run, facts = record.run, [fact for fact in dict.fromkeys(_facts(record)) if fact not in self._known]
        names = [name for _, name in facts]
        if run and not names:
            names = [f"note at {', '.join(open_actions(run))}" if open_actions(run) else "note"]
        targets = [Target(server, RECORD, record.procedure, name) for name in names]
        if targets:
            numbered = (each._replace(nth=self._counts[phase, each] + 1) for each in targets)
            self.moments.setdefault(call, []).extend(numbered)
        if call.succeeded:
            self._stored[call.path, record.procedure] = record
            self._known.update(facts)
            self._counts.update((phase, each) for each in targets)
        if call.succeeded or call.status is None:  # one that its client did not live to see answered may have been made
            self._remember(record)

    def _remember(self, record: Record) -> None:
        if record.last:
            self._ended[record.last.id] = record.last
        if run := record.run:
            self.racing |= {f"end of {name}" for name in run.at if len(run.at) > 1}
            alias = self._aliases[run.id] = run.id.rpartition("-")[0]
            for name, entry in open_actions(run).items():
                if entry.calling:
                    step = action_step(record.procedure, run.at[0] if run.back else name, undo=bool(run.back))
                    self._aliases[run.idempotency_key(record.object, step)] = f"key of {alias} {name}"


@lru_cache(maxsize=4096)
def _records_in(call: Call) -> list[Record]:
    """A diary is read anew with each write."""
    return list(records(call.json)) if call.verb == "patch" else []


def _facts(record: Record) -> Iterator[_Fact]:
    """In the order in which they came about."""
    if last := record.last:
        yield from _of_actions(last.id, last.entries, "")
        yield last.id, "end of the run"
    if (run := record.run) and run.trigger:
        yield run.id, "start of the run"
        yield from _of_actions(run.id, run.entries, run.at[0] if run.back else "")


def _of_actions(run: str, entries: dict[str, Entry], going_back: str) -> Iterator[_Fact]:
    for name, entry in entries.items():
        yield run, f"start of {name}"
        if entry.ended:
            yield run, f"end of {name}"
    for name, entry in reversed(entries.items()):
        if entry.undone or name == going_back:
            yield run, f"start of {taking_back(name, entry)}"
        if entry.undone and name != going_back:
            yield run, f"end of {taking_back(name, entry)}"
