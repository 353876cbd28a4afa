"""Sends wakes no faster than this replica's worker takes them up.

Temporal keeps a workflow's task for the worker that ran the last one, but only for `STICKY_SECONDS`. A task that waits
longer is timed out and queued again, and its workflow is replayed. So a backlog is cheaper in the dispatcher's queue.
"""

from __future__ import annotations

import asyncio

from perdure.base.recent import Recent
from perdure.durable.messages import Phase
from perdure.objects.kind import Key

STICKY_SECONDS = 0.5
"""Also how long a dead worker holds up the workflows that it had cached."""

_AHEAD = 16
_IDLE: tuple[Phase, ...] = ("Ready", "Waiting", "Stalled", "Suspended")  # in these, a wake starts a pass at once


class Pacer:
    """Only workflows that idle on this replica count, since the passes of the others are not seen here."""

    def __init__(self, ahead: int = _AHEAD, patience: float = STICKY_SECONDS) -> None:
        self._idle: Recent[Key, None] = Recent(20_000)
        self._awaited: dict[Key, asyncio.TimerHandle] = {}
        self._room, self._patience = asyncio.Semaphore(ahead), patience

    async def admit(self, key: Key) -> bool:
        """Returns when a wake may be sent, and whether its workflow idles here. A key has one caller at a time."""
        if idle := key in self._idle and key not in self._awaited:
            del self._idle[key]
            await self._room.acquire()
            self._awaited[key] = asyncio.get_running_loop().call_later(self._patience, self.release, key)
        return idle

    def release(self, key: Key) -> None:
        """The wake waits no longer: its pass has begun, or never will here."""
        if timer := self._awaited.pop(key, None):
            timer.cancel()
            self._room.release()

    def passed(self, key: Key, phase: Phase) -> None:
        if phase in _IDLE:
            self._idle[key] = None
        else:
            self._idle.pop(key, None)
