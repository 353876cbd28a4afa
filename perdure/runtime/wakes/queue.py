"""Objects that may need a wake: one entry for each, live changes first."""

from __future__ import annotations

import asyncio
from collections import OrderedDict
from dataclasses import dataclass

from perdure.durable.messages import Wake
from perdure.objects.fields import Change
from perdure.objects.kind import Key

_BACKGROUND_AT_ONCE = 4  # so that a resync does not fill Temporal's queue ahead of live changes
_MOST_CHANGES = 100  # an entry may be kept for as long as Temporal is away


@dataclass(slots=True)
class Entry:
    wake: Wake
    live: bool = True
    echo: bool = False
    """Every event may be the echo of a write of ours."""
    status_only: bool = False
    """Every event changed only the object's own status."""
    owed: bool = False
    """The wake was decided on, and Temporal has not accepted it yet."""
    progress: bool = False
    """Every event only tells how far a procedure's run has come, which no ensure step depends on."""
    changes: frozenset[Change] = frozenset()
    """If the workflow takes `one_go`, what each event has brought. Empty if one cannot be told by that."""

    def merged(self, later: Entry) -> Entry:
        changes = self.changes and later.changes and self.changes | later.changes
        return Entry(
            self.wake.merged(later.wake),
            self.live or later.live,
            self.echo and later.echo,
            self.status_only and later.status_only,
            self.owed or later.owed,
            self.progress and later.progress,
            changes if len(changes) <= _MOST_CHANGES else frozenset(),
        )


class Queue:
    """A key is given to one taker at a time. What arrives meanwhile waits for that taker to be done."""

    def __init__(self) -> None:
        self._entries: dict[Key, Entry] = {}
        self._live: OrderedDict[Key, None] = OrderedDict()
        self._background: OrderedDict[Key, None] = OrderedDict()
        self._taken: dict[Key, bool] = {}
        self._delayed: dict[Key, asyncio.TimerHandle] = {}
        self._stirred, self._held = asyncio.Event(), False

    def __len__(self) -> int:
        return len(self._entries) + len(self._taken)

    def put(self, key: Key, entry: Entry) -> None:
        earlier = self._entries.get(key)
        self._entries[key] = earlier.merged(entry) if earlier else entry
        if entry.wake.urgent or key not in self._delayed or (earlier and earlier.progress > entry.progress):
            self.hasten(key)

    async def take(self) -> tuple[Key, Entry]:
        while not (line := self._line()):
            self._stirred.clear()
            await self._stirred.wait()
        key, _ = line.popitem(last=False)
        entry = self._entries.pop(key)
        self._taken[key] = entry.live
        return key, entry

    def done(self, key: Key) -> None:
        del self._taken[key]
        self.hasten(key)

    def put_back(self, key: Key, entry: Entry, seconds: float) -> None:
        """In place of `done`."""
        del self._taken[key]
        later = self._entries.get(key)
        self._entries[key] = entry.merged(later) if later else entry
        self._delayed[key] = asyncio.get_running_loop().call_later(seconds, self.hasten, key)

    def hasten(self, key: Key) -> None:
        if timer := self._delayed.pop(key, None):
            timer.cancel()
        if (entry := self._entries.get(key)) and key not in self._taken:
            if entry.live:
                self._background.pop(key, None)
            (self._live if entry.live else self._background)[key] = None
            self._stirred.set()

    def hold_background(self, held: bool) -> None:
        self._held = held
        self._stirred.set()

    def _line(self) -> OrderedDict[Key, None] | None:
        if self._live or self._held:
            return self._live
        return self._background if sum(not live for live in self._taken.values()) < _BACKGROUND_AT_ONCE else None
