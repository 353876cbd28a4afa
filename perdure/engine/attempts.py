"""One attempt of an activity, and whether it still has the right to act."""

from __future__ import annotations

import asyncio
import logging
import re
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import orjson
from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from perdure.base.errors import Failed, Interruption, Refused
from perdure.base.redaction import RUN, secrets_in
from perdure.durable.messages import Records
from perdure.durable.names import ELSEWHERE, KEEP
from perdure.engine.blocking import watchdog
from perdure.engine.heart import RPC_TIMEOUT, Heart

log = logging.getLogger(__name__)

_TICK = 0.5
_DRAIN = 0.5
_STANDSTILL = 3  # below the timeouts of a workflow task and of a heartbeat, which may be partly used up
_AFTERMATH = 30  # by then, the tasks that were held during a standstill have ended
_LARGEST_PROGRESS = 32_000
_FRESH = 2  # for so long after Temporal has vouched for an attempt, it cannot time out before its call is claimed
_WORD = re.compile(r"\W*[A-Za-z][a-z_-]*\W*")
_KEY = re.compile(r"(?=[A-Za-z]*[0-9])[A-Za-z0-9]{16}")


class Lapsed(Interruption):
    """The attempt was cancelled, or may have been given to another worker."""


def handed_on() -> ApplicationError:
    """Has Temporal give the activity to another worker."""
    why, soon = "this worker does not watch the object", timedelta(milliseconds=50)
    return ApplicationError(why, type=ELSEWHERE, category=ApplicationErrorCategory.BENIGN, next_retry_delay=soon)


class Pulse:
    """Notices that the process has stood still, as when it was frozen, for so long that Temporal gave up on it."""

    def __init__(self) -> None:
        self.entitled: Callable[[], bool] = lambda: True
        """Whether this replica may run steps at all. Any thread may ask."""
        self.attempts: set[asyncio.Task[Any]] = set()
        self._ticked = time.monotonic()
        self._thawed = float("-inf")

    async def run(self) -> None:
        with watchdog(lambda: time.monotonic() - self._ticked > _STANDSTILL):
            while True:
                self._tick()
                await asyncio.sleep(_TICK)

    def steady_since(self, moment: float) -> bool:
        self._tick()
        return self._thawed <= moment

    async def recovered(self) -> None:
        """After a standstill, gives the watches time to deliver what has piled up."""
        while not (self.steady_since(time.monotonic() - _DRAIN) and self.entitled()):
            await asyncio.sleep(_DRAIN)

    def _tick(self) -> None:
        now = time.monotonic()
        if now - self._ticked > _STANDSTILL:
            self._thawed = now
        self._ticked = now


class Attempt:
    """Unless it is local, its heart beats while its `with` block lasts."""

    def __init__(self, pulse: Pulse, progress: Any, *, long: bool) -> None:
        info = activity.info()
        self.progress = info.heartbeat_details[0] if info.heartbeat_details else progress
        self.saved = self.progress
        """The last progress that is fit to be kept in Temporal."""
        self.cancelled = False
        self._local, self.long = info.is_local, long
        self._pulse, self._began = pulse, time.monotonic()
        self._withheld = False
        self._task = set(filter(None, [asyncio.current_task()]))
        self._heart: Heart | None = None

    def __enter__(self) -> Attempt:
        self._pulse.attempts |= self._task
        if not self._local:
            self._heart = Heart(lambda: [] if self.saved is None else [self.saved])
        return self

    def __exit__(self, *_: object) -> None:
        self.cancelled = True
        self._pulse.attempts -= self._task
        if self._heart:
            self._heart.stop()

    async def prepare(self) -> None:
        """Before any work, so that a crash in that is noticed soon."""
        if self._heart:
            await self._heart.prepare()

    def active(self) -> bool:
        # A long step is not given up for a pause that Temporal may well have forgiven: if not, it is cancelled.
        steady = self.long or self._pulse.steady_since(self._began)
        return steady and self._pulse.entitled() and not (self.cancelled or activity.is_cancelled())

    def doubtful(self) -> bool:
        """Whether its task may be from before a standstill, and so know nothing of the passes since."""
        return not self._pulse.steady_since(self._began - _AFTERMATH)

    def stood_still(self, since: float) -> bool:
        return not self._pulse.steady_since(since)

    async def confirm(self, records: Records | None) -> None:
        """Before a call: gives the workflow these records, and makes sure that no other attempt has taken over."""
        if not self._heart:
            return
        try:
            if records:
                handle = activity.client().get_workflow_handle(activity.info().workflow_id or "")
                await handle.signal(KEEP, records, rpc_timeout=RPC_TIMEOUT)
            if time.monotonic() > self._heart.vouched + _FRESH or self.doubtful():
                await self._heart.ask()
        except AsyncActivityCancelledError:
            raise Lapsed from None
        except RPCError as error:
            raise Failed(f"Temporal has not confirmed this attempt, so it makes no call: {error.message}") from None

    def heartbeat(self, progress: Any) -> None:
        text = orjson.dumps(progress).decode()
        parts = [] if len(text) > _LARGEST_PROGRESS else [text[start:end] for start, end in secrets_in(text)]
        if len(text) > _LARGEST_PROGRESS or any(map(_KEY.search, parts)):
            raise Refused("progress is kept in Temporal, so it must be under 32 kB and hold no Secret's value")
        self.progress = orjson.loads(text)
        if all(len(part) < RUN and _WORD.fullmatch(part) for part in parts):
            self.saved = self.progress
        elif not self._withheld:  # it may be a coincidence, such as a table that is named like a user
            self._withheld = True
            log.warning("progress that has a part of a Secret's value in it is not saved")
        if not self.active():
            raise Lapsed
        if self._heart:
            self._heart.progressed()
