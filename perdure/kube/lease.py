"""Leader election on a Lease. It only saves work, so when in doubt a replica leads."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import socket
import time
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from perdure.apis.builtin import LEASE
from perdure.kube.client import Client
from perdure.objects.errors import ApiError
from perdure.objects.fields import dig, micro_timestamp
from perdure.objects.kind import Json, Key

log = logging.getLogger(__name__)

T = TypeVar("T")

_RELEASE_SECONDS = 4
_LEAST_PATIENCE = 3


class Election:
    """A replica that is not `able` to do a leader's work leaves the Lease to the others."""

    def __init__(
        self, client: Client, key: Key, seconds: float, lead: Callable[[bool], None], able: Callable[[], bool]
    ) -> None:
        self._client, self._key, self._seconds, self._lead, self._able = client, key, seconds, lead, able
        self._identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._leading = False
        self._held: Json | None = None
        self._claim: asyncio.Task[Json] | None = None
        self._seen: Json | None = None
        # Expiry is timed on this clock, from when the record last changed: other machines' clocks may be wrong.
        self._changed = time.monotonic()

    async def run(self) -> None:
        try:
            while True:
                try:
                    if not self._able():
                        await self._release()
                    self._decide(await self._contend())
                except ApiError as error:
                    self._held = None
                    if error.status != 409 and not self._leading and self._expired():
                        log.warning("%s; leading without the Lease", error)
                        self._decide(True)
                await asyncio.sleep(self._seconds / 7.5)
        finally:
            await self._release()

    async def _release(self) -> None:
        """A claim may have been written though its answer never came, so the Lease is read again."""
        if not self._claim:
            return
        self._held = None
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS):
                await asyncio.wait([self._claim], timeout=_RELEASE_SECONDS / 2)
                self._claim.cancel()
                lease = await self._client.get(LEASE, self._key)
                if dig(lease, "spec", "holderIdentity") == self._identity:
                    await self._write(lease, {"holderIdentity": ""})
                self._claim = None

    async def _contend(self) -> bool:
        lease = self._held or await self._in_time(partial(self._client.get, LEASE, self._key))
        spec = lease.get("spec", {}) if lease else {}
        if spec != self._seen:
            self._seen, self._changed = spec, time.monotonic()
        holder = spec.get("holderIdentity")
        if holder and holder != self._identity and not self._expired():
            return False
        if not self._able():
            return self._leading  # it goes on trying until another replica takes over
        now = micro_timestamp()
        claim: Json = {"holderIdentity": self._identity, "renewTime": now}
        if holder != self._identity:
            claim |= {
                "acquireTime": now,
                "leaseDurationSeconds": max(1, round(self._seconds)),
                "leaseTransitions": spec.get("leaseTransitions", -1) + 1,
            }
        # A stop lets it finish, or it could land after the release.
        self._claim = asyncio.create_task(self._in_time(partial(self._write, lease, claim)))
        self._held = await asyncio.shield(self._claim)
        return True

    async def _write(self, lease: Json | None, spec: Json) -> Json:
        if lease is None:
            meta = {"name": self._key.name, "namespace": self._key.namespace}
            return await self._client.create(LEASE, {"metadata": meta, "spec": spec})
        precondition = {"resourceVersion": lease["metadata"]["resourceVersion"]}
        return await self._client.patch(LEASE, self._key, {"metadata": precondition, "spec": spec})

    async def _in_time(self, request: Callable[[], Awaitable[T]]) -> T:
        """Other writes wait as long as the server may take. This one must leave time to try again."""
        try:
            async with asyncio.timeout(max(self._seconds / 3, _LEAST_PATIENCE)):
                return await request()
        except TimeoutError:
            raise ApiError(f"contend for Lease {self._key}", 0, "the server did not answer in time") from None

    def _expired(self) -> bool:
        return time.monotonic() - self._changed > self._seconds

    def _decide(self, leading: bool) -> None:
        if leading != self._leading:
            log.info("%s (Lease %s)", "leading" if leading else "another replica leads", self._key)
            self._leading = leading
            self._lead(leading)
