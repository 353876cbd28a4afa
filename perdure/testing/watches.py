"""How the proxy streams a watch's events, and holds or loses them when a rule says so."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

import aiohttp
from aiohttp import web

from perdure.kube.client import lines_of
from perdure.testing.calls import Call, HangUp, Rule

_EVENT_HEAD = 20  # enough of a line to tell its type


class OpenWatch:
    def __init__(self, call: Call, on_event: Callable[[Call, bytes], None]) -> None:
        self.call = call
        self.rules: list[Rule] = []
        self._on_event = on_event
        # The last entry is b"", or None if the server's stream broke.
        self._lines: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._interrupted: asyncio.Future[bytes | None] = asyncio.Future()

    def offer(self, rule: Rule) -> None:
        if rule.take(self.call):
            self.rules.append(rule)
            rule.hits.append(self.call)

    def interrupt(self, last_line: bytes | None) -> None:
        """Ends the watch with this line, or without one by hanging up."""
        if not self._interrupted.done():
            self._interrupted.set_result(last_line)

    async def relay(self, reply: aiohttp.ClientResponse, response: web.StreamResponse) -> None:
        """Passes events on until the server ends the watch or it is interrupted."""
        receiving, sending = asyncio.create_task(self._receive(reply)), asyncio.create_task(self._send(response))
        try:
            endings: list[asyncio.Future[Any]] = [sending, self._interrupted]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            if not self._interrupted.done():
                sending.result()
            elif last_line := self._interrupted.result():
                sending.cancel()
                await response.write(last_line)
            else:
                raise HangUp
        finally:
            receiving.cancel()
            sending.cancel()
            await asyncio.gather(receiving, sending, return_exceptions=True)

    async def _receive(self, reply: aiohttp.ClientResponse) -> None:
        end: bytes | None = None
        with contextlib.suppress(aiohttp.ClientError):
            async for line in lines_of(reply):
                self._on_event(self.call, line)
                self._take(line)
            end = b""
        self._lines.put_nowait(end)

    def _take(self, line: bytes) -> None:
        if b"BOOKMARK" not in line[:_EVENT_HEAD]:
            for rule in self.rules:
                if not rule.ended.is_set():
                    rule.events.append(line)
        # Nothing may follow a skipped event: the client would resume from beyond it.
        if not any(rule.action == "skip" for rule in self.rules):
            self._lines.put_nowait(line)

    async def _send(self, response: web.StreamResponse) -> None:
        while True:
            line = await self._lines.get()
            for rule in self.rules:
                if rule.action == "silence":
                    await rule.ended.wait()
                    if rule.dropped:
                        raise HangUp
            if line is None:
                raise HangUp
            if not line:
                return
            await response.write(line)
