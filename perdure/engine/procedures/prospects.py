"""Which runs an object calls for, or has rolled back. It calls no procedure's function, and so no action."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Literal

from perdure.base.errors import StepError
from perdure.base.text import clip
from perdure.engine.procedures import progress, triggers
from perdure.engine.procedures.onlooker import scene_on
from perdure.engine.procedures.scene import Scene
from perdure.objects.patches import patched
from perdure.objects.runs import OpenRun, Record
from perdure.sdk import stored
from perdure.sdk.tagged import untagged

Verb = Literal["begin", "rollback"]

_LONGEST_INPUTS = 200


def prospects(scene: Scene) -> Iterator[tuple[Verb, str]]:
    """An open run is taken to succeed, unless it is rolled back."""
    with contextlib.suppress(StepError):  # the object's problems tell of that
        record, after = triggers.tended(scene), ""
        if (run := record.run) and run.trigger:
            if not run.leaving:
                progress.notice_leaving(scene, record, run)
                if run.leaving:
                    yield "rollback", f"roll back run {run.id} of procedure {record.procedure}, since {run.cause}"
            scene, after = _after(scene, record, run), f", once run {run.id} has ended"
            record = triggers.tended(scene)
        if trigger := triggers.due(scene, record):
            triggers.begin(scene, record, run := OpenRun(id="", began=0), trigger)
            yield "begin", f"begin a run of procedure {record.procedure}, {purpose(run)}{after}"


def purpose(run: OpenRun) -> str:
    if not run.changes:
        return "on schedule" if run.trigger == "schedule" else "on request"
    before, now = (clip(stored.text(untagged(each)), _LONGEST_INPUTS) for each in (run.previous, run.inputs))
    return f"for {now}" if run.previous is None else f"from {before} to {now}"


def _after(scene: Scene, record: Record, run: OpenRun) -> Scene:
    progress.end(scene, record, run)
    obj = patched(scene.raw, {"metadata": {"annotations": {scene.annotation: record.text()}}})
    return scene_on(scene.ctx.controller, record.procedure, obj)
