"""Finds the step that blocks the event loop. Its attempts would otherwise lapse and be repeated, in silence."""

from __future__ import annotations

import asyncio
import logging
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from perdure.base.errors import Waiting
from perdure.base.recent import Recent

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2
_LOOKS = 10  # counted, not timed: a process that was frozen stops this thread too
_REST_SECONDS = 300

_blame: WeakKeyDictionary[asyncio.Future[Any], Callable[[str], None]] = WeakKeyDictionary()


class Blockers:
    """The steps that have blocked the loop, and now rest, since each attempt holds up every other object."""

    def __init__(self) -> None:
        self._resting: Recent[Hashable, tuple[str, float]] = Recent(20_000)

    def require_rested(self, slot: Hashable) -> None:
        function, until = self._resting.get(slot, ("", 0))
        if (left := until - time.monotonic()) > 0:
            raise Waiting(_accusation(function), reason="BlocksEventLoop", after=left)

    def pardon(self, slot: Hashable) -> None:
        self._resting.pop(slot, None)

    @contextmanager
    def watching(self, slot: Hashable) -> Iterator[None]:
        task = asyncio.current_task()
        assert task
        outer, _blame[task] = _blame.get(task), partial(self._rest, slot)
        try:
            yield
        finally:
            if outer:
                _blame[task] = outer
            else:
                del _blame[task]

    def _rest(self, slot: Hashable, function: str) -> None:
        self._resting[slot] = function, time.monotonic() + _REST_SECONDS


@contextmanager
def watchdog(stalled: Callable[[], bool]) -> Iterator[None]:
    """Looks at the running loop from another thread. `stalled` says whether attempts lapse because of its delay."""
    loop, ended = asyncio.get_running_loop(), threading.Event()
    loop.set_task_factory(_inheriting)
    threading.Thread(
        target=_watch, args=(loop, threading.get_ident(), stalled, ended), name="step_watchdog", daemon=True
    ).start()
    try:
        yield
    finally:
        ended.set()
        loop.set_task_factory(None)


def _inheriting(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    """A step is blamed for the tasks that it starts too."""
    task = asyncio.Task(work, loop=loop, **options)
    if (parent := asyncio.current_task(loop)) and (blame := _blame.get(parent)):
        _blame[task] = blame
    return task


def _watch(loop: asyncio.AbstractEventLoop, thread: int, stalled: Callable[[], bool], ended: threading.Event) -> None:
    suspect, looks, told = None, 0, False
    while not ended.wait(_LOOK_SECONDS):
        task = asyncio.current_task(loop)
        blame = _blame.get(task) if task else None
        frame = _authors_frame(sys._current_frames().get(thread)) if blame else None
        suspect, looks, told = (frame, looks + 1, told) if frame is suspect else (frame, 1, False)
        if blame and frame and looks >= _LOOKS and not told and stalled():
            function, told = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}", True
            blame(function)
            log.warning("%s (at line %s)", _accusation(function), frame.f_lineno)


def _authors_frame(frame: FrameType | None) -> FrameType | None:
    """The function that the library, or a task, has called last."""
    found = None
    while frame and not frame.f_globals.get("__name__", "").startswith(("perdure.", "asyncio.")):
        found, frame = frame, frame.f_back
    return found


def _accusation(function: str) -> str:
    return f"{function} blocks the event loop, which stops every controller: move its slow call into a thread"
