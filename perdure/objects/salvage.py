"""Reads all that can be read of an object that does not fit its model."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any, NoReturn, TypeVar, Union, cast, get_args, get_origin

from pydantic import BaseModel, ValidationError, ValidationInfo, field_validator, model_validator

M = TypeVar("M", bound=BaseModel)

_UNREADABLE = object()
_ERROR = "_perdure_error"


def salvage(model: type[M], data: object, error: Exception) -> M:
    """An instance of which each field that does not fit raises `error` when it is read, and so does a dump.

    The other fields have been through their validators. Rules that span several fields are not enforced.
    """
    try:
        found = _lenient(model).model_validate(data)
    except Exception:
        raise error from None
    _seal(found, error)
    return cast(M, found)


class _Salvaged:
    def __init_subclass__(cls, **_: object) -> None:
        """It stands in for its model, and declares no resource of its own."""

    def __getattr__(self, name: str) -> Any:
        if name in cast(BaseModel, type(self)).model_fields:
            if _ERROR not in vars(self):
                raise ValueError(f"{name} cannot be read")
            self._refuse()
        return super().__getattr__(name)  # type: ignore[misc]

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise vars(self)[_ERROR]

    model_dump = model_dump_json = __iter__ = _refuse


@cache
def _lenient(model: type[BaseModel]) -> type[BaseModel]:
    model.model_rebuild()

    def field(value: object, validate: Callable[[object], object], info: ValidationInfo) -> object:
        if value is _UNREADABLE:
            return value
        try:
            return validate(value)
        except Exception:
            inner = _model_in(model.model_fields[str(info.field_name)].annotation)
            try:
                return _lenient(inner).model_validate(value) if inner else _UNREADABLE
            except Exception:
                return _UNREADABLE

    def complete(data: Any, validate: Any) -> Any:
        try:
            return validate(data)
        except ValidationError as error:
            missing = {each["loc"][0]: _UNREADABLE for each in error.errors() if each["type"] == "missing"}
            return validate({**data, **missing})

    def forgiving(rule: Callable[..., object]) -> Callable[[BaseModel], BaseModel]:
        def apply(self: BaseModel) -> BaseModel:
            """A rule may also fill in a field, so it is run if it can be."""
            _seal(self, None)
            try:
                return cast(BaseModel, rule(self))
            except Exception:
                return self

        return apply

    rules = model.__pydantic_decorators__.model_validators
    members: dict[str, object] = {
        **{
            name: model_validator(mode="after")(forgiving(rule.func))
            for name, rule in rules.items()
            if rule.info.mode == "after"
        },
        "_perdure_field": field_validator("*", mode="wrap")(field),
        "_perdure_complete": model_validator(mode="wrap")(cast(Any, complete)),
        "__module__": model.__module__,
    }
    return cast(type[BaseModel], type(model.__name__, (_Salvaged, model), members))


def _model_in(annotation: object) -> type[BaseModel] | None:
    choices = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    models = [each for each in choices if isinstance(each, type) and issubclass(each, BaseModel)]
    return models[0] if len(models) == 1 else None


def _seal(found: BaseModel, error: Exception | None) -> None:
    fields = vars(found)
    for name, value in list(fields.items()):
        if value is _UNREADABLE:
            del fields[name]
        elif isinstance(value, _Salvaged):
            _seal(cast(BaseModel, value), error)
    if error:
        fields[_ERROR] = error
