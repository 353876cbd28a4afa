"""Sets and removes the annotation that suspends an object, with the user's own credentials."""

from __future__ import annotations

from collections.abc import AsyncIterator

from perdure.admin import targets
from perdure.admin.fleet import Fleet, blind_spots, list_once
from perdure.admin.selection import Choice
from perdure.admin.targets import Target
from perdure.base.errors import UsageError
from perdure.engine.binding import Binding
from perdure.objects.fields import annotations_of, suspended
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.names import SUSPEND
from perdure.sdk.controller import Controller


class Suspension:
    def __init__(self, fleet: Fleet, suspend: bool) -> None:
        self._fleet, self._suspend = fleet, suspend
        self._bindings: dict[Controller, Binding] = {}

    async def set(self, choice: Choice) -> AsyncIterator[tuple[str, bool]]:
        """Gives each object that carries the annotation, and whether it had to be changed."""
        target, value = targets.one_object(choice.candidates), "true" if self._suspend else None
        for kind, obj in await self._carriers(target, choice.obj or await targets.fetch(self._fleet, target)):
            needed = not suspended(obj) if self._suspend else SUSPEND in annotations_of(obj)
            if needed:
                patch = {"metadata": {"uid": obj["metadata"]["uid"], "annotations": {SUSPEND: value}}}
                await self._fleet.client(target.controller, kind).patch(kind, Key.of(obj), patch)
            yield f"{kind.name} {Key.of(obj)}", needed

    async def _carriers(self, target: Target, obj: Json | None) -> list[tuple[Kind, Json]]:
        controller = target.controller
        if obj is None:
            raise await targets.not_found(self._fleet, target)
        if target.key.kind or controller.suspends is None:
            return [(target.kind, obj)]
        if controller not in self._bindings:
            self._bindings[controller] = self._fleet.bind(controller)
            await list_once(self._bindings[controller].watches.values())
        if errors := blind_spots(self._bindings[controller]):
            raise errors[0]
        if not (found := list(controller.suspends(self._bindings[controller], obj))):
            raise UsageError(f"{target} is suspended on the objects that are made for it, and there is none yet")
        return found
