"""Makes a step's changes in Kubernetes, each only while what it was decided on still holds."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from dataclasses import replace

from perdure.base.redaction import redact
from perdure.base.text import clip
from perdure.durable.messages import Task, Versions, newest
from perdure.engine import records
from perdure.engine.attempts import Attempt, Lapsed
from perdure.engine.binding import Binding
from perdure.engine.calls import claims_alone_differ, steady
from perdure.engine.lookups import Lookups
from perdure.engine.repeats import accusation
from perdure.engine.step import Overtaken
from perdure.objects.errors import ApiError, NotFound
from perdure.objects.fields import change_of, held, version_of
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.patches import overwritten, patched, pinned, plain
from perdure.sdk.access import Notice, Write
from perdure.telemetry import metrics

log = logging.getLogger(__name__)

_CONFIRMED_SECONDS = 1
_SECOND_LOOK_SECONDS = 2
_DECISIVE = ("uid", "generation", "deletionTimestamp", "labels", "finalizers")


class Writes(Lookups):
    def __init__(self, binding: Binding, task: Task, attempt: Attempt) -> None:
        super().__init__(binding, task.key, dict(task.versions))
        self.changes: list[str] = []
        self.written: Versions = {}
        self._number, self._attempt = task.number, attempt
        self._deleted: list[tuple[str, Json]] = []
        self.records = task.records
        self._acted = False
        """The step has made a call."""
        self._sending = 0

    def warn(self, message: str) -> None:
        log.warning("%s", message)

    async def write(self, write: Write) -> Json:
        binding, subject = self.binding, self.subject
        if write.current and write in binding.futile:
            return write.current
        own = self._is_own(write)
        if not own and self._attempt.doubtful():
            await self._confirm(required=write.kind.cluster == self.kind.cluster, afresh=True)
        if write.verb == "delete":
            if not own:
                await self._confirm()
            binding.fights.forget(subject, write)
            return await self._delete(write)
        if contestable := self._is_contestable():
            binding.fights.check(subject, write)
        if write.verb == "create":
            await self._confirm(required=write.kind.cluster == self.kind.cluster)
        elif not own and "ownerReferences" in write.patch.get("metadata", {}):
            # `--cascade=orphan` takes the reference away, and the cache can show that before it shows the deletion.
            await self._confirm(afresh=True)
        heated = contestable and binding.fights.heated(subject, write)
        rivalry = accusation(write, await self.fetch(write.kind, write.key)) if heated else ""
        self._sending += own
        try:
            stored = await self._send(write, own)
        finally:
            self._sending -= own
        if write.verb == "create" and not self.active():
            await self._take_back(write.kind, stored)
        if contestable:
            binding.fights.count(subject, write, rivalry)
        self._stored(write, stored)
        if own:
            self.subject = stored
            if not self.key.kind:
                self.records = records.true_records(binding.controller, stored, self.records)
            binding.confirmed[subject["metadata"]["uid"], self._number] = time.monotonic()
        if rivalry:
            log.warning("%s", rivalry)
            await self.context().event("Contested", rivalry, warning=True)
        return stored

    async def record(self, subject: Json, notice: Notice) -> None:
        recorder, said = self.binding.recorder, (notice.reason, notice.message)
        told = self.kind.cluster != LOCAL and said in recorder.standing(subject, self.step)
        if told or (self.active() and await recorder.record(self.kind, subject, notice)):
            self.said.add(said)

    async def settle(self) -> None:
        """Waits until the cache shows this step's deletions, whose replies carry no version to wait for later."""
        while self._deleted:
            name, obj = self._deleted.pop()
            with contextlib.suppress(ApiError):
                await (informer := self.binding.watches[name]).see_gone(obj)
                self.written = newest(self.written, {name: informer.mark})

    async def _send(self, write: Write, own: bool) -> Json:
        client = self.binding.clients[write.kind.cluster]
        strict = self.binding.controller.strict and not write.subresource  # a status is checked against its model
        self.concealed(write.kind, write.wanted)
        if not (own and self._acted):  # what a call has done is noted even late, or it would be done again
            self._require_active()
        try:
            if write.current is None:
                stored = await client.create(write.kind, plain(write.wanted), strict=strict)
            else:
                patch = write.patch
                if own and not self.key.kind:
                    patch = records.stamped(self.binding.controller, write.current, self.records, patch)
                patch = pinned(patch, write.current)
                stored = await client.patch(write.kind, write.key, patch, write.subresource, strict=strict)
        except ApiError as error:
            return await self._send(await self._repetition(write, error), own)
        if self._needs_no_echo():
            self.binding.wrote[self.key, change_of(write.current, stored)] = None
        return stored

    async def _repetition(self, write: Write, error: ApiError) -> Write:
        """The same write for the object as it now is, if it still holds. Otherwise it raises."""
        try:
            await self._look_again(write, error)
        except Overtaken:
            live = self.seen[write.kind][write.key].obj
            if live and write.current and self._still_holds(write, write.current, live):
                return replace(write, current=live)
            raise
        raise error

    def _still_holds(self, write: Write, before: Json, live: Json) -> bool:
        """Whether a write can be sent again: one to the step's own object, after a conflict with Perdure's notes."""
        if write.verb == "delete" or not self._is_own(write):
            return False
        untouched = overwritten(live, write.patch) == overwritten(before, write.patch)
        return claims_alone_differ(live, before) or (untouched and claims_alone_differ(live, before, steady))

    def _is_contestable(self) -> bool:
        return True

    def _needs_no_echo(self) -> bool:
        """A pass has not reckoned with a write that lands late, or with a procedure's, whose task has no number."""
        ours = self.binding.controller.workflow.one_go and self._number > 0
        return ours and self.active() and not self._attempt.doubtful()

    def _is_own(self, write: Write) -> bool:
        return write.kind == self.kind and write.key[:2] == self.key[:2]

    def _decisive(self, obj: Json, calling: bool) -> list[object]:
        """What must not have changed when a step creates something, or calls an outside system."""
        meta = self.binding.informers[self.kind].selection.trimmed(obj)["metadata"]
        return [steady({"metadata": meta}), *(meta.get(name) or None for name in _DECISIVE)]

    async def _delete(self, write: Write) -> Json:
        current = write.current or {}
        self._require_active()
        try:
            answer = await self.binding.clients[write.kind.cluster].delete(write.kind, current)
            self._changed(str(write), write.verb)
        except NotFound:
            answer = {}
        except ApiError as error:
            return await self._delete(await self._repetition(write, error))
        self._gone(write.kind, current, answer if answer.get("kind") == write.kind.name and held(answer) else None)
        return current

    async def _look_again(self, write: Write, error: ApiError) -> None:
        """After a failed write, raises `Overtaken` if the object is not what the step took it for."""
        watches = self.binding.controller.selections.get(write.kind, ())
        conflict = error.status == 409 or (write.current is not None and error.status in (404, 422))
        # A namesake that the selector hides can also show as a used port or quota.
        hidden = write.current is None and any(watch.labels for watch in watches) and error.status in (403, 422)
        lost = error.unanswered and not error.throttled
        if not (conflict or hidden or lost):
            return
        try:
            live = await asyncio.wait_for(
                self.get_live(write.kind, write.key), None if conflict else _SECOND_LOOK_SECONDS
            )
        except (ApiError, TimeoutError):
            return
        if live:
            # Later passes must see it too: it may be this very write, with its reply lost.
            self._mark(write.kind, live)
        moved = (live and version_of(live)) != (write.current and version_of(write.current))
        if not lost and (moved or error.status == 409):
            raise Overtaken(str(error))

    async def _confirm(self, *, required: bool = True, afresh: bool = False, calling: bool = False) -> None:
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
        claimed = calling and live and binding.calls.claimed_elsewhere(live, self.step)
        if live is None or claimed or self._decisive(live, calling) != self._decisive(before, calling):
            if live is None:
                self._deleted += [(name, before) for name in self._holding(self.kind, before)]
            else:
                self._mark(self.kind, live)
            raise Overtaken(f"{binding.title(self.key)} keeps changing")
        binding.confirmed[slot] = time.monotonic()

    async def _take_back(self, kind: Kind, created: Json) -> None:
        """A creation can land long after it was decided, when the clean-up that should have covered it is over."""
        live = await self.fetch(self.kind, Key(*self.key[:2]))
        if (
            live is None
            or live["metadata"]["uid"] != self.subject["metadata"]["uid"]
            or self.binding.controller.deleting(live)
        ):
            await self.binding.clients[kind.cluster].delete(kind, created)
            raise Lapsed

    def _stored(self, write: Write, stored: Json) -> None:
        before = write.current
        if before and held(before) and not held(patched(before, write.patch)):
            self._changed(str(write), write.verb)
            return self._gone(write.kind, before, None)
        self.binding.futile.learn(write, stored)
        self.see(write.kind, write.key, stored)
        if before is None or version_of(stored) != version_of(before):
            self._changed(str(write), write.verb)
            self._mark(write.kind, stored, before)
        return None

    def _gone(self, kind: Kind, obj: Json, lingering: Json | None) -> None:
        self.see(kind, Key.of(obj), lingering, version_of(obj))
        self._deleted += [(name, obj) for name in self._holding(kind, obj)]

    def _mark(self, kind: Kind, obj: Json, before: Json | None = None) -> None:
        self.written = newest(self.written, dict.fromkeys(self._holding(kind, obj, before), version_of(obj)))

    def _holding(self, kind: Kind, *objects: Json | None) -> list[str]:
        binding = self.binding
        names = list(binding.cache[kind].holding(*objects)) if kind in binding.cache else []
        referred = ((binding.referred.watch_of(kind, Key.of(obj)), obj) for obj in objects if obj)
        return names + list({watch[0] for watch, obj in referred if watch and watch[1].wants(obj)})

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
