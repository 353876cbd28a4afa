"""Makes a step's changes, each only while what it was decided on still holds."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any

from perdure.base.redaction import redact
from perdure.base.text import clip
from perdure.durable.messages import Task, Versions, newest
from perdure.engine.attempts import Attempt, Lapsed
from perdure.engine.binding import Binding, watch_name
from perdure.engine.reads import Reads
from perdure.engine.repeats import accusation
from perdure.engine.step import Overtaken
from perdure.kube.informer import Informer
from perdure.objects.errors import ApiError, NotFound
from perdure.objects.fields import held, version_of
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.patches import patched, plain
from perdure.objects.secrets import concealed
from perdure.sdk.access import Notice, Write
from perdure.sdk.conditions import report_conditions, report_progress
from perdure.sdk.context import Context
from perdure.telemetry import metrics, traces

log = logging.getLogger(__name__)

_CONFIRMED_SECONDS = 1
_SECOND_LOOK_SECONDS = 2
_DECISIVE = ("uid", "generation", "deletionTimestamp", "labels", "annotations", "finalizers")


class Action(Reads):
    def __init__(self, binding: Binding, task: Task, attempt: Attempt) -> None:
        super().__init__(binding, task.key, dict(task.versions))
        self.changes: list[str] = []
        self.written: Versions = {}
        self.progress = attempt.progress
        self._number, self._attempt = task.number, attempt
        self._deleted: list[tuple[Informer, Json]] = []
        self._announced = False

    def active(self) -> bool:
        return self._attempt.active()

    def heartbeat(self, progress: Any) -> None:
        self._attempt.heartbeat(progress)
        self.progress = self._attempt.progress  # a step that is overtaken starts again within its attempt
        if self._attempt.long and self._abandoned():
            raise Lapsed

    def warn(self, message: str) -> None:
        log.warning("%s", message)

    async def write(self, write: Write) -> Json:
        binding, subject = self.binding, self.subject
        if write.current and write in binding.futile:
            return write.current
        own = write.kind == self.kind and write.key[:2] == self.key[:2]
        if not own and self._attempt.doubtful():
            await self._confirm(required=write.kind.cluster == self.kind.cluster, afresh=True)
        if write.verb == "delete":
            if not own:
                await self._confirm()
            binding.fights.forget(subject, write)
            return await self._delete(write)
        binding.fights.check(subject, write)
        if write.verb == "create":
            await self._confirm(required=write.kind.cluster == self.kind.cluster)
        elif not own and "ownerReferences" in write.patch.get("metadata", {}):
            # `--cascade=orphan` takes the reference away, and the cache can show that before it shows the deletion.
            await self._confirm(afresh=True)
        heated = binding.fights.heated(subject, write)
        rivalry = accusation(write, await self._fetch(write.kind, write.key)) if heated else ""
        stored = await self._send(write)
        if write.verb == "create" and not self.active():
            await self._take_back(write.kind, stored)
        binding.fights.count(subject, write, rivalry)
        self._stored(write, stored)
        if own:
            self.subject = stored
            binding.confirmed[subject["metadata"]["uid"], self._number] = time.monotonic()
        if rivalry:
            log.warning("%s", rivalry)
            ctx: Context = Context(binding.controller, binding.settings, self.key, self.kind, self.subject, self)
            await ctx.event("Contested", rivalry, warning=True)
        return stored

    async def record(self, subject: Json, notice: Notice) -> None:
        recorder, said = self.binding.recorder, (notice.reason, notice.message)
        told = self.kind.cluster != LOCAL and said in recorder.standing(subject, self.step)
        if told or (self.active() and await recorder.record(self.kind, subject, notice)):
            self.said.add(said)

    async def act(self, call: Callable[[], Any | Awaitable[Any]], description: str) -> None:
        if self._attempt.long and not self._announced:
            await self._announce()
        # Outside systems have no preconditions, so an earlier confirmation is not good enough.
        await self._confirm(afresh=True)
        self._require_active()
        with traces.call(description):
            await self.binding.threads.run(call, outwait=True)
        self._changed(description, "act")

    async def settle(self) -> None:
        """Waits until the cache shows this step's deletions, whose replies carry no version to wait for later."""
        while self._deleted:
            informer, obj = self._deleted.pop()
            with contextlib.suppress(ApiError):
                await informer.see_gone(obj)
                self._mark(informer.selection.kind, informer.mark)

    async def _send(self, write: Write) -> Json:
        client = self.binding.clients[write.kind.cluster]
        concealed(write.kind, write.wanted)
        self._require_active()
        try:
            if write.current is None:
                return await client.create(write.kind, plain(write.wanted))
            patch, meta = write.patch, write.current["metadata"]
            pinned = {**patch.get("metadata", {}), "uid": meta["uid"], "resourceVersion": meta["resourceVersion"]}
            return await client.patch(write.kind, write.key, {**patch, "metadata": pinned}, write.subresource)
        except ApiError as error:
            await self._look_again(write, error)
            raise

    async def _delete(self, write: Write) -> Json:
        current = write.current or {}
        self._require_active()
        try:
            answer = await self.binding.clients[write.kind.cluster].delete(write.kind, current)
            self._changed(str(write), write.verb)
        except NotFound:
            answer = {}
        except ApiError as error:
            await self._look_again(write, error)
            raise
        self._gone(write.kind, current, answer if answer.get("kind") == write.kind.name and held(answer) else None)
        return current

    async def _look_again(self, write: Write, error: ApiError) -> None:
        """After a failed write, raises `Overtaken` if the object is not what the step took it for."""
        informer = self.binding.informers.get(write.kind)
        conflict = error.status == 409 or (write.current is not None and error.status in (404, 422))
        # A namesake that the selector hides can also show as a used port or quota.
        hidden = write.current is None and informer and informer.selection.labels and error.status in (403, 422)
        lost = error.unanswered and not error.throttled
        if not (conflict or hidden or lost):
            return
        try:
            live = await asyncio.wait_for(
                self.get_live(write.kind, write.key), None if conflict else _SECOND_LOOK_SECONDS
            )
        except (ApiError, TimeoutError):
            return
        if live and informer and informer.selection.holds(live):
            # Later passes must see it too: it may be this very write, with its reply lost.
            self._mark(write.kind, version_of(live))
        moved = (live and version_of(live)) != (write.current and version_of(write.current))
        if not lost and (moved or error.status == 409):
            raise Overtaken(str(error))

    async def _confirm(self, *, required: bool = True, afresh: bool = False) -> None:
        """Makes sure that the workflow's object is on the server as it is in the cache."""
        binding, slot = self.binding, (self.subject["metadata"]["uid"], self._number)
        if not afresh and time.monotonic() - binding.confirmed.get(slot, float("-inf")) < _CONFIRMED_SECONDS:
            return
        informer = binding.informers[self.kind]
        if not required and informer.error:
            return  # what is ours is still repaired while the cluster that asked for it is away
        before = self.subject
        try:
            live = await self.get_live(self.kind, Key(*self.key[:2]))
        except ApiError:
            if required:
                raise
            return  # the same, before its watch has noticed
        if live is None or _decisive(informer, live) != _decisive(informer, before):
            if live is None:
                self._deleted.append((informer, before))
            elif informer.selection.holds(live):
                self._mark(self.kind, version_of(live))
            raise Overtaken(f"{binding.title(self.key)} keeps changing")
        binding.confirmed[slot] = time.monotonic()

    async def _announce(self) -> None:
        """The status is written when a pass ends, which is too late to say that a long step is at work."""
        binding, before = self.binding, self.subject
        if binding.controller.status is report_conditions and not self.key.kind:
            await report_progress(
                Context(binding.controller, binding.settings, self.key, self.kind, before, self), self.step
            )
        self._announced = True
        if self.subject is not before:
            raise Overtaken("its status has changed")  # better now than at its first write, after the work

    def _abandoned(self) -> bool:
        """Whether a deletion has begun. Its wake cancels the step too, unless no replica was leading at the time."""
        cached = self.binding.get(self.kind, self.key.name, self.key.namespace)
        if cached is None or cached["metadata"]["uid"] != self.subject["metadata"]["uid"]:
            return True
        return self.binding.controller.deleting(cached) > self.binding.controller.deleting(self.subject)

    async def _take_back(self, kind: Kind, created: Json) -> None:
        """A creation can land long after it was decided, when the clean-up that should have covered it is over."""
        live = await self._fetch(self.kind, Key(*self.key[:2]))
        if (
            live is None
            or live["metadata"]["uid"] != self.subject["metadata"]["uid"]
            or self.binding.controller.deleting(live)
        ):
            await self.binding.clients[kind.cluster].delete(kind, created)
            raise Lapsed

    async def _fetch(self, kind: Kind, key: Key) -> Json | None:
        return await self.binding.clients[kind.cluster].get(kind, key)

    def _stored(self, write: Write, stored: Json) -> None:
        before = write.current
        if before and held(before) and not held(patched(before, write.patch)):
            self._changed(str(write), write.verb)
            return self._gone(write.kind, before, None)
        self.binding.futile.learn(write, stored)
        self.see(write.kind, write.key, stored)
        if before is None or version_of(stored) != version_of(before):
            self._changed(str(write), write.verb)
            informer = self.binding.informers.get(write.kind)
            if informer and any(obj and informer.selection.holds(obj) for obj in (before, stored)):
                self._mark(write.kind, version_of(stored))
        return None

    def _gone(self, kind: Kind, obj: Json, lingering: Json | None) -> None:
        self.see(kind, Key.of(obj), lingering, version_of(obj))
        if (informer := self.binding.informers.get(kind)) and informer.selection.holds(obj):
            self._deleted.append((informer, obj))

    def _mark(self, kind: Kind, version: int) -> None:
        self.written = newest(self.written, {watch_name(kind): version})

    def _changed(self, description: str, verb: str) -> None:
        # This cache may be ahead of the signal, and a replica that had only come that far would undo the change.
        ahead = {watch: mark for watch, mark in self.binding.marks().items() if mark > self.versions.get(watch, 0)}
        self.written = newest(self.written, ahead)
        self.changes.append(clip(redact(description), 300))
        metrics.WRITES.add(1, {"controller": self.binding.controller.name, "verb": verb})
        log.info("%s", description)

    def _require_active(self) -> None:
        if not self.active():
            raise Lapsed


def _decisive(informer: Informer, obj: Json) -> list[object]:
    meta = informer.selection.trimmed(obj)["metadata"]
    return [meta.get(name) or None for name in _DECISIVE]
