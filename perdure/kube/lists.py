"""Live lists that many steps want at once."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable
from functools import partial

from perdure.kube.client import Client, Query
from perdure.objects.kind import Json, Kind

_PATIENCE = 2  # a list that hangs must not hold up the next


class SharedLists:
    """Callers who ask while the same list is under way share the next one, so no answer is older than its question."""

    def __init__(self) -> None:
        self._next: dict[Hashable, asyncio.Task[list[Json]]] = {}
        self._running: dict[Hashable, asyncio.Task[list[Json]]] = {}

    async def list(self, client: Client, kind: Kind, namespace: str, query: Query) -> list[Json]:
        slot = client, kind, namespace, tuple(query.items())

        async def run() -> list[Json]:
            if running := self._running.get(slot):
                await asyncio.wait([running], timeout=_PATIENCE)
            self._running[slot] = self._next.pop(slot)
            return await client.list(kind, namespace, query)

        if slot not in self._next:
            self._next[slot] = asyncio.create_task(run())
            self._next[slot].add_done_callback(partial(self._ended, slot))
        return [*await asyncio.shield(self._next[slot])]

    def _ended(self, slot: Hashable, task: asyncio.Task[object]) -> None:
        if self._running.get(slot) is task:
            del self._running[slot]
        if not task.cancelled():
            task.exception()  # every caller may have been cancelled, and asyncio would log it as forgotten
