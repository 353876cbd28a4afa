"""Finds controllers by their entry points, or as `package.module:name`."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from perdure.base.errors import UsageError
from perdure.sdk.controller import Controller

GROUP = "perdure.controllers"


def installed() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


@cache
def usable() -> list[Controller]:
    """The installed controllers, without any that cannot be loaded: it says why when it is asked for by name."""
    found = []
    for name in installed():
        with contextlib.suppress(UsageError):
            found += load([name])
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
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"controller {point.name} cannot be loaded: {type(error).__name__}: {error}") from error
    if not isinstance(controller, Controller):
        raise UsageError(f"{point.value} is neither a Controller nor a function that returns one")
    return controller
