"""Memories that forget their oldest entries, for what only saves work."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(OrderedDict[K, V]):
    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self._size:
            self.popitem(last=False)


class Buckets:
    """A token bucket for each key."""

    def __init__(self, burst: int, per_second: float) -> None:
        self._burst, self._rate = burst, per_second
        self._levels: Recent[Hashable, tuple[float, float]] = Recent(5000)

    def take(self, key: Hashable) -> float:
        """Takes a token and returns 0, or returns the seconds until there is one."""
        now = time.monotonic()
        tokens, then = self._levels.get(key, (self._burst, now))
        tokens = min(self._burst, tokens + (now - then) * self._rate)
        if tokens < 1:
            return (1 - tokens) / self._rate
        self._levels[key] = tokens - 1, now
        return 0
