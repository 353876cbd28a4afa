"""Temporal's single-binary server, as a child that is private to this operator and cannot outlive it."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Self

from perdure.base.errors import UsageError
from perdure.engine.threads import EXECUTOR
from perdure.programs import bundles, temporal
from perdure.programs.network import HOST, Ports, answers, is_free
from perdure.programs.reaper import Reaper

log = logging.getLogger(__name__)

_PORT, _UI_PORT = 7233, 8233  # where the commands, and Temporal's own tools, look by default
_TRIES = 3
_SILENT_SECONDS = 60
_LOOK_SECONDS = 10
_LONGEST_LOG = 1_000_000
_FLAGS = (
    "--log-level=error",
    "--disable-config-file",
    "--disable-config-env",
    # By default it would remember 128,000 runs for an hour, also those that have ended.
    "--dynamic-config-value=history.hostLevelCacheMaxSize=1000",
    # It deletes a run only after a checkpoint that is later than its end, and a deletion that waits holds back the next
    # checkpoint. At the default of 30 s, deletions fall ever further behind steady edits.
    '--dynamic-config-value=history.transferProcessorUpdateAckInterval="2s"',
)


class EmbeddedServer:
    """It runs for the length of an `async with` block. Without a `folder`, its data goes with it."""

    def __init__(self, folder: Path | None) -> None:
        if os.environ.get("TEMPORAL_ADDRESS"):
            raise UsageError("give --embedded-temporal or the variable TEMPORAL_ADDRESS, not both")
        self._folder = folder and folder.expanduser().absolute()
        self._stack, self._ports = contextlib.ExitStack(), Ports()
        self._child: subprocess.Popen[bytes] | None = None
        self._port = self._ui_port = self._http_port = 0

    @property
    def address(self) -> str:
        return f"{HOST}:{self._port}"

    async def __aenter__(self) -> Self:
        self._binary = await asyncio.to_thread(bundles.temporal)
        try:
            self._prepare()
            await self._start()
        except BaseException:
            self._stack.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stack.close()

    async def run(self) -> None:
        """Starts it again whenever it has ended, or has fallen silent."""
        heard = time.monotonic()
        while True:
            if self._child and not (await asyncio.wait([self._ended], timeout=_LOOK_SECONDS))[0]:
                if await asyncio.to_thread(answers, self._http_port, temporal.READY):
                    heard = time.monotonic()
                if self._log.stat().st_size > _LONGEST_LOG:
                    os.truncate(self._log, 0)
                if time.monotonic() < heard + _SILENT_SECONDS:
                    continue
            log.warning("the embedded Temporal server is started again: %s", self._last_words())
            await self._start()
            heard = time.monotonic()

    def _prepare(self) -> None:
        import fcntl

        try:
            self._scratch = Path(tempfile.mkdtemp(prefix="perdure-temporal-"))
            self._reaper, self._log = Reaper(self._scratch), self._scratch / "server.log"
            for cleanup in (self._reaper.close, self._ports.close):
                self._stack.callback(cleanup)
            self._data = self._folder or self._scratch
            self._data.mkdir(mode=0o700, parents=True, exist_ok=True)
            fcntl.flock(self._stack.enter_context((self._data / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"--embedded-temporal-dir: another operator is using {self._folder}") from None
        except OSError as error:
            raise UsageError(f"the embedded Temporal server has no place for its data: {error}") from None
        self._stack.callback(self._kill)

    async def _start(self) -> None:
        """Another program can take a port at the last moment. The server then ends, and gets other ports."""
        for _ in range(_TRIES):
            self._kill()
            self._choose_ports()
            flags = temporal.arguments(self._port, self._http_port, self._ui_port, self._data / "temporal.db")
            # It is given none of the operator's credentials.
            env = {"HOME": str(self._scratch), "PATH": os.environ.get("PATH", os.defpath)}
            self._log.write_bytes(b"")
            self._child = self._reaper.launch([str(self._binary), *flags, *_FLAGS], env, self._scratch, self._log)
            self._ended = asyncio.wrap_future(EXECUTOR.submit(self._child.wait))
            deadline = time.monotonic() + _SILENT_SECONDS
            while not self._ended.done() and time.monotonic() < deadline:
                # Nobody else knows its HTTP port, and it serves that only once it has the others.
                if await asyncio.to_thread(answers, self._http_port, temporal.READY):
                    return log.info(
                        "embedded Temporal at %s, with its UI at http://%s:%d", self.address, HOST, self._ui_port
                    )
                await asyncio.sleep(0.05)
        way_out = f". If its data is damaged, empty {self._folder}: only histories are lost" if self._folder else ""
        raise UsageError(f"{self._binary} does not start as Temporal's server: {self._last_words()}{way_out}")

    def _choose_ports(self) -> None:
        if not (self._port and all(map(is_free, (self._port, self._ui_port, self._http_port)))):
            self._ports.close()
            self._port, self._ui_port = self._ports.prefer(_PORT), self._ports.prefer(_UI_PORT)
            self._http_port = self._ports.reserve()

    def _kill(self) -> None:
        """SQLite needs no orderly end."""
        if child := self._child:
            self._child = None
            self._reaper.release(child.pid)
            child.wait()

    def _last_words(self) -> str:
        code = self._child and self._child.returncode
        said = self._log.read_text("utf-8", "replace").strip().rpartition("\n")[2][:500]
        return "; ".join(filter(None, ("it does not answer" if code is None else f"it ended with code {code}", said)))
