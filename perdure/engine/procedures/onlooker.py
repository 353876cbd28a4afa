"""An object's runs as they look from outside, to a command or a metric. It needs the object and nothing else."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast

from perdure.engine.procedures import standing
from perdure.engine.procedures.scene import Scene
from perdure.objects.kind import Json, Key
from perdure.objects.runs import OpenRun, Record, records_of
from perdure.sdk.context import Context
from perdure.sdk.controller import Controller

RETRYING, STALLED = "Retrying", "Stalled"
STATES = standing.QUEUED, standing.IN_PROGRESS, standing.AWAITING, standing.ROLLING_BACK, RETRYING, STALLED


def scene_on(controller: Controller, procedure: str, obj: Json) -> Scene:
    """Without settings or access, which `inputs` and `schedule` are not given."""
    nothing = cast(Any, None)
    ctx = Context(controller, nothing, Key.of(obj), controller.kind, obj, nothing)
    return Scene(ctx, controller.workflow.procedures[procedure])


def own_records(controller: Controller, obj: Json) -> Iterator[Record]:
    """Not one that came with a copy of the object: its run has another id once the operator has taken it up."""
    return (record for record in records_of(controller.name, obj) if record.uid == obj["metadata"]["uid"])


def open_runs(controller: Controller, obj: Json) -> Iterator[tuple[Scene, OpenRun]]:
    """Those of the procedures that this release has."""
    for record in own_records(controller, obj):
        if record.run and record.procedure in controller.workflow.procedures:
            yield scene_on(controller, record.procedure, obj), record.run


def state_of(scene: Scene, run: OpenRun) -> str:
    """One of `STATES`. Unlike the reason of a condition, it tells of an action that keeps failing."""
    problem = standing.of_run(scene, run)
    if problem.outcome == "refused":
        return STALLED
    now = (*run.reached().values(), *filter(None, [run.back]))
    failing = any(entry.tries and entry.state != "waiting" for entry in now)
    return RETRYING if failing and problem.reason in (standing.IN_PROGRESS, standing.ROLLING_BACK) else problem.reason
