"""The object as an action saw it. An `undo` is found by calling the function again, and must get the same arguments.

The arguments themselves are not stored: they may hold a credential, or have no form in JSON.
"""

from __future__ import annotations

from typing import Any

from perdure.engine.procedures.scene import Scene
from perdure.objects.fields import annotations_of
from perdure.objects.kind import Json
from perdure.objects.names import LAST_APPLIED, PREFIX
from perdure.objects.runs import OpenRun
from perdure.objects.secrets import is_secret
from perdure.objects.verdicts import unreported
from perdure.sdk import stored
from perdure.sdk.context import Context

_LARGEST = 32_000  # of all the views of a run
_IN_METADATA = ("labels", "annotations")


def note(scene: Scene, run: OpenRun) -> int:
    """Returns the view's number, counted from 1. A later view has only the parts that differ from the first."""
    now, first = _view(scene), run.views[0] if run.views else {}
    changes = {part: now.get(part) for part in first | now if now.get(part) != first.get(part)}
    if run.views and not changes:
        return 1
    if changes not in run.views[1:] and stored.size([*run.views, changes]) > _LARGEST:
        changes = {}
    if changes not in run.views[1:]:
        run.views.append(changes)
    return len(run.views) - run.views[::-1].index(changes)


def context(scene: Scene, run: OpenRun, number: int) -> Context[Any, Any] | None:
    """None if the object is still as it was, or there was no room to note that."""
    ctx, now = scene.ctx, _view(scene)
    if not (0 < number <= len(run.views) and run.views[number - 1]):
        return None
    then = {part: value for part, value in (run.views[0] | run.views[number - 1]).items() if value is not None}
    if then == now:
        return None
    raw = {part: value for part, value in ctx.raw.items() if part not in now}
    raw |= {part: value for part, value in then.items() if part not in _IN_METADATA}
    ours = {key: text for key, text in annotations_of(ctx.raw).items() if key.startswith(PREFIX)}
    raw["metadata"] = raw["metadata"] | {
        "labels": then.get("labels", {}),
        "annotations": then.get("annotations", {}) | ours,
    }
    return Context(ctx.controller, ctx.settings, ctx.key, ctx.kind, raw, ctx._access)


def _view(scene: Scene) -> Json:
    raw = scene.raw
    content = {} if is_secret(scene.ctx.kind) else unreported(raw)
    view = {part: value for part, value in content.items() if part not in ("apiVersion", "kind", "metadata")}
    annotations = {key: text for key, text in annotations_of(raw).items() if not key.startswith((PREFIX, LAST_APPLIED))}
    view |= {"labels": raw["metadata"].get("labels") or None, "annotations": annotations or None}
    return {part: value for part, value in view.items() if value is not None}
