"""Records: the annotations in which steps note what they have made. The engine keeps them from being lost."""

from __future__ import annotations

from typing import Any

from perdure.base.digest import digest
from perdure.objects.errors import ApiError
from perdure.objects.fields import annotations_of
from perdure.objects.kind import Json
from perdure.objects.names import APPLIED, JOBS, KINDS, MARKER, PREFIX, REVISION, RUN
from perdure.sdk.context import Context
from perdure.sdk.controller import Controller

_LONGEST_NAME = 63  # of an annotation, after its prefix


def step_key(controller: Controller, step: str) -> str:
    name = f"{controller.name}.{step}"
    return PREFIX + (name if len(name) <= _LONGEST_NAME else f"{name[:54]}-{digest(name)}")


def kinds_key(controller: Controller) -> str:
    return PREFIX + controller.name + KINDS


def jobs_key(controller: Controller) -> str:
    return PREFIX + controller.name + JOBS


def applied_key(controller: Controller) -> str:
    return PREFIX + controller.name + APPLIED


def marker_key(controller: Controller) -> str:
    return PREFIX + controller.name + MARKER


def revision_key(controller: Controller) -> str:
    return PREFIX + controller.name + REVISION


def is_steps(controller: Controller, key: str) -> bool:
    """Whether it is the record of a step, in this release or any other."""
    prefix = f"{PREFIX}{controller.name}."
    return key.startswith(prefix) and "." not in key.removeprefix(prefix)


def is_record(controller: Controller, key: str) -> bool:
    own = key.removeprefix(PREFIX + controller.name) in (KINDS, JOBS, APPLIED, MARKER)
    own = own or key.startswith(PREFIX + controller.name + RUN)
    return own or key in controller.records or is_steps(controller, key)


def texts_on(controller: Controller, obj: Json) -> dict[str, str]:
    return {key: text for key, text in annotations_of(obj).items() if is_record(controller, key)}


async def write(ctx: Context[Any, Any], texts: dict[str, str | None]) -> None:
    await ctx.update(ctx.kind, ctx.raw, {"metadata": {"annotations": texts}})


async def write_if_allowed(ctx: Context[Any, Any], texts: dict[str, str | None], loss: str) -> None:
    """For a record that a step can do without. Roles from the first release may not let it be written."""
    try:
        await write(ctx, texts)
    except ApiError as error:
        if error.unanswered:
            raise
        ctx.warn(f"{loss}: {error}")
