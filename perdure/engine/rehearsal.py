"""Runs a step only as far as the first thing that it would have to do."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any

from perdure.base.errors import Interruption
from perdure.engine.lookups import Lookups
from perdure.kube.informer import Informer
from perdure.objects.errors import ApiError
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.layout import Layout
from perdure.objects.once import Once, placeholder
from perdure.sdk.access import Aftermath, Call, Notice, Write
from perdure.sdk.context import Context

_SCHEMA_SECONDS = 2


class Work(Interruption):
    """The step has something to do. Without a `write`, that may be no more than looking."""

    def __init__(self, write: Write | None = None) -> None:
        self.write = write


class Check(Lookups):
    """A rehearsal that may look at anything: the server, and outside systems."""

    async def layout(self, kind: Kind) -> Layout:
        """A schema is fetched once, like a first list, so that a child with a sidecar wakes nothing after a restart."""
        try:
            async with asyncio.timeout(_SCHEMA_SECONDS):
                return self.binding.layouts[kind.cluster].known(kind) or await super().layout(kind)
        except TimeoutError:
            raise Work from None

    def invent(self, once: Once) -> Any:
        return placeholder(once)

    def warn(self, message: str) -> None:
        pass

    def heartbeat(self, progress: Any) -> None:
        raise Work  # or the rehearsal of a long step would take as long as the step

    async def write(self, write: Write) -> Json:
        if write.current and write in self.binding.futile:
            return write.current
        self.binding.fights.check(self.subject, write)
        raise Work(write)

    async def record(self, subject: Json, notice: Notice) -> None:
        said = notice.reason, notice.message
        if said in self.binding.recorder.standing(subject, self.step):
            self.said.add(said)
        elif self.binding.recorder.build(self.kind, subject, notice) is not None:
            raise Work

    async def vet(self, write: Write) -> None:
        raise Work(write)

    async def act(self, call: Call, description: str, aftermath: Aftermath | None) -> None:
        raise Work

    async def follow_calls(self, ctx: Context[Any, Any]) -> None:
        if self.binding.calls.in_the_way(self.key, self.subject, self.step):
            raise Work

    async def superseded(self) -> bool:
        raise Work


class Rehearsal(Check):
    """A rehearsal against the cache alone."""

    async def get_live(self, kind: Kind, key: Key) -> Json | None:
        raise Work

    async def select_live(self, kind: Kind, namespace: str, labels: Mapping[str, str | None]) -> list[Json]:
        raise Work

    async def probe(self, call: Call, name: str) -> Any:
        raise Work

    async def await_watch(self, informer: Informer, version: int) -> None:
        kind = informer.selection.kind
        near = kind.cluster in (LOCAL, self.binding.controller.cluster)
        # Waiting for a watch that is broken is the business of a step, which can be cancelled.
        if informer.error and not (near and version):
            raise informer.error.with_traceback(None)
        if not (near or informer.synced):
            raise ApiError(f"list {kind.resource}", 0, f"the {kind.cluster} cluster has not answered yet")
        await super().await_watch(informer, version)
