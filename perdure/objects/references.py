"""`Refers`: marks a field that names another object. This finds the marks in a model, and the names in an object."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, is_dataclass
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from typing_extensions import is_typeddict

from perdure.base.errors import UsageError
from perdure.objects.hints import alternatives, fields_of, is_model
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.resource import Resource, as_kind


@dataclass(frozen=True, eq=False)
class Refers:
    """In `Annotated`, says that a name, or each of a list, is that of an object of `kind` in the same namespace.

    No step runs until that object exists or, with `ready`, is ready. With `protect`, its deletion is held for as long
    as anything refers to it. For a class that is not defined yet, give `lambda: TheClass`.
    """

    kind: Kind | type[Resource] | Callable[[], type[Resource]]
    _: KW_ONLY
    ready: bool = False
    protect: bool = False

    @cached_property
    def target(self) -> Kind:
        named: Any = self.kind
        return as_kind(named() if callable(named) and not isinstance(named, type) else named)


class Reference(NamedTuple):
    refers: Refers
    field: str
    key: Key

    @property
    def place(self) -> tuple[Kind, Key]:
        return self.refers.target, self.key


def declared(model: type[Resource]) -> list[Refers]:
    """Every mark in a model. One that cannot work raises `UsageError`."""
    found = list(_marks(model, model.__name__, None, set()))
    for field, refers in found:
        if not isinstance(refers.target, Kind):
            raise UsageError(f"{field}: Refers takes a Kind or a Resource class, as in Refers(CONFIG_MAP)")
        if refers.target.namespaced and not model.KIND.namespaced:
            raise UsageError(f"{field}: a {model.KIND.name} has no namespace to look for a {refers.target.name} in")
    return [refers for _, refers in found]


def references(model: type[Resource], obj: Json) -> list[Reference]:
    """It reads plain data, so that an object which does not fit its model still protects what it names."""
    namespace = obj["metadata"].get("namespace", "")
    return [
        Reference(refers, field, Key(namespace if refers.target.namespaced else "", name))
        for refers, field, name in _named(model, obj, "", None)
    ]


def _named(hint: Any, value: Any, path: str, outer: Refers | None) -> Iterator[tuple[Refers, str, str]]:
    for choice, marks in alternatives(hint):
        refers = _mark(marks) or outer
        if is_model(choice):
            if isinstance(value, dict) and _fits(choice, value):
                for name, field, inner in _referring(choice):
                    given = value[name] if name in value else _default(field)
                    yield from _named(inner, given, f"{path}.{name}".lstrip("."), None)
        elif isinstance(value, str):
            if refers and value:
                yield refers, path, value
                return
        elif isinstance(value, dict | list) and (item := _item(choice)):
            for place, each in value.items() if isinstance(value, dict) else enumerate(value):
                yield from _named(item, each, f"{path}[{place}]", refers)


def _marks(hint: Any, path: str, outer: Refers | None, entered: set[type]) -> Iterator[tuple[str, Refers]]:
    for choice, marks in alternatives(hint):
        refers = _mark(marks) or outer
        if Refers in marks:
            raise UsageError(f"{path}: Refers needs the kind, as in Annotated[str, Refers(CONFIG_MAP)]")
        if item := _item(choice):
            yield from _marks(item, path, refers, entered)
        elif refers and choice is not type(None):
            if not (get_origin(choice) is Literal or (isinstance(choice, type) and issubclass(choice, str))):
                raise UsageError(f"{path}: Refers goes on a name or a list of names, so its type must be str")
            yield path, refers
        elif (is_typeddict(choice) or is_dataclass(choice)) and choice not in entered:
            entered.add(choice)
            for name, inner in _hints(choice).items():
                if any(_marks(inner, f"{path}.{name}", None, entered)):
                    raise UsageError(f"{path}.{name}: Refers works only in a Model, so make {choice.__name__} one")
        elif is_model(choice) and choice not in entered:
            entered.add(choice)
            for name, field, inner in _fields(choice):
                if isinstance(field.default, Refers):
                    raise UsageError(f"{path}.{name}: Refers is no default. Write Annotated[str, Refers(...)]")
                yield from _marks(inner, f"{path}.{name}", None, entered)


def _fields(model: type[BaseModel]) -> list[tuple[str, FieldInfo, Any]]:
    """What a controller has written into the status is no wish of the object's."""
    skipped = ("metadata", "status") if issubclass(model, Resource) else ()
    return [each for each in fields_of(model).values() if each[0] not in skipped]


@cache
def _referring(model: type[BaseModel]) -> list[tuple[str, FieldInfo, Any]]:
    return [each for each in _fields(model) if any(_marks(each[2], each[0], None, set()))]


def _fits(model: type[BaseModel], value: Json) -> bool:
    """Tells the members of a union apart by their tags."""
    tags = ((name, get_args(field.annotation)) for name, field, _ in fields_of(model).values() if _is_tag(field))
    return all(name not in value or value[name] in allowed for name, allowed in tags)


def _hints(holder: type) -> dict[str, Any]:
    try:
        return get_type_hints(holder, include_extras=True)
    except NameError:  # it names a class that only pydantic can find
        return {}


def _is_tag(field: FieldInfo) -> bool:
    return get_origin(field.annotation) is Literal


def _mark(marks: tuple[Any, ...]) -> Refers | None:
    return next((each for each in marks if isinstance(each, Refers)), None)


def _item(hint: Any) -> Any:
    """The type of a collection's values, if it is one."""
    inner = [each for each in get_args(hint) if each is not Ellipsis]
    return inner[-1] if inner and get_origin(hint) is not Literal else None


def _default(field: FieldInfo) -> Any:
    return None if field.is_required() else to_jsonable_python(field.get_default(call_default_factory=True))
