"""When a step may call an outside system: not while it is throttled, and under a `Limit` only in its turn."""

from __future__ import annotations

import asyncio
import contextlib
import random
import secrets
import time
from collections.abc import AsyncIterator, Iterable
from datetime import UTC, datetime
from typing import Protocol

from perdure.base.errors import NO_TURN, Throttled, Waiting, leaves
from perdure.base.recent import Recent
from perdure.durable.limits import Answer
from perdure.objects.kind import Key
from perdure.sdk.limits import Limit

_QUEUED_SECONDS = 300  # its turn wakes it, so this is only for a queue that has been lost
_UNQUEUED_SECONDS = 60
_UNANSWERED_SECONDS = 2


class Limiter(Protocol):
    """Reaches the workflows of the limits."""

    async def take(self, limit: Limit, key: Key, step: str, token: str, *, again: bool, check: bool) -> Answer | None:
        """None if no answer came."""

    async def give_back(self, limit: Limit, token: str) -> None: ...

    async def throttle(self, limit: Limit, seconds: float) -> None: ...


class Pace:
    """What one controller knows in this process. A result, and with it a throttle, may never reach the workflow."""

    def __init__(self) -> None:
        self.limiter: Limiter | None = None
        self.throttled: Recent[Key | str, float] = Recent(20_000)
        """Until when, for each object and for each limit's name."""
        self.next_at: dict[str, float] = {}
        self.returning: set[asyncio.Future[None]] = set()


class Allowance:
    """One activity's. A step keeps its turn to its end, or it might spend each one on the look before its change."""

    def __init__(self, pace: Pace, key: Key, throttled_until: float = 0, *, check: bool = False) -> None:
        self._pace, self._key, self._check, self._given = pace, key, check, throttled_until
        self._turn: _Turn | None = None

    @property
    def throttled_until(self) -> float:
        until = max(self._given, self._pace.throttled.get(self._key, 0))
        return until if until > time.time() else 0

    @contextlib.asynccontextmanager
    async def calling(self, step: str, limit: Limit | None) -> AsyncIterator[list[asyncio.Future[None]]]:
        """Raises `Waiting`, or begins when the call may. The block lists what says when that is over."""
        self._require_unthrottled(limit)
        async with contextlib.AsyncExitStack() as stack:
            calls: list[asyncio.Future[None]] = []
            if limit and (limiter := self._pace.limiter):
                if not (self._turn and self._turn.step == step):
                    self.close()
                    self._turn = _Turn(limiter, limit, step)
                turn, calls = self._turn, self._turn.calls
                if limit.at_once:  # one turn is good for one call at a time
                    await stack.enter_async_context(turn.lock)
                await self._await_moment(turn)
                self._require_unthrottled(limit)
            try:
                yield calls
            except Exception as error:
                await self.heed(limit, leaves(error))
                raise

    async def heed(self, limit: Limit | None, errors: Iterable[BaseException]) -> None:
        for error in errors:
            if isinstance(error, Throttled) and error.until > self._pace.throttled.get(self._key, 0):
                self._pace.throttled[self._key] = error.until
                if limit:
                    self._pace.throttled[limit.name] = max(error.until, self._pace.throttled.get(limit.name, 0))
                if limit and self._pace.limiter:
                    await self._pace.limiter.throttle(limit, error.until - time.time())

    def close(self) -> None:
        """Gives the turn back, as soon as its calls are over."""
        if turn := self._turn:
            self._turn, returning = None, asyncio.ensure_future(turn.give_back())
            self._pace.returning.add(returning)
            returning.add_done_callback(self._pace.returning.discard)

    async def _await_moment(self, turn: _Turn) -> None:
        limit, pace = turn.limit, self._pace
        answer = await turn.limiter.take(limit, self._key, turn.step, turn.token, again=turn.given, check=self._check)
        if answer and answer.throttled:
            raise _throttled(time.time() + answer.throttled)
        if answer is None or answer.delay is None:
            seconds = (
                _QUEUED_SECONDS if answer and answer.queued else _UNQUEUED_SECONDS if answer else _UNANSWERED_SECONDS
            )
            message = f"it waits for its turn under the limit {limit.name}"
            raise Waiting(message, reason=NO_TURN, after=seconds * random.uniform(1, 1.5))
        turn.given, start = True, time.monotonic() + answer.delay
        if limit.per_second:  # answers that were spaced evenly can arrive together
            start = max(start, pace.next_at.get(limit.name, 0))
            pace.next_at[limit.name] = start + 1 / limit.per_second
        await asyncio.sleep(start - time.monotonic())

    def _require_unthrottled(self, limit: Limit | None) -> None:
        until = max(self.throttled_until, self._pace.throttled.get(limit.name, 0) if limit else 0)
        if until > time.time():
            raise _throttled(until)


class _Turn:
    def __init__(self, limiter: Limiter, limit: Limit, step: str) -> None:
        self.limiter, self.limit, self.step = limiter, limit, step
        self.token, self.lock, self.given = secrets.token_hex(8), asyncio.Lock(), False
        self.calls: list[asyncio.Future[None]] = []

    async def give_back(self) -> None:
        await asyncio.gather(*self.calls)
        await self.limiter.give_back(self.limit, self.token)


def _throttled(until: float) -> Waiting:
    when = datetime.fromtimestamp(until, UTC).strftime("%H:%M:%S UTC")
    return Waiting(
        f"the outside system has asked for no calls until {when}", reason=Throttled.REASON, after=until - time.time()
    )
