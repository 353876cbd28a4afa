"""Where every object stands. It is read from the workflows' memos and the runs' records, so it needs no worker."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from perdure.admin.fleet import Fleet, blind_spots, list_once
from perdure.admin.workers import TIMEOUT
from perdure.base.errors import Unconfigured
from perdure.base.report import ALSO
from perdure.durable import names
from perdure.durable.messages import Standing
from perdure.engine.binding import Binding
from perdure.engine.cache import selection_of
from perdure.engine.procedures import onlooker
from perdure.engine.procedures.standing import AWAITING, of_run
from perdure.kube.informer import Informer
from perdure.objects.errors import ApiError
from perdure.objects.kind import Json, Key
from perdure.objects.names import SUSPEND
from perdure.runtime.temporal.listing import ANY_QUEUE, OPEN, list_open, on_queue
from perdure.runtime.temporal.releases import pollers
from perdure.sdk.controller import Controller

NO_WORKFLOW = "NoWorkflow"

_HELD = AWAITING, onlooker.RETRYING, onlooker.STALLED
_MOST_CONFIRMED = 50
_OVERDUE = 60  # for a first pass


@dataclass(frozen=True)
class Row:
    controller: str
    kind: str
    namespace: str
    name: str
    phase: str
    step: str = ""
    message: str = ""
    deleting: bool = False
    since: float = 0
    runs: tuple[str, ...] = ()
    """Those that await approval, keep failing or have stalled."""

    @classmethod
    def of(cls, controller: str, kind: str, standing: Standing) -> Row:
        key, message = standing.key, standing.message
        if standing.phase == "Suspended":
            waits = "its deletion waits until it is resumed" if standing.deleting else ""
            message = "; ".join(filter(None, (f"{SUSPEND} is set", waits)))
        where = controller, key.kind or kind, key.namespace, key.name
        return cls(*where, standing.phase, standing.step, message, standing.deleting, standing.since)

    def with_runs(self, controller: Controller, obj: Json) -> Row:
        """A scheduled or requested run leaves its object's phase alone, so only its record tells of it."""
        row = self
        for scene, run in onlooker.open_runs(controller, obj):
            if onlooker.state_of(scene, run) in _HELD:
                problem = of_run(scene, run)
                news = "" if problem.step == row.step and run.id in row.message else problem.message
                message = ALSO.join(filter(None, (row.message, news)))
                row = replace(row, step=row.step or problem.step, message=message, runs=(*row.runs, run.id))
        return row

    @property
    def identity(self) -> tuple[str, str, str, str]:
        return self.namespace, self.kind, self.name, self.controller

    @property
    def stuck(self) -> bool:
        if self.runs:
            return True
        if self.phase in ("Reconciling", "Deleting"):
            return not self.step and time.time() - self.since > _OVERDUE  # a long step shows its name
        return self.deleting if self.phase == "Suspended" else self.phase not in ("Ready", "Gone")


class _Listing(NamedTuple):
    """A controller's objects in a cache. Without a `binding`, nothing else is needed to tell which concern it."""

    controller: Controller
    informer: Informer
    binding: Binding | None = None

    @property
    def informers(self) -> Iterable[Informer]:
        return self.binding.watches.values() if self.binding else [self.informer]

    def error(self) -> ApiError | None:
        return next(iter(blind_spots(self.binding)), None) if self.binding else self.informer.error

    def with_runs(self, row: Row) -> Row:
        obj = self.informer.store.objects.get(Key(row.namespace, row.name))
        return row.with_runs(self.controller, obj) if obj and row.kind == self.controller.kind.name else row

    def needing_workflow(self) -> Iterator[Json]:
        for obj in self.informer.store.objects.snapshot():
            if self.binding.may_need_workflow(obj) if self.binding else not self.controller.is_done_with(obj):
                yield obj


class Census:
    """`notes` says what the last `rows` could not see."""

    def __init__(self, fleet: Fleet) -> None:
        self.notes: list[str] = []
        self._fleet = fleet
        self._listings: list[_Listing] | None = None
        self._lasting: list[str] = []

    async def rows(self) -> list[Row]:
        fleet = self._fleet
        cluster_id, client = await fleet.cluster_id(), await fleet.temporal()
        kinds = {controller.name: controller.kind.name for controller in fleet.controllers}
        queues = {name: names.task_queue(name, cluster_id) for name in kinds}
        # Without --controllers, this also finds the workflows of controllers that are not installed here.
        listed = ", ".join(f"'{queue}'" for queue in queues.values())
        query = f"TaskQueue IN ({listed})" if fleet.chosen else ANY_QUEUE
        rows: list[Row] = []
        known: dict[str, set[Key]] = {}
        async for _, queue, workflow_type, standing in list_open(client, query):
            name = queue.split("/")[1]
            if queue == names.task_queue(name, cluster_id) and standing and standing.phase != "Gone":
                known.setdefault(name, set()).add(standing.key)
                rows.append(Row.of(name, kinds.get(name, workflow_type), standing))

        queues |= {name: names.task_queue(name, cluster_id) for name in known}
        polled = {name for name, queue in queues.items() if await pollers(client, queue)}
        if self._listings is None:
            self._listings = await self._list(polled | known.keys())
        in_use = {*known, *(each.controller.name for each in self._listings), *(kinds if fleet.chosen else ())}
        self.notes = [f"no worker of {name} is polling, so nothing moves on" for name in sorted(in_use - polled)]
        self.notes += self._lasting
        for listing in self._listings:
            rows += await self._without_workflow(listing, known.get(listing.controller.name, set()))
        for name in sorted(known.keys() - {each.controller.name for each in self._listings if not each.error()}):
            query = f"{on_queue(names.runs_queue(name, cluster_id))} AND {OPEN}"
            if (await client.count_workflows(query, rpc_timeout=TIMEOUT)).count:
                why = "its objects cannot be read" if name in kinds else "give --controllers module:name"
                self.notes.append(f"{name} has open runs, and whether one is held up is not shown: {why}")
        listings = {each.controller.name: each for each in self._listings if each.controller.workflow.procedures}
        rows = [listings[row.controller].with_runs(row) if row.controller in listings else row for row in rows]
        return sorted(rows, key=lambda row: row.identity)

    @contextlib.asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        """After the first `rows`, keeps the cached objects current."""
        informers = {informer for listing in self._listings or () for informer in listing.informers}
        tasks = [asyncio.create_task(informer.run()) for informer in informers]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _list(self, active: set[str]) -> list[_Listing]:
        """A CRD alone is no sign that Perdure is in charge, unless Temporal knows of no controller at all."""
        fleet, listings = self._fleet, []
        for controller in fleet.controllers:
            if fleet.chosen or controller.name in active or (not active and await fleet.could_run(controller)):
                try:
                    listings.append(self._listing(controller))
                except Unconfigured as error:
                    self._lasting.append(f"objects that lack a workflow are not shown: {error}")
        await list_once(informer for listing in listings for informer in listing.informers)
        return listings

    def _listing(self, controller: Controller) -> _Listing:
        fleet, kind = self._fleet, controller.kind
        if controller.concerns or controller.ignores:
            binding = fleet.bind(controller)
            return _Listing(controller, binding.informers[kind], binding)
        # The other watches, and the flags for them, can be done without.
        selection = selection_of(
            kind, replace(controller.selections[kind][0], trim=_identity), fleet.namespace(controller, kind)
        )
        return _Listing(controller, fleet.clusters.informer(fleet.client(controller, kind), selection))

    async def _without_workflow(self, listing: _Listing, known: set[Key]) -> list[Row]:
        controller = listing.controller
        if error := listing.error():
            self.notes.append(f"objects that lack a workflow of {controller.name} are not shown: {error}")
            return []
        missing = {Key.of(obj): obj for obj in listing.needing_workflow() if Key.of(obj) not in known}
        workflows, rows = await self._fleet.workflows(controller), []
        for key, obj in missing.items():
            # Temporal's list lags a moment behind.
            if len(missing) <= _MOST_CONFIRMED and (standing := await workflows.standing(key)):
                rows.append(Row.of(controller.name, controller.kind.name, standing))
            else:
                where = controller.name, controller.kind.name, key.namespace, key.name
                rows.append(Row(*where, NO_WORKFLOW, "", "no worker has taken it up", controller.deleting(obj)))
        return rows


def _identity(obj: Json) -> Json:
    return {"metadata": {"labels": obj["metadata"].get("labels")}}
