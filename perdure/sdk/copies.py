"""The copies of its object that a step is shown. What it changes in one is lost, unless it has also written that."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

import orjson
from pydantic import BaseModel

from perdure.base.errors import Slip
from perdure.base.origin import within
from perdure.objects.fields import dig
from perdure.objects.kind import Json

ADVICE = "Use ctx.set_status(...) for the status, ctx.update(...) for the rest, or a variable of your own"

Path = tuple[str, ...]


class Copies:
    def __init__(self, raw: Json) -> None:
        self._raw, self._text = raw, _text(raw)
        self._models: list[tuple[BaseModel, Json]] = []
        self._manifests: list[Json] = []

    def note(self, model: BaseModel) -> None:
        self._models.append((model, _content(model)))

    def used_in(self, manifest: Json) -> None:
        self._manifests.append(manifest)

    def review(self, function: object, stored: Callable[[], BaseModel], *, computing: bool = False) -> None:
        """The copy's lists and mappings may go into a manifest, or the answer of a function that is `computing`."""
        models, self._models = self._models, []
        for model, before in models:
            for path, value in _changes(before, _content(model)):
                used = computing or _has(self._manifests, path[-1], value)
                scratch = used and path[0] != "status" and _is_in_collection(model, path)
                if not scratch and dig(_content(stored()), *path) != value:
                    raise _lost(function, "ctx.obj", path)
        before_text, self._text = self._text, _text(self._raw)
        if not computing and self._text != before_text:
            for path, _ in _changes(orjson.loads(before_text), orjson.loads(self._text)):
                if "managedFields" not in path:
                    raise _lost(function, "ctx.raw", path)


def _lost(function: object, what: str, path: Path) -> Slip:
    origin = within(function, rf"\b{re.escape(str(path[-1]))}\b\W*?(=[^=]|\.(append|extend|update|add|pop|remove))")
    return Slip(f"{what}.{'.'.join(map(str, path))} is changed, and that is only a copy. {ADVICE}", origin)


def _is_in_collection(value: Any, path: Path) -> bool:
    way = accumulate(path, lambda holder, name: getattr(holder, str(name), None), initial=value)
    return any(isinstance(each, dict | list | set) for each in way)


def _has(data: object, key: str, value: object) -> bool:
    if isinstance(data, dict):
        return (key in data and data[key] == value) or _has(list(data.values()), key, value)
    return isinstance(data, list) and (data == value or any(_has(each, key, value) for each in data))


def _changes(before: Any, after: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _changes(before.get(key), after.get(key), (*path, key))
    else:
        yield path, after


def _content(model: BaseModel) -> Json:
    return model.model_dump(round_trip=True, warnings=False)


def _text(raw: Json) -> bytes:
    return orjson.dumps(raw, default=repr)
