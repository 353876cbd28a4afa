"""The step that deals with what only an earlier release knew: the records of effects, and the children of kinds."""

from __future__ import annotations

from typing import Any

from perdure.objects.kind import Json
from perdure.sdk import pruning, undoing
from perdure.sdk.context import Context
from perdure.sdk.controller import Controller
from perdure.sdk.steps import LEFTOVERS, Stage, Step


def has_leftovers(controller: Controller, obj: Json) -> bool:
    return bool(undoing.strays(controller, obj) or pruning.retired_kinds(controller, obj))


async def _clear(ctx: Context[Any, Any]) -> None:
    if ctx.controller.deleting(ctx.raw) or not await ctx.superseded():
        await pruning.prune_retired(ctx)
        undoing.require_no_strays(ctx)


STEP = Step(LEFTOVERS, _clear)
STAGE = Stage(STEP)
STAGE.needs_all = True
