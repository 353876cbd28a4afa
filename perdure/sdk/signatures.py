"""Checks, when they are declared, that an author's functions take what they will be given."""

from __future__ import annotations

import inspect
from types import SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

from perdure.base.errors import UsageError
from perdure.base.origin import at, unwrapped, within
from perdure.objects.hints import alternatives, is_model
from perdure.objects.resource import Resource
from perdure.sdk.context import Context
from perdure.sdk.run import Run


def function_name(function: object) -> str:
    """The name of a step or a procedure that is given none."""
    return str(getattr(function, "__name__", "")).strip("_").replace("_", "-")


def takes(function: Any, count: int) -> bool:
    """Whether it can be called with so many arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def require_parameters(role: str, function: Any, *parameters: str) -> None:
    if not takes(function, len(parameters)):
        raise UsageError(f"{role} must be a function that takes {' and '.join(parameters)}{at(within(function))}")


def require_plain(role: str, function: Any) -> None:
    """The answer of an async function would count as true."""
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise UsageError(f"{role} must be a plain function: write `def`, not `async def`{at(within(function))}")


def require_subject(role: str, function: Any, *, context: bool) -> None:
    """Its first parameter is given the `context`, or else the object, and must not be annotated as the other."""
    hint, fault = _first_hint(function), ""
    if context and is_model(hint) and issubclass(hint, Resource):
        fault = f"is given the context, so write `ctx: Context[{hint.__name__}]` and read `ctx.obj`"
    elif not context and _is_context(hint):
        fault = "is a plain function, which is given the object. To be given the Context, write `async def`"
    if fault:
        raise UsageError(f"{role} {fault}{at(within(function))}")


def written_for(function: Any) -> list[type[Resource]]:
    """The resources that its first parameter is annotated with. Empty if it takes any."""
    hint = _first_hint(function)
    hint = next(iter(get_args(hint)), None) if _is_context(hint) or get_origin(hint) is Run else hint
    choices = [each for each, _ in alternatives(hint)]
    return choices if all(is_model(each) and hasattr(each, "KIND") for each in choices) else []


def _is_context(hint: Any) -> bool:
    return (get_origin(hint) or hint) is Context


def _first_hint(function: Any) -> Any:
    try:
        written = next(iter(inspect.signature(function).parameters.values())).annotation
        holder = SimpleNamespace(__annotations__={"first": written})  # the others may name what is not imported
        return get_type_hints(holder, getattr(unwrapped(function), "__globals__", {}))["first"]
    except Exception:
        return None
