"""The objects of each controller, listed no further than `perdure status` needs."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import replace
from typing import NamedTuple

from perdure.admin.fleet import Fleet, blind_spots, list_once
from perdure.admin.rows import Row
from perdure.engine import scoping
from perdure.engine.binding import Binding
from perdure.engine.cache import Cached
from perdure.kube.group import Group
from perdure.kube.informer import Informer
from perdure.objects.errors import ApiError
from perdure.objects.fields import conditions_of, dig
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.verdicts import SIGNATURE
from perdure.sdk.controller import Controller


class _Asked(Binding):
    """It notes the kinds that are read, so that no others need be listed."""

    def __init__(self, fleet: Fleet, controller: Controller) -> None:
        self.asked = {controller.kind}
        super().__init__(controller, fleet.settings(controller), fleet.clusters)

    def cached(self, kind: Kind) -> Cached:
        found = super().cached(kind)
        self.asked.add(kind)
        return found


class Listing(NamedTuple):
    """A controller's objects in a cache. Without a `binding`, nothing else is needed to tell which concern it."""

    controller: Controller
    watch: Group
    binding: _Asked | None = None

    @classmethod
    def of(cls, fleet: Fleet, controller: Controller) -> Listing:
        kind = controller.kind
        if controller.concerns or controller.ignores:
            binding = _Asked(fleet, controller)
            return cls(controller, binding.informers[kind], binding)
        # The other watches, and the flags for them, can be done without.
        watch = replace(controller.selections[kind][0], trim=_outside)
        selection = scoping.declared(kind, watch, fleet.namespaces(controller, kind))
        return cls(controller, fleet.clusters.watch(fleet.client(controller, kind), selection))

    @property
    def informers(self) -> Iterable[Informer]:
        return self.binding.watches.values() if self.binding else self.watch.parts

    async def needing_workflow(self, known: Container[Key] = ()) -> list[Json]:
        """Among the objects that are not `known` to have one. It first lists whatever else it takes to tell."""
        objects, binding = self.watch.store.objects, self.binding
        await list_once(unlisted_of(self.wanted))
        while True:
            rest = (objects[key] for key in objects if key not in known)
            if binding is None:
                return [obj for obj in rest if not self.controller.is_done_with(obj)]
            found = list(filter(binding.may_need_workflow, rest))
            if not (unlisted := unlisted_of(self.wanted)):
                return found
            await list_once(unlisted)

    @property
    def wanted(self) -> Iterable[Informer]:
        if self.binding is None:
            return self.watch.parts
        return [each for kind in self.binding.asked for each in self.binding.cache[kind].informers.values()]

    def error(self) -> ApiError | None:
        return next(iter(blind_spots(self.binding)), None) if self.binding else self.watch.error

    def with_runs(self, row: Row) -> Row:
        obj = self.watch.store.objects.get(Key(row.namespace, row.name))
        return row.with_runs(self.controller, obj) if obj and row.kind == self.controller.kind.name else row


def unlisted_of(informers: Iterable[Informer]) -> list[Informer]:
    return [each for each in informers if not (each.synced or each.error)]


def _outside(obj: Json) -> Json:
    status = {"conditions": conditions_of(obj), SIGNATURE: dig(obj, "status", SIGNATURE)}
    return {"metadata": {"labels": obj["metadata"].get("labels")}, "status": status}
