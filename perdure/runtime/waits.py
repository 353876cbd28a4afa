"""Waits at start for a server that is merely away, and gives up on one that says no."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from perdure.base.errors import UsageError
from perdure.kube.clusters import Clusters
from perdure.objects.errors import ApiError, Untrusted
from perdure.runtime.health import Health
from perdure.runtime.temporal.failures import Away, Denied

log = logging.getLogger(__name__)

_PAUSE = 0.5
# A server that has just started says no for a moment: its roles, or its namespace, are still being made.
_DOUBT, _DOUBT_AFTER_OUTAGE = 1, 15


class _Wait:
    def __init__(self, health: Health) -> None:
        self._health = health
        self._believe_at = time.monotonic() + _DOUBT

    async def away(self, error: Exception) -> None:
        if self._health.starting != str(error):
            log.warning("%s; waiting for it", error)
        self._health.starting = str(error)
        self._believe_at = time.monotonic() + _DOUBT_AFTER_OUTAGE
        await asyncio.sleep(_PAUSE)

    async def refused(self, error: UsageError) -> None:
        if time.monotonic() > self._believe_at:
            raise error from None
        await asyncio.sleep(_PAUSE)


async def for_cluster(clusters: Clusters, health: Health) -> str:
    """Returns the cluster's id."""
    wait = _Wait(health)
    while True:
        try:
            return await clusters.cluster_id()
        except Untrusted as error:
            raise UsageError(str(error)) from None
        except ApiError as error:
            if error.unanswered:
                await wait.away(error)
            else:
                remedy = "grant that, or give --cluster-id" if error.status == 403 else "check the kubeconfig"
                await wait.refused(UsageError(f"{error}; {remedy}"))
        except UsageError as error:
            await wait.refused(error)


async def for_temporal(connect: Callable[[], Awaitable[None]], health: Health) -> None:
    wait = _Wait(health)
    while True:
        try:
            return await connect()
        except Away as error:
            await wait.away(error)
        except Denied as error:
            await wait.refused(error)
