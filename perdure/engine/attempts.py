"""One attempt of an activity, and whether it still has the right to act."""

from __future__ import annotations

import asyncio
import time
from typing import Any

import orjson
from temporalio import activity

from perdure.base.errors import Interruption, Refused
from perdure.base.redaction import redact

_BEAT = 1.0
_TICK = 0.5
_DRAIN = 0.5
_STANDSTILL = 3  # below the timeouts of a workflow task and of a heartbeat, which may be partly used up
_AFTERMATH = 30  # by then, the tasks that were held during a standstill have ended
_LARGEST_PROGRESS = 32_000


class Lapsed(Interruption):
    """The attempt was cancelled, or may have been given to another worker."""


class Pulse:
    """Notices that the process has stood still, as when it was frozen, for so long that Temporal gave up on it."""

    def __init__(self) -> None:
        self._ticked = time.monotonic()
        self._thawed = float("-inf")

    async def run(self) -> None:
        while True:
            self._tick()
            await asyncio.sleep(_TICK)

    def steady_since(self, moment: float) -> bool:
        self._tick()
        return self._thawed <= moment

    async def recovered(self) -> None:
        """After a standstill, gives the watches time to deliver what has piled up."""
        while not self.steady_since(time.monotonic() - _DRAIN):
            await asyncio.sleep(_DRAIN)

    def _tick(self) -> None:
        now = time.monotonic()
        if now - self._ticked > _STANDSTILL:
            self._thawed = now
        self._ticked = now


class Attempt:
    """Heartbeats while its `with` block lasts, which is also how a cancellation arrives."""

    def __init__(self, pulse: Pulse, progress: Any, *, long: bool) -> None:
        info = activity.info()
        self.progress = info.heartbeat_details[0] if info.heartbeat_details else progress
        self.cancelled = False
        self._local, self.long = info.is_local, long
        self._pulse, self._began = pulse, time.monotonic()
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> Attempt:
        if not self._local:
            self._timer = self._loop.call_later(_BEAT, self._beat)
        return self

    def __exit__(self, *_: object) -> None:
        self.cancelled = True
        if self._timer:
            self._timer.cancel()

    def active(self) -> bool:
        # A long step is not given up for a pause that Temporal may well have forgiven: if not, it is cancelled.
        steady = self.long or self._pulse.steady_since(self._began)
        return steady and not (self.cancelled or activity.is_cancelled())

    def doubtful(self) -> bool:
        """Whether its task may be from before a standstill, and so know nothing of the passes since."""
        return not self._pulse.steady_since(self._began - _AFTERMATH)

    def heartbeat(self, progress: Any) -> None:
        text = orjson.dumps(progress).decode()
        if len(text) > _LARGEST_PROGRESS or redact(text) != text:
            raise Refused("progress is kept in Temporal, so it must be under 32 kB and hold no Secret's value")
        self.progress = orjson.loads(text)
        if not self.active():
            raise Lapsed
        if not self._local:
            self._loop.call_soon_threadsafe(activity.heartbeat, self.progress)

    def _beat(self) -> None:
        activity.heartbeat(*([] if self.progress is None else [self.progress]))
        self._timer = self._loop.call_later(_BEAT, self._beat)
