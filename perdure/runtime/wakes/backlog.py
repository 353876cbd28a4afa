"""Keeps a recheck of all objects from filling Temporal's task queue, where a live change would wait behind it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from perdure.runtime.wakes.queue import Queue

BATCH = 250
_LOOK_SECONDS = 1
_PATIENCE = 30  # Temporal's count is an estimate, and can stay too high


class Backlog:
    """`waiting` says how many tasks wait for a worker."""

    def __init__(self, queue: Queue, waiting: Callable[[], Awaitable[int]]) -> None:
        self._queue, self._waiting = queue, waiting
        self._sent, self._full = 0, asyncio.Event()

    def sent(self) -> None:
        """A wake was sent that no live change has caused."""
        self._sent += 1
        if self._sent >= BATCH:
            self._queue.hold_background(True)
            self._full.set()

    async def run(self) -> None:
        while await self._full.wait():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE):
                    while await self._waiting() > BATCH:
                        await asyncio.sleep(_LOOK_SECONDS)
            self._sent = 0
            self._full.clear()
            self._queue.hold_background(False)
