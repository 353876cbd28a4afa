"""Gathers what a status function says, so that nobody sees the Ready of one that then fails."""

from __future__ import annotations

from typing import Any

from perdure.objects.kind import Json
from perdure.objects.patches import difference, patched
from perdure.sdk.access import Notice, Write
from perdure.sdk.context import Context


class Draft(Context[Any, Any]):
    """The context, with the status and Events held back until `send`. Its `raw` shows the status as it will be."""

    def __init__(self, ctx: Context[Any, Any]) -> None:
        vars(self).update(vars(ctx))
        self._real = ctx
        self._statuses: list[Json] = []
        self._notices: list[Notice] = []

    async def send(self) -> None:
        real = self._real
        if self._statuses and (patch := difference(real.raw, self.raw, exact=True).get("status")):
            await real._store_status(patch)
        for notice in self._notices:
            await real._record(notice)

    async def _store_status(self, status: Json) -> None:
        self._statuses.append(status)
        self.raw = _with(self.raw, status)

    async def _record(self, notice: Notice) -> None:
        self._notices.append(notice)

    async def _write(self, write: Write) -> Json:
        before, stored = self._real.raw, await self._real._write(write)
        if self._real.raw is not before:
            self.raw = self._real.raw
            for status in self._statuses:
                self.raw = _with(self.raw, status)
        return stored


def _with(obj: Json, status: Json) -> Json:
    return patched(obj, patch) if (patch := difference(obj, {"status": status})) else obj
