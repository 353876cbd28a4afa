"""The functions that an author gives to `children`, `effect` and `procedure`."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias, TypeVar, cast

from perdure.base.errors import UsageError
from perdure.base.origin import at, within
from perdure.objects.fields import annotations_of
from perdure.objects.kind import Json
from perdure.objects.names import with_runs, without_ours
from perdure.sdk import slips
from perdure.sdk.context import Context
from perdure.sdk.signatures import require_parameters, require_subject

T = TypeVar("T")

Source: TypeAlias = Callable[[Context[Any, Any]], Awaitable[T]] | Callable[[Any], T]
"""Says what an object wants. A plain function is given the object; an async one, which can read more, the context."""


async def ask(source: Source[T], ctx: Context[Any, Any]) -> T:
    given = ctx if inspect.iscoroutinefunction(source) else subject_of(ctx)
    return cast(T, await slips.checked(ctx, source, given, computing=True))


def subject_of(ctx: Context[Any, Any]) -> Any:
    """What a plain function of the object is given."""
    return ctx.obj if ctx.controller.model else _as_authored(ctx.raw)


def _as_authored(obj: Json) -> Json:
    """Without Perdure's annotations, as a model is. The first of them must not turn no annotations into `{}` either."""
    meta = {key: value for key, value in obj["metadata"].items() if key != "annotations"}
    annotations = without_ours(annotations_of(obj))
    return {**obj, "metadata": with_runs({**meta, "annotations": annotations} if annotations else meta, annotations)}


def noting(results: list[object], function: Callable[..., Any], *args: object) -> Callable[[], object]:
    """A call of `function`, plain or async, that leaves what it returns in `results`."""

    async def awaiting(result: Any = None) -> None:
        results.append(await (result or function(*args)))

    def in_thread() -> Awaitable[None] | None:
        if isinstance(result := function(*args), Awaitable):
            return awaiting(result)
        results.append(result)
        return None

    return awaiting if inspect.iscoroutinefunction(function) else in_thread


def require_source(role: str, source: object) -> None:
    if inspect.isasyncgenfunction(source):
        raise UsageError(f"{role} is async, so it must return its result and not yield it{at(within(source))}")
    context = inspect.iscoroutinefunction(source)
    require_parameters(role, source, "the context" if context else "the object")
    require_subject(role, source, context=context)
