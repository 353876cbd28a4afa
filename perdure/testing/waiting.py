"""Waiting for a condition, in place of sleeping."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_LONGEST_PAUSE = 0.2


def eventually(check: Callable[[], T | None], timeout: float = 30) -> T:
    """Calls `check` until it returns something true, and returns that.

    A false result or an `AssertionError` means "not yet", so a check made of assertions must end in `return True`.
    Any other exception ends the wait at once.
    """
    __tracebackhide__ = True
    deadline, pause = time.monotonic() + timeout, 0.01
    while True:
        cause = None
        try:
            if result := _call(check):
                return result
            last = f"it returned {result!r}"
        except AssertionError as error:
            cause, last = error, f"it failed: {error}"
        if time.monotonic() >= deadline:
            raise AssertionError(f"{_describe(check)} did not hold within {timeout:g} s; at last {last}") from cause
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE)


def consistently(check: Callable[[], T | None], seconds: float = 2) -> T:
    """Fails unless `check` returns something true now, throughout `seconds`, and at their end. Returns the last."""
    __tracebackhide__ = True
    began = time.monotonic()
    while True:
        elapsed = time.monotonic() - began
        result = _call(check)
        if not result:
            raise AssertionError(f"{_describe(check)} returned {result!r} after {elapsed:.1f} s of {seconds:g} s")
        if elapsed >= seconds:
            return result
        time.sleep(min(0.1, seconds - elapsed))


def _call(check: Callable[[], T]) -> T:
    __tracebackhide__ = True
    result = check()
    if inspect.iscoroutine(result):  # It would count as true without ever having run.
        result.close()
        raise TypeError(f"{_describe(check)} is asynchronous; a check must be a plain function")
    return result


def _describe(check: Callable[[], object]) -> str:
    name = getattr(check, "__name__", "<lambda>")
    return "the check" if name == "<lambda>" else f"{name}()"
