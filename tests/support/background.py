"""A server of the tests' own, in a thread."""

import asyncio
import threading


class InBackground:
    """It serves while its `with` block lasts. A subclass's `_serve` awaits `_listen()` once it accepts connections."""

    def __enter__(self):
        self._listening = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        self._thread.start()
        assert self._listening.wait(30)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join(30)

    async def _listen(self):
        """Returns when the block has ended."""
        self._loop, self._stopped = asyncio.get_running_loop(), asyncio.Event()
        self._listening.set()
        await self._stopped.wait()
