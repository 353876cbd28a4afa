"""The operator's connection to Temporal, which follows the files that hold its credentials."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from typing import Protocol

from temporalio.client import Client
from temporalio.envconfig import ClientConnectConfig
from temporalio.runtime import Runtime

from perdure.base.errors import UsageError
from perdure.runtime.temporal.client import configuration, connect
from perdure.runtime.temporal.failures import Away
from perdure.runtime.temporal.settings import TemporalSettings

log = logging.getLogger(__name__)

_LOOK_SECONDS = 2


class User(Protocol):
    client: Client


class Connection:
    client: Client
    """There once `open` has succeeded. To keep it for long, use `shared_with`."""

    def __init__(self, settings: TemporalSettings) -> None:
        self._settings, self._config = settings, configuration(settings)
        self.address = self._config["target_host"]
        self._users: list[User] = []

    async def open(self, runtime: Runtime | None) -> None:
        """Tries once. The files may have been renewed since the last try, or be half written just now."""
        with contextlib.suppress(UsageError):
            self._config = await self._read()
        self.client, self._runtime = await connect(self._config, runtime), runtime

    @contextlib.contextmanager
    def shared_with(self, user: User) -> Iterator[None]:
        """While the block lasts, `user` is given each new client."""
        self._users.append(user)
        try:
            yield
        finally:
            self._users.remove(user)

    async def renew(self) -> None:
        """Runs for ever. The old credentials stay in use until Temporal has accepted the new ones."""
        complaint = ""
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            try:
                if (config := await self._read()) != self._config:
                    self.client, self._config = await connect(config, self._runtime), config
                    for user in self._users:
                        with contextlib.suppress(AttributeError):  # from a worker in the last step of its shutdown
                            user.client = self.client
                    log.info("now using the renewed credentials for Temporal")
                complaint = ""
            except (Away, UsageError) as error:
                if complaint != str(error):
                    log.warning("the credentials for Temporal have changed, but the old ones stay in use: %s", error)
                complaint = str(error)

    async def _read(self) -> ClientConnectConfig:
        config = await asyncio.to_thread(configuration, self._settings)
        # An edit of a profile must not move a running operator away from its workflows.
        config["target_host"], config["namespace"] = self.address, self._config["namespace"]
        return config
