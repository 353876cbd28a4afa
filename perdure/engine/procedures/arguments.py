"""Checks what an author has given to an action, before that begins."""

from __future__ import annotations

import math
import time

from pydantic_core import to_jsonable_python

from perdure.base.cron import BadSchedule, next_time
from perdure.base.errors import Slip
from perdure.base.text import printable
from perdure.sdk.run import Intent
from perdure.sdk.signatures import takes

LONGEST_NAME = 100


def require_sound(intent: Intent) -> None:
    name = intent.name
    if not (0 < len(name) <= LONGEST_NAME and printable(name).strip() == name):
        raise Slip(f"an action cannot be named {name!r:.120}: give one line of 1 to {LONGEST_NAME} characters")
    if problem := _mistake(intent):
        raise Slip(f"the action {name}: {problem}")


def _mistake(intent: Intent) -> str:
    for what, seconds in (("its time", intent.seconds), ("`timeout`", intent.timeout), ("`every`", intent.every)):
        if not (_is_number(seconds) or (seconds is None and what != "its time")):
            return f"{what} must be a number of seconds, and is {seconds!r:.50}"
    if intent.attempts is not None and (type(intent.attempts) is not int or intent.attempts < 1):
        return "`attempts` must be a whole number, at least 1"
    called = [("its function", intent.function)] * (intent.kind in ("do", "until"))
    for what, function in called + [("`undo`", intent.undo)] * (intent.undo is not None):
        if not (callable(function) and takes(function, 1 + len(intent.args))):
            return f"{what} must be a function, not yet called, of the context and {len(intent.args)} more arguments"
    if intent.kind == "window":
        return _window_mistake(intent)
    return _workflow_mistake(intent) if intent.kind == "workflow" else ""


def _window_mistake(intent: Intent) -> str:
    try:
        next_time(intent.text, intent.where, time.time())
    except BadSchedule as error:
        return str(error)
    return "" if intent.seconds > 0 else "a window must last for some seconds"


def _workflow_mistake(intent: Intent) -> str:
    if not all(isinstance(each, str) and 0 < len(each.encode()) <= 255 for each in (intent.text, intent.where)):
        return "the workflow's type and its `task_queue` must be names, as texts"
    try:
        to_jsonable_python(intent.args)
    except ValueError:
        return "the workflow's arguments must have a form in JSON"
    return ""


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
