"""Where every object stands, by the workflows' memos and the runs' records, or else by what the objects show."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from functools import cached_property

from temporalio.client import Client

from perdure.admin.fleet import Fleet, NoTemporal, list_once
from perdure.admin.listings import Listing, unlisted_of
from perdure.admin.outward import UNKNOWN
from perdure.admin.rows import NO_WORKFLOW, Row
from perdure.admin.workers import TIMEOUT
from perdure.base.errors import Unconfigured, UsageError
from perdure.durable import names
from perdure.objects import verdicts
from perdure.objects.kind import Key
from perdure.objects.scopes import holder_of
from perdure.runtime.temporal.listing import ANY_QUEUE, OPEN, list_open
from perdure.runtime.temporal.releases import pollers

_MOST_CONFIRMED = 50


class Census:
    """It counts in every scope. `notes` says what the last `rows` could not see."""

    def __init__(self, fleet: Fleet) -> None:
        self.notes: list[str] = []
        self._fleet = fleet
        self._listings: list[Listing] | None = None
        self._lasting: list[str] = []
        self._early: set[str] = set()

    async def rows(self) -> list[Row]:
        temporal = await self._fleet.temporal_if_any()
        rows = await (self._from_objects(temporal) if isinstance(temporal, NoTemporal) else self._from(temporal))
        listings = {each.controller.name: each for each in self._listings or () if each.controller.workflow.procedures}
        rows = [listings[row.controller].with_runs(row) if row.controller in listings else row for row in rows]
        return sorted(rows, key=lambda row: row.identity)

    @contextlib.asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        """After the first `rows`, keeps the cached objects current."""
        informers = {informer for listing in self._listings or () for informer in listing.informers}
        await list_once(unlisted_of(informers))
        tasks = [asyncio.create_task(informer.run()) for informer in informers]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _from_objects(self, absence: NoTemporal) -> list[Row]:
        listings = await self._list(set())
        found = [(each.controller, obj) for each in listings for obj in await each.needing_workflow()]
        if errors := [error for each in listings if (error := each.error())]:
            raise errors[0]  # with nothing else to go by, a short list would be taken for a healthy one
        rows = [Row.shown_on(*each) for each in found]
        # Only the server's own copy says when an edit was made, and so whether its report is overdue.
        for at in [at for at, row in enumerate(rows) if row.phase == "Reconciling" and not row.since][:_MOST_CONFIRMED]:
            controller, obj = found[at]
            live = await self._fleet.client(controller, controller.kind).get(controller.kind, Key.of(obj))
            rows[at] = Row.shown_on(controller, live or obj)
        self.notes = [f"this is what the objects show, and not their workflows or whether a worker lives: {absence}"]
        silent = sorted({row.controller for row in rows if row.phase == UNKNOWN})
        self.notes += [f"{name} writes no standard conditions, so its phases are not shown" for name in silent]
        self.notes += self._lasting
        return rows

    async def _from(self, client: Client) -> list[Row]:
        fleet, cluster_id = self._fleet, await self._fleet.cluster_id()
        kinds = {controller.name: controller.kind.name for controller in fleet.controllers}
        # Without --controllers, this also finds the workflows of controllers that are not installed here.
        prefixes = " OR ".join(f"TaskQueue STARTS_WITH '{names.task_queue(name, cluster_id)}'" for name in kinds)
        query = f"({prefixes})" if fleet.chosen else ANY_QUEUE
        rows: dict[tuple[str, Key], Row] = {}
        queues: dict[str, set[str]] = {}
        unread: set[str] = set()
        async with self._meanwhile() as list_objects:
            async for id, queue, workflow_type, standing in list_open(client, query):
                if names.cluster_of(queue) != cluster_id or (standing and standing.phase == "Gone"):
                    continue
                if (name := queue.split("/")[1]) not in queues:
                    list_objects(name)
                queues.setdefault(name, set()).add(queue)
                if standing is None:
                    unread.add(id)
                else:  # the list begins with the newest, which counts while an object changes its scope
                    rows.setdefault((name, standing.key), Row.of(name, kinds.get(name, workflow_type), standing))

        known = set(queues)
        for name in kinds.keys() - known:
            queues[name] = {names.task_queue(name, names.site(cluster_id, fleet.scope.id))}
        idle = {name: [each for each in sorted(queues[name]) if not await pollers(client, each)] for name in queues}
        listings = await self._list(known | {name for name in idle if not idle[name]})
        in_use = {*known, *(each.controller.name for each in listings), *(kinds if fleet.chosen else ())}
        self.notes = [_unpolled(name, queue) for name in sorted(in_use) for queue in idle[name]] + self._lasting
        found = list(rows.values())
        for listing in listings:
            found += await self._without_workflow(listing, rows, unread)
        for name in sorted(known - {each.controller.name for each in listings if not each.error()}):
            sites = ", ".join(f"'{names.runs_queue(name, each.rpartition('/')[2])}'" for each in queues[name])
            if (await client.count_workflows(f"TaskQueue IN ({sites}) AND {OPEN}", rpc_timeout=TIMEOUT)).count:
                why = "its objects cannot be read" if name in kinds else "give --controllers module:name"
                self.notes.append(f"{name} has open runs, and whether one is held up is not shown: {why}")
        return found

    async def _list(self, active: set[str]) -> list[Listing]:
        """A CRD alone is no sign that Perdure is in charge, unless Temporal knows of no controller at all."""
        if self._listings is not None:
            return self._listings
        fleet, listings = self._fleet, []
        for controller in fleet.controllers:
            if fleet.chosen or controller.name in active or (not active and await fleet.could_run(controller)):
                if isinstance(found := self._possible[controller.name], Listing):
                    listings.append(found)
                elif isinstance(found, Unconfigured):
                    self._lasting.append(f"objects that lack a workflow are not shown: {found}")
                else:
                    raise found
        await list_once(unlisted_of(informer for listing in listings for informer in listing.wanted))
        self._listings = listings
        return listings

    @cached_property
    def _possible(self) -> dict[str, Listing | UsageError]:
        """Controllers share watches, so all are bound before any is listed."""
        found: dict[str, Listing | UsageError] = {}
        for controller in self._fleet.controllers:
            try:
                found[controller.name] = Listing.of(self._fleet, controller)
            except UsageError as error:
                found[controller.name] = error
        return found

    @contextlib.asynccontextmanager
    async def _meanwhile(self) -> AsyncIterator[Callable[[str], None]]:
        """Gives a way to have a controller's objects listed while Temporal's list goes on."""
        wanted = asyncio.Queue[str]()

        async def list_in_turn() -> None:
            while name := await wanted.get():
                if self._listings is None and isinstance(listing := self._possible.get(name), Listing):
                    await listing.needing_workflow()
                    self._early.add(name)

        task = asyncio.create_task(list_in_turn())
        try:
            yield wanted.put_nowait
            wanted.put_nowait("")
            await task
        finally:
            task.cancel()

    async def _without_workflow(
        self, listing: Listing, known: dict[tuple[str, Key], Row], unread: set[str]
    ) -> list[Row]:
        controller, rows = listing.controller, list[Row]()
        have = {key for name, key in known if name == controller.name}
        lacking = await listing.needing_workflow(have)
        if lacking and controller.name in self._early:  # they may have gone since, and their workflows with them
            await list_once(listing.wanted)
            lacking = await listing.needing_workflow(have)
        self._early.discard(controller.name)
        if error := listing.error():
            self.notes.append(f"objects that lack a workflow of {controller.name} are not shown: {error}")
            return []
        missing = {Key.of(obj): obj for obj in lacking}
        for key, obj in missing.items():
            holder = holder_of(controller.name, obj)
            workflows = await self._fleet.workflows(controller, holder)
            # Temporal's list lags a moment behind.
            if len(missing) <= _MOST_CONFIRMED and (standing := await workflows.standing(key)):
                rows.append(Row.of(controller.name, controller.kind.name, standing))
            elif workflows.id(key) in unread or (holder and verdicts.known(obj)):
                rows.append(Row.shown_on(controller, obj))
                why = (
                    "its payloads have a codec"
                    if workflows.id(key) in unread
                    else f"{holder} has none in this Temporal"
                )
                note = f"some objects of {controller.name} are shown without their workflows: {why}"
                self.notes += [] if note in self.notes else [note]
            else:
                where = controller.name, controller.kind.name, key.namespace, key.name
                rows.append(Row(*where, NO_WORKFLOW, "", "no worker has taken it up", controller.deleting(obj)))
        return rows


def _unpolled(controller: str, queue: str) -> str:
    return f"no worker of {controller} is polling{f' {queue}' if '@' in queue else ''}, so nothing moves on"
