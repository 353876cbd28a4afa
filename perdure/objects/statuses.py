"""Turns what an author gives as a status into the fields that the API server will keep."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from perdure.base.errors import Slip
from perdure.base.origin import within
from perdure.base.text import instead_of
from perdure.objects.hints import alternatives, fields_of, is_model
from perdure.objects.kind import Json
from perdure.objects.meta import Status
from perdure.objects.patches import like
from perdure.objects.resource import Resource


def status_fields(model: type[Resource] | None, given: object, stored: Json, returned_by: object = None) -> Json:
    """Python's names become Kubernetes' own. A field that the model lacks is a slip, since the server would drop it.

    `stored` is the object from which a given model may have been read.
    """
    status = given.status if isinstance(given, Resource) else given
    if isinstance(status, BaseModel):
        status = _chosen(status, stored)
    if not isinstance(status, Mapping):
        raise Slip(f"a status must be a mapping or the status model, and this is a {type(status).__name__}")
    found: Json = _spelt(fields_of(model)["status"][2] if model else Any, status, "status", returned_by)
    return found


def _chosen(status: BaseModel, stored: Json) -> Json:
    """A default must not undo what another step has set, nor conditions that were only read undo newer ones."""
    moved = (name for name, (_, field, _) in fields_of(type(status)).items() if _has_moved(status, name, field))
    names = status.model_fields_set | set(moved)
    with contextlib.suppress(ValidationError):
        read = Status.model_validate(stored.get("status") or {})
        names -= {name for name, value in read if isinstance(status, Status) and getattr(status, name) == value}
    return status.model_dump(mode="json", by_alias=True, include=names)


def _has_moved(status: BaseModel, name: str, field: FieldInfo) -> bool:
    """As a default list has when something was appended to it."""
    return bool(getattr(status, name) != field.get_default(call_default_factory=True))


def _spelt(hint: Any, value: Any, path: str, function: object) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True)
    if not isinstance(value, Mapping | list | tuple):
        return value if value is None or type(value) in (str, int, bool) else to_jsonable_python(value)
    choices = [choice for choice, _ in alternatives(hint) if choice is not type(None)]
    inner = [each for choice in choices for each in get_args(choice) if each is not Ellipsis]
    item = inner[-1] if inner and len(choices) == 1 else Any
    if not isinstance(value, Mapping):
        return like(value, [_spelt(item, each, path, function) for each in value])
    if not all(map(is_model, choices)):
        return like(value, {key: _spelt(item, each, f"{path}.{key}", function) for key, each in value.items()})
    known = {key: each for model in choices for name, each in fields_of(model).items() for key in (name, each[0])}
    spelt = {}
    for key, each in value.items():
        name, _, inside = known.get(key, (key, None, Any))
        if not (key in known or each is None or any(model.model_config.get("extra") == "allow" for model in choices)):
            advice = instead_of(key, {each[0] for each in known.values()}) or "Declare it there"
            origin = within(function, re.escape(str(key))) or None
            raise Slip(f"{path}.{key} is not a field of {choices[0].__name__}. {advice}", origin)
        spelt[name] = _spelt(inside, each, f"{path}.{name}", function)
    return like(value, spelt)
