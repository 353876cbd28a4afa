"""Compares the open workflows with the objects that need one, and wakes each that lacks the other."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
import time

from temporalio.service import RPCError

from perdure.base.backoff import Backoff
from perdure.engine.binding import Binding
from perdure.runtime.temporal.workflows import Workflows
from perdure.runtime.wakes.roster import Roster
from perdure.runtime.wakes.router import Router

log = logging.getLogger(__name__)

_FULL_EVERY = 10  # in between, a count that matches is taken for a list that matches
_SOON = 2
_MOST_DESCRIBED = 50
_REST = 10  # times as long as a list took
_AT_A_TIME = 1000
_CAUSE = "the audit"


class Audit:
    def __init__(self, binding: Binding, workflows: Workflows, roster: Roster, interval: float) -> None:
        self._binding, self._workflows, self._roster, self._interval = binding, workflows, roster, interval
        self._wanted = asyncio.Event()

    def now(self) -> None:
        self._wanted.set()

    async def run(self, router: Router) -> None:
        full, failures = True, 0
        for turn in itertools.count(1):
            self._wanted.clear()
            self._list_seconds = 0.0
            try:
                agreed = (not full and await self._glance()) or await self._compare(router)
            except RPCError as error:
                log.log(logging.DEBUG if failures else logging.WARNING, "cannot audit: %s", error.message)
                agreed = False
            # A long list that is repeated at once, for as long as a takeover lasts, would slow that down.
            again = max(Backoff(_SOON, self._interval).delay(failures), _REST * self._list_seconds)
            pause = self._interval if agreed else min(again, self._interval)
            failures = 0 if agreed else failures + 1
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), pause)
            full = not agreed or self._wanted.is_set() or turn % _FULL_EVERY == 0

    async def _glance(self) -> bool:
        roster = self._roster
        # These can move on by themselves, on a replica that does not tell us.
        moving = [key for key in roster.open if roster.phase(key) in (None, "Retrying", "Reconciling")]
        if len(moving) > _MOST_DESCRIBED or await self._workflows.count() != len(roster.open):
            return False
        for key in moving:
            before = roster.open.get(key)
            if (standing := await self._workflows.standing(key)) is None:
                return False
            if key in roster.open and roster.open[key] == before:
                roster.open[key] = standing.gist
        return True

    async def _compare(self, router: Router) -> bool:
        began = time.monotonic()
        found = {run.standing.key: run.standing.gist async for run in self._workflows.open() if run.standing}
        self._list_seconds = time.monotonic() - began if len(found) > _AT_A_TIME else 0
        agreed = self._roster.replace(found, began)
        primary = self._binding.informers[self._binding.controller.kind]
        if any(part.synced for part in primary.parts):
            needed, objects = set(), primary.store.objects
            for number, key in enumerate(list(objects), 1):
                if (obj := objects.get(key)) and self._binding.may_need_workflow(obj):
                    needed.add(key)
                if not number % _AT_A_TIME:
                    await asyncio.sleep(0)  # or a large cluster's steps would take this for a standstill
            odd = needed.symmetric_difference(self._roster.open)
            router.queue_all((key for key in odd if primary.has_listed(key.namespace)), _CAUSE)
            router.sweep(_CAUSE)
        return agreed and primary.synced
