"""`Once`: a value in a manifest that is made up when it is missing, and otherwise left as it is stored."""

from __future__ import annotations

import base64
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from pydantic_core import to_jsonable_python

from perdure.base.errors import Slip
from perdure.base.origin import here
from perdure.objects.kind import Json
from perdure.objects.patches import like


class Once:
    """In a manifest, stands for what the object has in that field. Only if it has nothing is `function` called."""

    def __init__(self, function: Callable[[], object]) -> None:
        if not callable(function) or inspect.iscoroutinefunction(function):
            raise Slip("Once takes a plain function, and calls it itself: write Once(secrets.token_urlsafe)")
        self._function, self._origin = function, here()

    def __str__(self) -> NoReturn:
        raise Slip("Once has no value yet, so it cannot be part of a text. Read it back in a later step")

    def make(self) -> Any:
        value = self._function()
        if value is None or value == "" or inspect.isawaitable(value):
            raise Slip("the function of Once must return a value that is not empty", self._origin)
        return value

    def encoded(self) -> Once:
        """For a Secret's `data`."""

        def encode() -> str:
            if not isinstance(value := self.make(), str | bytes):
                raise Slip("under stringData, the function of Once must return a string", self._origin)
            return base64.b64encode(value.encode() if isinstance(value, str) else value).decode()

        return Once(encode)


def made(once: Once) -> Any:
    return to_jsonable_python(once.make())


def placeholder(_: Once) -> str:
    return "once"


def has_once(value: object) -> bool:
    """Every manifest is searched, so this saves itself a call for each value."""
    values = [value]
    for each in values:
        if type(each) is str:
            continue
        if isinstance(each, dict):
            values += each.values()
        elif isinstance(each, list):
            values += each
        elif isinstance(each, Once):
            return True
    return False


def filled(wanted: Json, stored: Json | None, make: Callable[[Once], Any]) -> Json:
    """The manifest with a value for each `Once`: the stored one, or else what `make` gives."""

    def fill(want: Any, have: Any) -> Any:
        if isinstance(want, dict):
            have = have if isinstance(have, dict) else {}
            return like(want, {key: fill(item, have.get(key)) for key, item in want.items()})
        if isinstance(want, list):
            have = have if isinstance(have, list) else []
            return like(want, [fill(item, _counterpart(item, place, have)) for place, item in enumerate(want)])
        return want if not isinstance(want, Once) else make(want) if have is None else have

    found: Json = fill(wanted, stored) if has_once(wanted) else wanted
    return found


def _counterpart(item: Any, place: int, stored: list[Any]) -> Any:
    """By name where items have one, since others may add to a list or reorder it."""
    if isinstance(item, dict) and isinstance(name := item.get("name"), str):
        return next((each for each in stored if isinstance(each, dict) and each.get("name") == name), None)
    return stored[place] if place < len(stored) else None
