"""Finds controllers by their entry points, or as `package.module:name`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType

from perdure.base import origin
from perdure.base.errors import UsageError
from perdure.sdk.controller import Controller

GROUP = "perdure.controllers"


def installed() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def usable() -> list[Controller]:
    """The installed controllers, without any that cannot be loaded."""
    return [each for each in _tried() if isinstance(each, Controller)]


def unusable() -> list[UsageError]:
    """Why the others cannot be loaded."""
    return [each for each in _tried() if isinstance(each, UsageError)]


@cache
def _tried() -> list[Controller | UsageError]:
    found: list[Controller | UsageError] = []
    for name in installed():
        try:
            found += load([name])
        except UsageError as error:
            found.append(error)
    return found


def load(names: Iterable[str]) -> list[Controller]:
    """Imports only those asked for."""
    points = {name: _entry_point(name) for name in names}
    # The working directory joins the path last, so that its modules cannot stand in for a bundled controller's.
    loaded = {name: _load(points[name]) for name in sorted(points, key=lambda name: ":" in name)}
    controllers: dict[str, Controller] = {}
    for name in points:
        if controllers.setdefault(loaded[name].name, loaded[name]) is not loaded[name]:
            raise UsageError(f"two controllers are named {loaded[name].name}")
    return list(controllers.values())


def _entry_point(name: str) -> EntryPoint:
    module, colon, attribute = name.partition(":")
    if colon and all(part.isidentifier() for part in (*module.split("."), attribute)):
        return EntryPoint(name, name, GROUP)
    if found := entry_points(group=GROUP, name=name):
        return next(iter(found))
    raise UsageError(f"there is no controller {name!r}: choose from {', '.join(installed())}, or write module:name")


def _load(point: EntryPoint) -> Controller:
    if ":" in point.name and os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        found = point.load()
        controller = found() if callable(found) and not isinstance(found, type) else found
        if isinstance(controller, Controller) and controller.model:
            controller.model.crd()  # some mistakes in a model show only here
    except (Exception, SystemExit) as error:
        raise UsageError(f"controller {point.name} cannot be loaded: {_cause(point, error)}") from error
    if not isinstance(controller, Controller):
        raise UsageError(f"{point.value} is neither a Controller nor a function that returns one")
    return controller


def _cause(point: EntryPoint, error: BaseException) -> str:
    place = origin.where(error)
    if isinstance(error, SyntaxError) and error.filename and os.path.isfile(error.filename):
        # The file never ran, so the traceback ends at its importer.
        path = error.filename.removeprefix(os.path.join(os.getcwd(), ""))
        return f"{type(error).__name__}: {error.msg}{origin.at(f'{path}:{error.lineno}')}"
    if not place and isinstance(error, ModuleNotFoundError) and f"{point.module}.".startswith(f"{error.name}."):
        return f"there is no module {error.name} in this folder, on PYTHONPATH or among the installed packages"
    if not place and isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
        others = [name for name, value in vars(error.obj).items() if isinstance(value, Controller)]
        return f"the module {point.module} has no {error.name}" + (f", but has {', '.join(others)}" if others else "")
    text = " ".join(str(error).split())
    text = text if isinstance(error, UsageError) else ": ".join(filter(None, (type(error).__name__, text)))
    return text if re.search(r"\.py:\d+", text) and isinstance(error, UsageError) else text + origin.at(place)
