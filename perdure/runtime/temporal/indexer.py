"""Registers the search attributes, and gives them to the workflows that started without. All else works regardless."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from datetime import timedelta

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.service import RPCError

from perdure.base.backoff import Backoff
from perdure.base.recent import Recent
from perdure.durable.names import SEARCH_ATTRIBUTES
from perdure.runtime.temporal.workflows import Workflows

log = logging.getLogger(__name__)

_TIMEOUT = timedelta(seconds=5)
_LONGEST_RETRY = 15
_PAUSE = 0.05  # between two signals, each of which may make a worker replay a run
_AGAIN_SECONDS = 600  # a run that cannot act on the signal must not be filled up with them


class Indexer:
    """`leads` says whether this replica is the one that signals a controller's workflows."""

    def __init__(self, fleet: Sequence[Workflows], leads: Callable[[Workflows], bool], interval: float) -> None:
        self._fleet, self._leads, self._interval = fleet, leads, interval
        self._wanted = asyncio.Event()
        self._told: Recent[str, float] = Recent(20_000)
        self._complained = False

    def now(self) -> None:
        """Temporal is back, perhaps with neither the attributes nor the runs that it had."""
        self._told.clear()
        self._wanted.set()

    async def register(self) -> None:
        client, keyword = self._fleet[0].client, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
        service, namespace = client.operator_service, client.namespace
        try:
            known = await service.list_search_attributes(
                ListSearchAttributesRequest(namespace=namespace), timeout=_TIMEOUT
            )
            if missing := {key.name: keyword for key in SEARCH_ATTRIBUTES if key.name not in known.custom_attributes}:
                request = AddSearchAttributesRequest(namespace=namespace, search_attributes=missing)
                await service.add_search_attributes(request, timeout=_TIMEOUT)
        except RPCError as error:
            if not self._complained:
                log.info("cannot register the search attributes (%s); they are used once they exist", error.message)
            self._complained = True

    async def run(self) -> None:
        turns = 0
        while True:
            self._wanted.clear()
            try:
                for workflows in self._fleet:
                    await self._catch_up(workflows)
                longest = self._interval
            except RPCError as error:
                log.debug("cannot use the search attributes: %s", error.message)
                await self.register()
                longest = min(self._interval, _LONGEST_RETRY)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), Backoff(1, longest).delay(turns))
            turns = 0 if self._wanted.is_set() else turns + 1

    async def _catch_up(self, workflows: Workflows) -> None:
        async with contextlib.aclosing(workflows.unindexed()) as runs:
            async for run in runs:
                if not self._leads(workflows):
                    break
                if run.standing and self._told.get(run.id, 0) <= time.monotonic():
                    await workflows.index(run.standing.key)
                    self._told[run.id] = time.monotonic() + _AGAIN_SECONDS
                    await asyncio.sleep(_PAUSE)
        workflows.searchable = True
