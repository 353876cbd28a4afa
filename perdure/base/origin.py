"""Finds the place in an author's code that a message should point to, as `package/file.py:12`."""

from __future__ import annotations

import inspect
import re
import sys
import traceback
from collections.abc import Iterable
from functools import partial
from itertools import takewhile
from pathlib import PurePath
from types import FrameType
from typing import Any

_NOT_AUTHORS = frozenset(("perdure", "pydantic", "temporalio", "aiohttp", *sys.stdlib_module_names))


def where(error: BaseException) -> str:
    """The author's line that has raised, or has called the library that did. Empty if there is none."""
    return _innermost(traceback.walk_tb(error.__traceback__))


def here() -> str:
    """The author's line that is running."""
    stack = traceback.walk_stack(sys._getframe())
    frames = takewhile(
        lambda each: package_of(each[0].f_globals) != "asyncio", stack
    )  # beyond is whoever runs the loop
    return next((place(frame.f_globals, line) for frame, line in frames if _package(frame)), "")


def within(function: Any, pattern: str = "") -> str:
    """The first line of a function that has `pattern`, or else its `def`. Empty if it is not an author's."""
    function = unwrapped(function)
    if not inspect.isfunction(function) or package_of(function.__globals__) in _NOT_AUTHORS:
        return ""
    try:
        lines, first = inspect.getsourcelines(function)
    except OSError:
        lines, first = [], function.__code__.co_firstlineno
    start = next((n for n, line in enumerate(lines) if re.match(r"\s*(async )?def ", line)), 0)
    found = (n for n, line in enumerate(lines) if n >= start and re.search(pattern, line))
    return place(function.__globals__, first + next(found, start))


def at(origin: str) -> str:
    """What a message ends with."""
    return f" (at {origin})" if origin else ""


def unwrapped(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return inspect.unwrap(getattr(function, "__func__", function))


def package_of(module: dict[str, Any]) -> str:
    return str(module.get("__name__", "")).partition(".")[0]


def place(module: dict[str, Any], line: int | None) -> str:
    """The path begins with the package, since the rest differs from one machine to the next."""
    name, path = str(module.get("__name__", "")), PurePath(str(module.get("__file__", "")))
    depth = name.count(".") + 1 + (path.stem == "__init__")
    return f"{'/'.join(path.parts[-depth:]) or name}:{line}"


def _innermost(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The first package that Perdure has called is the author's, wherever it is installed."""
    called = [(frame, line) for frame, line in frames if _package(frame)]
    own = [(frame, line) for frame, line in called if _package(frame) == _package(called[0][0])]
    return place(own[-1][0].f_globals, own[-1][1]) if own else ""


def _package(frame: FrameType) -> str:
    package = package_of(frame.f_globals)
    return "" if package in _NOT_AUTHORS else package
