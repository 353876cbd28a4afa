"""Reads for a step: from the cache once it is new enough, and from what the step itself has seen since."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple

from perdure.base.errors import Refused, Waiting
from perdure.base.redaction import Mask
from perdure.base.report import sooner
from perdure.durable.messages import Records, Versions
from perdure.engine.allowance import Allowance
from perdure.engine.binding import Binding
from perdure.engine.cache import Cached
from perdure.engine.events import Said, slot_of
from perdure.engine.threads import Lane, Turn
from perdure.kube.informer import Informer
from perdure.kube.packing import Packed
from perdure.objects.errors import ApiError, KindMissing
from perdure.objects.fields import is_selected, selector, version_of
from perdure.objects.index import Index
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.layout import Layout
from perdure.objects.managers import thin_out
from perdure.objects.once import Once, made
from perdure.objects.patches import plain
from perdure.objects.refusals import due_to_namesake
from perdure.objects.scopes import Scope
from perdure.objects.secrets import is_secret, shown_by, values_of
from perdure.objects.served import Served
from perdure.sdk.access import Aftermath, Call, Notice, Write
from perdure.sdk.context import Context
from perdure.sdk.limits import Limit
from perdure.telemetry import traces

_FIRST_LIST_SECONDS = 10


class Seen(NamedTuple):
    """An object, or its absence. It stands until the cache holds a version above `version`."""

    obj: Json | None
    version: float


class Reads(ABC):
    """The half of `Access` that an action, a rehearsal and a preview share."""

    progress: Any = None
    keeps_records = True
    """Whether records that are out of order are work."""

    def __init__(self, binding: Binding, key: Key, versions: Versions) -> None:
        self.binding = binding
        self.key = key
        self.versions = versions
        self.unreachable: set[str] = set()
        self.seen: dict[Kind, dict[Key, Seen]] = {}
        self.step = ""
        self.kind = binding.controller.kind
        self.subject: Json = {}
        self.mask = Mask(binding.secrets.get(key))
        self.records: Records | None = None
        """What the object's records should be, as far as this pass knows."""
        self.allowance = Allowance(binding.pace, key)
        self.checking = False
        self.drifted: set[str] = set()
        self.said: set[Said] = set()
        self.reminder: float | None = None
        """Seconds until the step wants to run again, if it does not end as done."""
        self.deferred = False
        """The step has left something to a newer release."""

    def begin(self, step: str, kind: Kind, subject: Json) -> None:
        self.step, self.kind, self.subject, self.said, self.reminder = step, kind, subject, set(), None
        self.deferred, self.mask.shown = False, partial(shown_by, kind, subject)

    @property
    def slot(self) -> Hashable:
        """This step, for this generation of the object."""
        return slot_of(self.subject, self.step)

    def end(self) -> None:
        """The step has run to its end, well or badly."""
        self.binding.recorder.stand(self.subject, self.step, frozenset(self.said))

    async def get(self, kind: Kind, key: Key, live: bool) -> Json | None:
        if live or kind not in self.binding.informers or self.binding.overlooks(kind, key.namespace):
            return await self.get_live(kind, key)
        cache = await self.caught_up(kind, key.namespace)
        return self.newest(kind, key, cache.get(key) if cache else None)

    def newest(self, kind: Kind, key: Key, cached: Json | None) -> Json | None:
        seen = self.seen.get(kind, {}).get(key)
        return self.concealed(kind, _newer(seen, cached) if seen else cached)

    async def find(self, index: Index, value: Hashable) -> list[Json]:
        cache = await self.caught_up(index.kind)
        cached = cache.find(index, value) if cache else []
        return self._amended(index.kind, cached, lambda obj: index.files(obj, value))

    async def select(self, kind: Kind, namespace: str, labels: Mapping[str, str | None], live: bool) -> list[Json]:
        if live or kind not in self.binding.informers or self.binding.overlooks(kind, namespace):
            return await self.select_live(kind, namespace, labels)

        cache = await self.caught_up(kind, namespace)
        selected = partial(is_selected, namespace=namespace, labels=labels)
        return self._amended(kind, cache.scan(selected) if cache else [], selected)

    def blank(self, kind: Kind) -> bool:
        return self.binding.blank(kind)

    def colleagues(self, obj: Json) -> list[str]:
        return self.binding.colleagues(obj)

    async def layout(self, kind: Kind) -> Layout:
        return await self.binding.layouts[kind.cluster].get(kind)

    async def served(self) -> Served | None:
        return await self.binding.fit.served() if self.kind == self.binding.controller.kind else None

    @property
    def registered(self) -> str:
        return self.binding.registered()

    def departed(self, kind: Kind, key: Key) -> Json | None:
        informers = self.binding.cached(kind).informers.values()
        return next((each.departed[key] for each in informers if key in each.departed), None)

    async def fetch(self, kind: Kind, key: Key) -> Json | None:
        return await self.binding.clients[kind.cluster].get(kind, key)

    async def get_live(self, kind: Kind, key: Key) -> Json | None:
        known = self.known_version(kind, key)
        try:
            obj = await self.fetch(kind, key)
        except KindMissing:
            if not self._optional(kind):
                raise
            return None
        self.see(kind, key, obj, known)
        return obj

    async def select_live(self, kind: Kind, namespace: str, labels: Mapping[str, str | None]) -> list[Json]:
        try:
            query = {"labelSelector": selector(labels)} if labels else {}
            found = await self.binding.list_live(kind, namespace, query)
        except KindMissing:
            if not self._optional(kind):
                raise
            return []
        for obj in found:
            self.see(kind, Key.of(obj), obj)
        return found

    def see(self, kind: Kind, key: Key, obj: Json | None, gone_version: float = 0) -> None:
        if obj:
            thin_out(obj, ours=True)
        self.seen.setdefault(kind, {})[key] = Seen(self.concealed(kind, obj), version_of(obj) if obj else gone_version)

    def concealed(self, kind: Kind, obj: Json | None) -> Json | None:
        """Returns `obj`. If it is a Secret, its values are masked from now on in the texts about this object."""
        if obj and is_secret(kind):
            self.mask.values = self.binding.secrets[self.key] = self.binding.secrets.get(self.key, self.mask.values)
            self.mask.add(values_of(kind, obj))
        return obj

    def known_version(self, kind: Kind, key: Key) -> float:
        cache, seen = self.binding.cache.get(kind), self.seen.get(kind, {}).get(key)
        return max(cache.version if cache else 0, seen.version if seen else 0)

    async def caught_up(self, kind: Kind, namespace: str = "") -> Cached | None:
        """The kind's cache, once it is as new as this pass needs. None for an optional kind that is not served."""
        cache = self.binding.cached(kind)
        for name, informer in cache.informers.items():
            if not (informer.has(self.versions.get(name, 0)) or self._can_do_without(informer, namespace)):
                await self.reach(kind, name, informer)
        return None if self.binding.informers[kind].missing and self._optional(kind) else cache

    def _can_do_without(self, informer: Informer, namespace: str) -> bool:
        """One namespace of a scope, which may have been deleted with its Role, does not hold up the others."""
        theirs = informer.namespace in self.binding.scope.namespaces
        return bool(informer.error and theirs) and informer.namespace not in (namespace, self.key.namespace)

    async def reach(self, kind: Kind, name: str, informer: Informer) -> None:
        version = 0 if name in self.unreachable else self.versions.get(name, 0)
        if not informer.has(version) and (version or not (informer.missing and self._optional(kind))):
            try:
                await self.await_watch(informer, version)
            except KindMissing:
                if not self._optional(kind):
                    raise
            if version and not informer.has(version):
                self.unreachable.add(name)

    async def view_caught_up(self) -> None:
        """For what reads through the `View`. A watch that is broken is left to the steps that need it."""
        if all(each.has(self.versions.get(name, 0)) for name, each in self.binding.watches.items()):
            return
        for kind, cache in self.binding.cache.items():
            broken = any(informer.error for informer in cache.informers.values())
            if not broken and kind.cluster in (LOCAL, self.binding.controller.cluster):
                await self.caught_up(kind)

    async def await_watch(self, informer: Informer, version: int) -> None:
        try:
            await asyncio.wait_for(informer.tried.wait(), _FIRST_LIST_SECONDS)
        except TimeoutError:
            raise ApiError(f"list {informer.selection.kind.resource}", 0, "the first list has not ended") from None
        await informer.reach(version)

    async def probe(self, call: Call, name: str) -> Any:
        async with self._turn(call) as turn:
            with traces.call(name):
                return await turn.run()

    @asynccontextmanager
    async def _turn(self, call: Call) -> AsyncIterator[Turn]:
        """Begins when both the step's limit and the controller's threads have room for the call."""
        async with (
            self.allowance.calling(self.step, self.limit) as calls,
            self.binding.threads.turn(call, self.lane) as turn,
        ):
            calls.append(turn.over)
            yield turn

    @property
    def scope(self) -> Scope:
        return self.binding.scope

    def admit(self, kind: Kind, key: Key) -> None:
        if self.binding.overlooks(kind, key.namespace):
            where = f"{kind.name} {key} is outside the operator's --namespaces"
            raise Refused(f"{where}, where it could be neither repaired nor cleaned up", reason="OutOfScope")

    @property
    def shared(self) -> Any:
        if self.binding.controller.lifespan and not self.binding.shared:
            raise Waiting("outside systems are not asked")  # by a command that only reads
        return next(iter(self.binding.shared), None)

    @property
    def limit(self) -> Limit | None:
        step = self.binding.controller.workflow.steps.get(self.step)
        return step.limit if step else None

    @property
    def lane(self) -> Lane:
        controller = self.binding.controller
        if (step := controller.workflow.steps.get(self.step)) and step.long:
            return "long"
        return "deletion" if self.key.kind or controller.deleting(self.subject) else "short"

    async def follow_calls(self, ctx: Context[Any, Any]) -> None:  # noqa: B027
        """Stops the step while an earlier call, which it must follow, may still be running."""

    async def superseded(self) -> bool:
        return False

    async def vet(self, write: Write) -> None:
        """Raises if the server would refuse a creation even without the object in its way."""
        self.concealed(write.kind, write.wanted)
        try:
            client, strict = self.binding.clients[write.kind.cluster], self.binding.controller.strict
            await client.create(write.kind, plain(write.wanted), dry_run=True, strict=strict)
        except ApiError as error:
            if not due_to_namesake(error):
                raise

    @property
    def memory(self) -> Packed:
        return self.binding.memories.of(self.key)

    def invent(self, once: Once) -> Any:
        return made(once)

    def active(self) -> bool:
        return True

    def heartbeat(self, progress: Any) -> None:
        self.progress = progress

    def look_past(self, wait: Waiting) -> None:
        raise wait

    def remind(self, seconds: float | None) -> None:
        self.reminder = sooner(self.reminder, seconds)

    def keeps(self, write: Write) -> None:  # noqa: B027
        """An update was not needed."""

    @abstractmethod
    def warn(self, message: str) -> None: ...

    @abstractmethod
    async def write(self, write: Write) -> Json: ...

    @abstractmethod
    async def record(self, subject: Json, notice: Notice) -> None: ...

    @abstractmethod
    async def act(self, call: Call, description: str, aftermath: Aftermath | None) -> None: ...

    def _amended(self, kind: Kind, cached: list[Json], belongs: Callable[[Json], bool]) -> list[Json]:
        if seen := self.seen.get(kind):
            cache = self.binding.cache[kind]
            own = (_newer(each, cache.get(key)) for key, each in seen.items())
            cached = [obj for obj in cached if Key.of(obj) not in seen]
            cached += [obj for obj in own if obj and cache.holding(obj) and belongs(obj)]
            cached.sort(key=Key.of)
        if is_secret(kind):
            for obj in cached:
                self.concealed(kind, obj)
        return cached

    def _optional(self, kind: Kind) -> bool:
        watch = self.binding.controller.watched.get(kind)
        return bool(watch and watch.optional)


def _newer(seen: Seen, cached: Json | None) -> Json | None:
    return cached if cached and version_of(cached) > seen.version else seen.obj
