"""An author's values in a record: as JSON, and back as the type that the author has named."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import from_json, to_json

from perdure.base.origin import unwrapped
from perdure.base.recent import Recent

_returned: Recent[object, Any] = Recent(2000)


def dump(value: object, hint: Any) -> Any:
    """Raises `ValueError` unless it comes back the same. A tuple may come back as a list."""
    adapter = _adapter(hint)
    text = adapter.dump_json(value, by_alias=True, warnings="error")
    if not same(adapter.validate_json(text), value):
        raise ValueError("it does not come back the same")
    return from_json(text)


def fits(value: object, hint: Any) -> bool:
    try:
        dump(value, hint)
    except ValueError:
        return False
    return True


def load(data: Any, hint: Any) -> Any:
    """A copy of its own. Raises `ValueError` if it does not fit the type."""
    if data is None or (hint in (Any, type(data)) and not isinstance(data, list | dict)):
        return data
    return _adapter(hint).validate_json(to_json(data))


def same(one: object, other: object) -> bool:
    return one == other or _listed(one) == _listed(other)


def text(data: Any) -> str:
    return to_json(data).decode()


def size(data: Any) -> int:
    return len(to_json(data))


def returned_by(function: Any) -> Any:
    """The annotation of a function's result, or `Any`."""
    code = getattr(function := unwrapped(function), "__code__", None)  # an inner function is made anew for each call
    if code and code not in _returned:
        _returned[code] = hints_of(function).get("return", Any)
    return _returned.get(code, Any)


def hints_of(function: Any) -> dict[str, Any]:
    try:
        return get_type_hints(function)
    except (NameError, TypeError):
        return {}


@lru_cache(maxsize=500)
def _adapter(hint: Any) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(hint)
    except PydanticUserError:
        raise ValueError(f"{hint} has no form in JSON") from None


def _listed(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_listed(each) for each in value]
    return {key: _listed(each) for key, each in value.items()} if isinstance(value, dict) else value
