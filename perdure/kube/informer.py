"""One list-and-watch, which keeps a store current and tells its listeners what changed."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable
from itertools import filterfalse
from typing import Protocol

from perdure.apis.builtin import JOB
from perdure.base.backoff import Backoff
from perdure.base.recent import Recent
from perdure.kube.client import Client
from perdure.kube.packing import Packed
from perdure.kube.selection import Selection
from perdure.kube.store import Store
from perdure.objects.errors import ApiError, KindMissing
from perdure.objects.fields import conditions_of, dig, revision_of, terminating, version_of
from perdure.objects.kind import Json, Key, Kind

log = logging.getLogger(__name__)

_PATIENCE = 1.0  # how long a watch may say nothing while a reader knows that it is behind
_LONGEST_WAIT = 10.0  # a busy watch never reaches a version from before a restore either
_RETRIES = Backoff(0.2, 3)


class Listener(Protocol):
    def changed(self, kind: Kind, old: Json | None, new: Json | None) -> None: ...

    def listed(self, kind: Kind) -> None: ...


class Informer:
    """Its selection has one namespace at most. It may share its store with the informers of others."""

    def __init__(self, client: Client, selection: Selection, watch_seconds: float) -> None:
        self.selection = selection
        self.namespace = "".join(selection.namespaces)
        self.store = Store()
        self.departed: Recent[Key, Json] = Recent(2000)  # how the Jobs stood that the watch has seen go
        self.listeners: list[Listener] = []
        self.synced = False  # a list has succeeded, at some time
        self.blank = True  # a list found it empty, and that is not what the watch had shown
        self.error: ApiError | None = None  # why the store is not being kept current
        self.version = 0  # the store holds every change up to here
        self.mark = 0  # the newest change in the store: a version that other replicas' watches reach too
        self.restarts = 0
        self.tried = asyncio.Event()  # the first list has ended, well or badly
        self._client = client
        self._watch_seconds = watch_seconds
        self._advanced: asyncio.Future[None] | None = None
        self._list_wanted = asyncio.Event()
        self._list_waiters: list[asyncio.Future[None]] = []

    @property
    def missing(self) -> bool:
        return isinstance(self.error, KindMissing)

    def size(self) -> int:
        """Any thread may ask."""
        objects = self.store.objects
        return sum(key.namespace == self.namespace for key in list(objects)) if self.namespace else len(objects)

    def has(self, version: int) -> bool:
        return self.synced and self.version >= version

    def hurry(self) -> None:
        """Has it list again. A watch that has no news says only now and then how far it has come."""
        self._list_wanted.set()

    async def reach(self, version: int) -> None:
        """Returns once the store is at least as new as `version`, or as new as the server."""
        await self._until(lambda: self.has(version))

    async def see_gone(self, obj: Json) -> None:
        """Returns once the store shows that this object has gone, is going, or has left the selection."""
        key, uid = Key.of(obj), obj["metadata"]["uid"]

        def gone() -> bool:
            cached = self.store.objects.get(key)
            moved_on = cached is None or cached["metadata"]["uid"] != uid or terminating(cached) > terminating(obj)
            return moved_on and self.has(version_of(obj))

        await self._until(gone)

    async def _until(self, reached: Callable[[], bool]) -> None:
        give_up = time.monotonic() + _LONGEST_WAIT
        while not reached():
            if self.error is None and self.synced and time.monotonic() < give_up:
                self._advanced = self._advanced or asyncio.get_running_loop().create_future()
                if (await asyncio.wait([self._advanced], timeout=_PATIENCE))[0]:
                    continue
            # The watch is broken or silent. One list serves every reader, and mends the watch as well.
            self._list_waiters.append(waiter := asyncio.get_running_loop().create_future())
            self._list_wanted.set()
            await waiter
            return

    async def run(self) -> None:
        failures, must_list = 0, True
        while True:
            began = asyncio.get_running_loop().time()
            try:
                if must_list or self._list_wanted.is_set():
                    must_list = True
                    await self.list()
                    must_list = False
                await self._watch_until_list_wanted()
            except ApiError as error:
                self.restarts += 1
                # A server may come back restored or rebuilt, and a watch from a version it has not reached is silent.
                must_list = must_list or not error.throttled
                if error.status != 410:
                    self._fail(error)
            if asyncio.get_running_loop().time() - began > _RETRIES.longest:
                failures = 0
            elif self.error or not self._list_wanted.is_set():
                await asyncio.sleep(_RETRIES.first)
                rest = _RETRIES.delay(failures, random.random()) - _RETRIES.first  # a reader can cut this part short
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._list_wanted.wait(), rest)
                failures += 1

    async def list(self) -> None:
        """Replaces the store's content with the server's, and reports the differences as changes."""
        self._list_wanted.clear()
        waiters, self._list_waiters = self._list_waiters, []
        try:
            await self._list()
        except ApiError as error:
            if error.status == 410:  # the list expired half way, and is about to be made again
                self._list_waiters += waiters
                raise
            self._fail(error)
            self.tried.set()
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_exception(error)
            raise
        self.tried.set()
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def _list(self) -> None:
        selection, cached = self.selection, self.store.objects
        listed, changed = set[Key](), Packed()
        version = newest = 0
        async for page in self._client.pages(selection.kind, self.namespace, selection.query):
            version = version_of(page)
            for item in filterfalse(selection.sifts_out, page["items"]):
                listed.add(key := Key.of(item))
                newest, old = max(newest, version_of(item)), cached.get(key)
                if old is None or revision_of(old) != revision_of(item):
                    changed[key] = selection.trimmed(item)
        gone, changes = set(filter(selection.reaches, cached.keys() - listed)), []
        for key in (*gone, *changed):
            new = changed.pop(key, None)
            old = self.store.put(key, new)
            if self.synced:  # the first list reports nothing
                changes.append((old, new))
        self.blank = not listed and (self.blank or bool(gone))
        self.synced, self.mark = True, version if gone else newest
        self._recover()
        self._advance(version)
        for old, new in changes:
            self._announce(old, new)
        for listener in self.listeners:
            listener.listed(selection.kind)

    async def _watch_until_list_wanted(self) -> None:
        tasks = [asyncio.create_task(self._watch()), asyncio.create_task(self._list_wanted.wait())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _watch(self) -> None:
        selection = self.selection
        query = {**selection.query, "resourceVersion": str(self.version)}
        seconds = max(1, round(self._watch_seconds * random.uniform(0.8, 1)))
        async for event in self._client.watch(selection.kind, self.namespace, query, seconds):
            if event is None:
                self._recover()
                continue
            obj = event["object"]
            self._advance(version_of(obj))
            if event["type"] != "BOOKMARK":
                self._take(obj, deleted=event["type"] == "DELETED")

    def _take(self, obj: Json, *, deleted: bool) -> None:
        if (unwanted := self.selection.sifts_out(obj)) and Key.of(obj) not in self.store.objects:
            return
        self.mark, self.blank = self.version, False
        new = None if deleted or unwanted else self.selection.trimmed(obj)
        if deleted and self.selection.kind.resource == JOB.resource:
            self.departed[Key.of(obj)] = _ending(obj)
        self._announce(self.store.put(Key.of(obj), new), new)

    def _announce(self, old: Json | None, new: Json | None) -> None:
        if old and new and old == {**new, "metadata": {**new["metadata"], "resourceVersion": str(version_of(old))}}:
            return  # only what was trimmed away has changed
        for listener in self.listeners:
            listener.changed(self.selection.kind, old, new)

    def _advance(self, version: int) -> None:
        self.version = version
        if self._advanced:
            self._advanced.set_result(None)
            self._advanced = None

    def _fail(self, error: ApiError) -> None:
        if self.error is None or self.error.status != error.status:
            log.log(logging.INFO if isinstance(error, KindMissing) else logging.WARNING, "%s; trying again", error)
        self.error = error

    def _recover(self) -> None:
        if self.error:
            log.info("watching %s again", self.selection.kind.resource)
        self.error = None


def _ending(job: Json) -> Json:
    return {
        "metadata": {name: job["metadata"].get(name) for name in ("uid", "creationTimestamp")},
        "spec": {"ttlSecondsAfterFinished": dig(job, "spec", "ttlSecondsAfterFinished")},
        "status": {"conditions": conditions_of(job)},
    }
