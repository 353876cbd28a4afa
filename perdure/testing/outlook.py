"""What a controller makes of an object's procedures, worked out here by the operator's own rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

from perdure.base.errors import StepError
from perdure.engine.procedures import triggers
from perdure.engine.procedures.scene import Scene
from perdure.objects.fields import suspended
from perdure.objects.kind import Json, Key
from perdure.objects.runs import Record, records_of
from perdure.sdk.context import Context
from perdure.sdk.controller import Controller


def unheard(controllers: Sequence[Controller], obj: Json) -> list[str]:
    """The procedures whose record is behind the object."""
    return [record.procedure for scene, record in _tended(controllers, obj) if record != scene.record]


def due(controllers: Sequence[Controller], obj: Json) -> list[str]:
    """The procedures that are about to begin a run."""
    tended = _tended(controllers, obj)
    return [record.procedure for scene, record in tended if not record.run and triggers.due(scene, record)]


def scheduled(controllers: Sequence[Controller], obj: Json) -> list[float]:
    """When each of those with a schedule is next to run."""
    return list(filter(None, (triggers.scheduled(scene, record) for scene, record in _tended(controllers, obj))))


def _tended(controllers: Sequence[Controller], obj: Json) -> Iterator[tuple[Scene, Record]]:
    """Of several controllers for one kind, the object's own are those that have left their records on it."""
    own = [controller for controller in controllers if any(records_of(controller.name, obj))]
    for controller in () if suspended(obj) else own or controllers:
        # Inputs and schedules are functions of the object alone, so they need no settings and no cluster.
        ctx = Context(controller, cast(Any, None), Key.of(obj), controller.kind, obj, cast(Any, None))
        for procedure in controller.workflow.procedures.values():
            scene = Scene(ctx, procedure)
            with suppress(StepError):  # the object's status tells of it, and no run begins
                yield scene, triggers.tended(scene)
