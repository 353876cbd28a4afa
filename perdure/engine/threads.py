"""Calls to outside systems, which must never block the event loop."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


class Threads:
    """Not the loop's own executor: hung cloud calls would leave none for name look-ups."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(100, thread_name_prefix="step")

    def close(self) -> None:
        """A call that hangs is not waited for."""
        self._pool.shutdown(wait=False, cancel_futures=True)

    async def run(self, call: Callable[[], Any | Awaitable[Any]], *, outwait: bool = False) -> Any:
        """With `outwait`, a cancellation waits for the thread, so its change cannot land during the next pass."""
        if inspect.iscoroutinefunction(call):
            return await call()
        future = asyncio.get_running_loop().run_in_executor(self._pool, contextvars.copy_context().run, call)
        try:
            result = await (asyncio.shield(future) if outwait else future)
        except asyncio.CancelledError:
            with contextlib.suppress(BaseException):
                await future
            raise
        return await result if inspect.isawaitable(result) else result
