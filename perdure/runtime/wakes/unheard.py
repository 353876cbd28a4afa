"""Holds back wakes while a workflow is in one step and has a wake waiting. Each would only lengthen its history."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from perdure.base.recent import Recent
from perdure.durable.messages import Wake
from perdure.objects.kind import Key

_FREE = 5  # so that an ordinary wake costs no question to Temporal
_TRUSTED_SECONDS = 1


@dataclass(slots=True)
class _Sent:
    count: int = 0
    running: frozenset[str] = frozenset()
    """The activities that were running when Temporal was last asked."""
    asked: float = 0
    waiting: Wake | None = None
    """The wakes that were sent since these were first seen."""


class Unheard:
    """`running` names the activities that a workflow is waiting for. It takes up no wake before they have ended."""

    def __init__(self, running: Callable[[Key], Awaitable[frozenset[str]]]) -> None:
        self._running = running
        self._sent: Recent[Key, _Sent] = Recent(20_000)

    async def covers(self, key: Key, wake: Wake) -> bool:
        """Whether a wake that is at least as pressing is still waiting. The caller keeps its own until that ends."""
        if (sent := self._sent.get(key)) is None or sent.count < _FREE:
            return False
        if time.monotonic() > sent.asked + _TRUSTED_SECONDS or not sent.waiting:
            running, sent.asked = await self._running(key), time.monotonic()
            if not running:
                self.forget(key)
            if not running & sent.running:
                sent.waiting = None
            sent.running = running & sent.running or running
        waiting = sent.waiting
        return bool(waiting and waiting.urgent >= wake.urgent and waiting.interrupt >= wake.interrupt)

    def sent(self, key: Key, wake: Wake) -> None:
        sent = self._sent[key] = self._sent.get(key) or _Sent()
        sent.count += 1
        if sent.running:
            sent.waiting = sent.waiting.merged(wake) if sent.waiting else wake

    def forget(self, key: Key) -> None:
        self._sent.pop(key, None)
