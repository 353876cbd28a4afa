"""Turns watch events into the keys of the objects that they may concern."""

from __future__ import annotations

import heapq
import logging
import time
from collections.abc import Iterable
from typing import Protocol

from perdure.base.errors import Slip
from perdure.durable.messages import Wake
from perdure.engine import records
from perdure.engine.binding import Binding
from perdure.engine.calls import claims_alone_differ, is_progress
from perdure.engine.coverage import woken_by
from perdure.engine.procedures.steps import has_open_run
from perdure.kube.group import Group
from perdure.kube.informer import Listener
from perdure.objects import verdicts
from perdure.objects.fields import annotations_of, change_of, suspended, terminating, version_of
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.names import RECONCILE
from perdure.runtime.wakes.queue import Entry

log = logging.getLogger(__name__)

_NEWEST = 100


class Sink(Protocol):
    def put(self, key: Key, entry: Entry) -> None: ...


class Router:
    """Listens to a controller's watches while its `with` block lasts."""

    def __init__(self, binding: Binding, queue: Sink) -> None:
        self._binding, self._controller, self._queue = binding, binding.controller, queue
        self._synced: set[Kind] = set()
        self._watches = [each for cached in binding.cache.values() for each in cached.groups]
        self._listeners: list[tuple[Group, Listener]] = [(each, self) for each in self._watches]
        self._listeners += [(each, _Targets(self, binding, queue)) for each in binding.referred.informers.values()]

    def __enter__(self) -> Router:
        for informer, listener in self._listeners:
            informer.listeners.append(listener)
        for kind in self._binding.cache:
            self._note(kind)
        self._binding.fit.on_change.append(self._crd_changed)
        return self

    def __exit__(self, *_: object) -> None:
        for informer, listener in self._listeners:
            informer.listeners.remove(listener)
        self._binding.fit.on_change.remove(self._crd_changed)

    def changed(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if old and new and annotations_of(old) != annotations_of(new) and claims_alone_differ(old, new):
            return  # a wake could cancel the very call that has made the claim
        obj = new or old or {}
        key, watch = Key.of(obj), self._controller.watched[kind]
        verb = (
            "created" if old is None else "deleted" if new is None or terminating(new) > terminating(old) else "changed"
        )
        wake = Wake(causes=[f"{kind.name} {key} was {verb}"], since=time.time())
        changes = frozenset([change_of(old, new)] if new and self._controller.workflow.one_go else ())
        if kind == self._controller.kind:
            entry = self._own(wake, old, new)
            entry.changes = changes
            self._queue.put(key, entry)
        elif old and new and suspended(old) != suspended(new) and self._controller.suspends:
            wake.urgent = wake.interrupt = True
        for other in {*self._woken_by(kind, old), *self._woken_by(kind, new)}:
            if other != key or kind != self._controller.kind:
                self._queue.put(other, Entry(wake, echo=watch.writes, changes=changes))

    def listed(self, kind: Kind) -> None:
        # A later list reports its differences as changes, but the first one reports nothing.
        if kind not in self._synced:
            self.everything(f"{kind.resource} could be listed")
        elif kind == self._controller.kind:
            # Another cluster may have missed Events while it was away, and only a pass records them again.
            (self.sweep if kind.cluster == LOCAL else self.everything)(f"{kind.resource} were listed again")
        self._note(kind)

    def newest(self, cause: str) -> None:
        """What changed last before a start is most likely to have work, so it goes first."""
        lists = [(each.selection.kind, each.store.objects.values()) for each in self._watches]
        recent = [(kind, obj) for kind, objects in lists for obj in heapq.nlargest(_NEWEST, objects, key=version_of)]
        for kind, obj in sorted(recent, key=lambda each: version_of(each[1]), reverse=True):
            self.queue_all([Key.of(obj)] if kind == self._controller.kind else self._woken_by(kind, obj), cause)

    def everything(self, cause: str) -> None:
        self.queue_all(self._binding.informers[self._controller.kind].store.objects, cause)
        self.sweep(cause)

    def queue_all(self, keys: Iterable[Key], cause: str) -> None:
        wake = Wake(causes=[cause])
        for key in keys:
            self._queue.put(key, Entry(wake, live=False))

    def sweep(self, cause: str) -> None:
        if self._controller.workflow.sweep:
            for kind, informer in self._binding.informers.items():
                for obj in informer.store.objects.values():
                    self.queue_all((key for key in self._woken_by(kind, obj) if key.kind), cause)

    def _crd_changed(self) -> None:
        self.everything("the CRD has changed")

    def _own(self, wake: Wake, old: Json | None, new: Json | None) -> Entry:
        if old is None or new is None:
            return Entry(wake.model_copy(update={"urgent": True, "interrupt": new is None}))
        before, after = old["metadata"], new["metadata"]
        states = terminating, suspended, self._controller.deleting, self._binding.tenure.serves
        interrupt = before["uid"] != after["uid"] or any(each(old) != each(new) for each in states)
        asked = annotations_of(old).get(RECONCILE) != annotations_of(new).get(RECONCILE)
        if interrupt or asked or before.get("generation") != after.get("generation"):
            return Entry(wake.model_copy(update={"urgent": True, "interrupt": interrupt}))
        if records.tampered(self._controller, old, new):
            return Entry(wake, owed=True)  # only the workflow's copy can show what is missing
        if self._controller.status and verdicts.calls_on(self._controller.name, old, new):
            return Entry(wake, owed=True)  # a rehearsal may stop at a step, and never get as far as the status
        same = {**old, "status": None, "metadata": {**before, "resourceVersion": after["resourceVersion"]}}
        status_only = self._controller.status is not None and same == {**new, "status": None}
        echo = status_only or before.get("finalizers") != after.get("finalizers")
        progress = bool(self._controller.workflow.procedures) and is_progress(old, new)
        return Entry(
            wake, echo=echo, status_only=status_only, progress=progress and has_open_run(self._controller, new)
        )

    def _woken_by(self, kind: Kind, obj: Json | None) -> list[Key]:
        try:
            keys = woken_by(self._binding, kind, obj) if obj else []
        except Slip as slip:  # one malformed object must not end the watch
            log.warning("%s", slip)
            if self._controller.strict:  # those that read it must learn of that
                own = self._binding.informers[self._controller.kind]
                self.queue_all(own.store.objects, f"{kind.name} {Key.of(obj or {})}")
            return []
        # Until the resource has been listed, everything looks like an orphan. That list starts a sweep of its own.
        return [key for key in keys if not key.kind or self._binding.informers[self._controller.kind].synced]

    def _note(self, kind: Kind) -> None:
        if all(informer.synced for informer in self._binding.cache[kind].informers.values()):
            self._synced.add(kind)


class _Targets:
    """Listens to the watch of a kind that the controller's objects refer to."""

    def __init__(self, router: Router, binding: Binding, queue: Sink) -> None:
        self._router, self._referred, self._queue = router, binding.referred, queue

    def changed(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        key = Key.of(new or old or {})
        wake = Wake(causes=[f"{kind.name} {key} was {'changed' if new else 'deleted'}"], since=time.time())
        for referrer in self._referred.referrers(kind, key):
            self._queue.put(referrer, Entry(wake))

    def listed(self, kind: Kind) -> None:
        self._router.everything(f"{kind.resource} were listed")
