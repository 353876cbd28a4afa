"""Inputs whose type nobody has named, as from a lambda. What is not plain JSON is stored with its class's name.

Today's value cannot tell the type of yesterday's: it may be None, or empty. A name is looked up only among the classes
that the object's model uses, since whoever may edit the object may edit its record.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, get_args, get_origin

from perdure.objects.hints import alternatives, fields_of, is_model
from perdure.sdk import stored

_CLASS, _VALUE = "$class", "value"
_SCALARS = (type(None), bool, int, float, str)
_COLLECTIONS = {each.__name__: each for each in (tuple, set, frozenset, dict)}


def dump(value: Any) -> Any:
    """Raises `ValueError` unless it comes back the same."""
    kind = type(value)
    if kind in _SCALARS:
        return stored.dump(value, Any)
    if kind is list:
        return [dump(each) for each in value]
    if kind is dict and _CLASS not in value and all(type(key) is str for key in value):
        return {key: dump(each) for key, each in value.items()}
    if kind in _COLLECTIONS.values():
        items = dump([list(pair) for pair in value.items()] if kind is dict else list(value))
        return {_CLASS: kind.__name__, _VALUE: items if kind is tuple else sorted(items, key=stored.text)}
    return {_CLASS: kind.__name__, _VALUE: stored.dump(value, kind)}


def load(data: Any, classes: Mapping[str, type], like: object = None) -> Any:
    """Raises `ValueError` if it does not fit. A class that has been renamed is taken for that of `like`."""
    if isinstance(data, list):
        return [load(each, classes) for each in data]
    if not isinstance(data, dict):
        return data
    if (name := data.get(_CLASS)) is None:
        return {key: load(each, classes) for key, each in data.items()}
    if name in _COLLECTIONS:
        return _COLLECTIONS[name](load(data[_VALUE], classes))
    return stored.load(data[_VALUE], classes.get(name) or (Any if like is None else type(like)))


def untagged(data: Any) -> Any:
    """As a person is shown it, and as it is read once its type is named."""
    if isinstance(data, list):
        return [untagged(each) for each in data]
    if not isinstance(data, dict):
        return data
    if _CLASS not in data:
        return {key: untagged(each) for key, each in data.items()}
    value = untagged(data.get(_VALUE))
    return {str(key): each for key, each in value} if data[_CLASS] == "dict" else value


def is_tagged(data: Any) -> bool:
    return bool(untagged(data) != data)


def classes_in(value: Any) -> Iterator[type]:
    yield type(value)
    if type(value) in (list, *_COLLECTIONS.values()):
        for each in value.items() if isinstance(value, dict) else value:
            yield from classes_in(each)


@cache
def classes_of(model: type) -> dict[str, type]:
    found: dict[type, None] = {}

    def visit(hint: Any) -> None:
        for each, _ in alternatives(hint):
            for inner in get_args(each):
                visit(inner)
            if isinstance(each, type) and get_origin(each) is None and each not in found:
                found[each] = None
                for _, field, _ in fields_of(each).values() if is_model(each) else ():
                    visit(field.annotation)

    visit(model)
    return {each.__name__: each for each in found}
