"""Calls to outside systems, which must never block the event loop, nor wait behind calls of another sort."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Literal, ParamSpec, TypeVar

from perdure.sdk.access import Call

T = TypeVar("T")
P = ParamSpec("P")

Lane = Literal["short", "deletion", "long"]

_AT_ONCE = 100

_turn: contextvars.ContextVar[Turn | None] = contextvars.ContextVar("turn", default=None)


class _Executor(ThreadPoolExecutor):
    """Gives each call a thread of its own, so that none waits behind those that hang."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future = Future[T]()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except StopIteration as error:  # asyncio cannot pass it on, and would wait for ever
                failure = RuntimeError("the function raised StopIteration, as next() does when it finds nothing")
                future.set_exception(failure.with_traceback(error.__traceback__))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, name="step_call", daemon=True).start()
        if turn := _turn.get():
            turn.threads.append(future)
        return future


EXECUTOR = _Executor()
"""It is the operator's default executor too, so that what an async call gives to `asyncio.to_thread` is counted."""


class Turn:
    """One call. A thread cannot be cancelled, so the call can outlast the step that made it."""

    def __init__(self, call: Call) -> None:
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.threads: list[Future[Any]] = []
        self.is_async = inspect.iscoroutinefunction(call)
        self._call = call
        self._task: asyncio.Future[Any] | None = None

    async def run(self, grace: float = 0) -> Any:
        """After a cancellation, an async call may run on for `grace` seconds."""
        if not (grace and self.is_async):
            return await self._run()

        async def guarded() -> tuple[Any, BaseException | None]:
            try:
                return await self._run(), None
            except BaseException as error:  # a task would let `SystemExit` end the loop
                return None, error

        self._task = task = asyncio.ensure_future(guarded())
        try:
            result, error = await asyncio.shield(task)
        except asyncio.CancelledError:
            task.get_loop().call_later(grace, task.cancel)
            raise
        if error:
            raise error
        return result

    async def _run(self) -> Any:
        token = _turn.set(self)
        try:
            call = partial(contextvars.copy_context().run, self._call)
            result = self._call() if self.is_async else await asyncio.wrap_future(EXECUTOR.submit(call))
            result = await result if inspect.isawaitable(result) else result
        finally:
            _turn.reset(token)
        self.threads.clear()  # what a call that succeeded has left running is meant to outlast it
        return result

    def end(self) -> None:
        if self._task and not self._task.done():
            self._task.add_done_callback(lambda _: self.end())
        elif thread := next((thread for thread in self.threads if not thread.done()), None):
            thread.add_done_callback(self._thread_ended)
        else:
            self.over.set_result(None)

    def _thread_ended(self, _: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self.over.get_loop().call_soon_threadsafe(self.end)


class Threads:
    """One controller's. Long calls are not limited, since one that had to wait might do so for hours."""

    def __init__(self) -> None:
        self._lanes = {lane: asyncio.Semaphore(_AT_ONCE) for lane in ("short", "deletion")}

    @contextlib.asynccontextmanager
    async def turn(self, call: Call, lane: Lane) -> AsyncIterator[Turn]:
        """Begins once the call may be run, which the block then does."""
        turn = Turn(call)
        if (room := self._lanes.get(lane)) and not turn.is_async:
            await room.acquire()
            turn.over.add_done_callback(lambda _: room.release())
        try:
            yield turn
        finally:
            turn.end()
