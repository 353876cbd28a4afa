"""YAML in the dialect that kubectl reads: no dates and no base 60, but `n` is false and `1e3` a number."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

_TAG = "tag:yaml.org,2002:"
_PLAIN = {
    "null": re.compile(r"~|null|Null|NULL|"),
    "bool": re.compile(r"[yYnN]|yes|Yes|YES|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF"),
    "int": re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|0|[1-9][0-9]{0,18})"),
    "float": re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"),
    "merge": re.compile(r"<<"),
}


def _tag_of(text: str) -> str:
    """What a scalar without quotes is."""
    # A number may hold underscores: anywhere or, if it begins with a dot, only between digits.
    if text.startswith("."):
        text = re.sub(r"(?<=\d)_(?=\d)", "", text)
    elif text and text[0] in "+-0123456789":
        text = text.replace("_", "")
    return _TAG + next((name for name, pattern in _PLAIN.items() if pattern.fullmatch(text)), "str")


class _Loader(yaml.CSafeLoader):
    def resolve(self, kind: type, value: str, implicit: tuple[bool, bool]) -> Any:
        if kind is yaml.ScalarNode and implicit[0]:
            return _tag_of(value)
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]


def _integer(_: _Loader, node: yaml.ScalarNode) -> int:
    text = node.value.replace("_", "")
    return int(text, 8 if re.fullmatch(r"[-+]?0\d+", text) else 0)


def _number(_: _Loader, node: yaml.ScalarNode) -> object:
    return number if math.isfinite(number := float(node.value.replace("_", ""))) else node.value


_Loader.add_constructor(_TAG + "bool", lambda _, node: node.value.lower() in ("y", "yes", "true", "on"))
_Loader.add_constructor(_TAG + "int", _integer)
_Loader.add_constructor(_TAG + "float", _number)
_Loader.add_constructor(_TAG + "timestamp", lambda _, node: node.value)


def load_all(text: str) -> list[Any]:
    return list(yaml.load_all(text, _Loader))


def events(text: str) -> Iterator[yaml.Event]:
    """The structure, without building anything of it."""
    found: Iterator[yaml.Event] = yaml.parse(text, _Loader)
    return found


class _Representer(yaml.representer.SafeRepresenter):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # What other dialects would misread, such as a date, PyYAML quotes by itself.
        misread = text and _tag_of(text) != _TAG + "str"
        style = "|" if "\n" in text else "'" if misread else None
        return self.represent_scalar(_TAG + "str", text, style)


_Representer.add_representer(str, _Representer.represent_text)


class _Quick(_Representer, yaml.CSafeDumper):
    pass


class _Legible(_Representer, yaml.SafeDumper):
    """The quick one would escape every emoji."""


def for_programs(data: object, **options: Any) -> str:
    """ASCII, which no terminal can take for a command, with the keys in their order."""
    return str(yaml.dump(data, Dumper=_Quick, sort_keys=False, width=120, **options))


def for_people(data: object) -> str:
    """With sorted keys and unfolded lines, so that two texts can be compared."""
    return str(yaml.dump(data, Dumper=_Legible, width=1000, allow_unicode=True))
