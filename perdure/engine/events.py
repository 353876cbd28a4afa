"""Builds and records Events: counts repeats, throttles them, and remembers which ones a step has raised."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Hashable, Mapping

from perdure.apis.builtin import EVENT
from perdure.base.recent import Buckets, Recent
from perdure.kube.client import Client
from perdure.objects.errors import ApiError, NotFound
from perdure.objects.fields import timestamp
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.sdk.access import Notice

log = logging.getLogger(__name__)

_BURST, _REFILL_SECONDS = 25, 300  # for each object and reason, as client-go allows
_PATIENCE = 3
_REMEMBERED = 20_000

Said = tuple[str, str]


class Recorder:
    def __init__(self, controller: str, clients: Mapping[str, Client]) -> None:
        self._controller, self._clients = controller, clients
        self._standing: Recent[Hashable, frozenset[Said]] = Recent(_REMEMBERED)
        self._stored: Recent[Hashable, tuple[Key, int]] = Recent(_REMEMBERED)
        self._throttle = Buckets(_BURST, 1 / _REFILL_SECONDS)
        self._sending: set[asyncio.Future[bool]] = set()

    def standing(self, subject: Json, step: str) -> frozenset[Said]:
        """What a step said the last time that it ran for this generation. Saying that again is not work."""
        return self._standing.get(slot_of(subject, step), frozenset())

    def stand(self, subject: Json, step: str, said: frozenset[Said]) -> None:
        if said:
            self._standing[slot_of(subject, step)] = said
        else:
            self._standing.pop(slot_of(subject, step), None)

    def build(self, kind: Kind, subject: Json, notice: Notice) -> Json | None:
        """None if the controller drops it."""
        meta, now = subject["metadata"], timestamp()
        about = {field: meta[field] for field in ("namespace", "name", "uid") if field in meta}
        event = {
            "metadata": {
                "name": f"{meta['name'][:236].rstrip('.-')}.{time.time_ns():x}",
                "namespace": meta.get("namespace", "default"),
            },
            "involvedObject": {"apiVersion": kind.api_version, "kind": kind.name, **about},
            "type": "Warning" if notice.warning else "Normal",
            "reason": notice.reason,
            "message": notice.message,
            "source": {"component": f"perdure-{self._controller}"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        return notice.reshape(event) if notice.reshape else event

    async def record(self, kind: Kind, subject: Json, notice: Notice) -> bool:
        """False if it should be tried again in a later pass."""
        uid, event = subject["metadata"]["uid"], self.build(kind, subject, notice)
        if event is None or self._throttle.take((uid, notice.reason)):
            return True
        # As in client-go, the message does not tell apart Events that name an action.
        series = uid, notice.reason, event.get("action") or notice.message
        # Behind a slow webhook it lands later, and the step need not wait for that.
        self._sending.add(sending := asyncio.ensure_future(self._send(kind.cluster, series, event)))
        sending.add_done_callback(self._sending.discard)
        return bool((await asyncio.wait([sending], timeout=_PATIENCE))[0]) and sending.result()

    async def _send(self, cluster: str, series: Hashable, event: Json) -> bool:
        try:
            await self._store(cluster, series, event)
        except ApiError as error:
            if not error.namespace_terminating:
                log.warning("the Event %s was not recorded: %s", event.get("reason"), error)
            return False
        return True

    async def _store(self, cluster: str, series: Hashable, event: Json) -> None:
        client, kind = self._clients[cluster], EVENT.on(cluster)
        # Another cluster commonly lets its guests create Events and no more.
        if cluster == LOCAL and series in self._stored:
            key, count = self._stored[series]
            try:
                latest = {field: event.get(field) for field in ("message", "lastTimestamp")}
                await client.patch(kind, key, {"count": count + 1, **latest})
                self._stored[series] = key, count + 1
                return
            except NotFound:
                pass  # it has expired
        await client.create(kind, {"apiVersion": kind.api_version, "kind": kind.name, **event})
        self._stored[series] = Key.of(event), 1


def slot_of(subject: Json, step: str) -> Hashable:
    return subject["metadata"].get("uid"), subject["metadata"].get("generation"), step
