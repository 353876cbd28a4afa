"""A controller bound to its settings and its clusters. It is also the controller's `View` of the cache."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable, Sequence
from itertools import product

from perdure.base.digest import digest
from perdure.base.recent import Recent
from perdure.base.redaction import Values
from perdure.durable.display import title
from perdure.durable.messages import Mode, Subject, Versions
from perdure.engine import scoping
from perdure.engine.allowance import Pace
from perdure.engine.blocking import Blockers
from perdure.engine.cache import Cached
from perdure.engine.calls import Calls
from perdure.engine.events import Recorder
from perdure.engine.fit import Fit
from perdure.engine.followers import Followers
from perdure.engine.lookout import Lookout
from perdure.engine.memories import Memories
from perdure.engine.procedures.places import Places
from perdure.engine.procedures.witness import Witness
from perdure.engine.referred import Referred
from perdure.engine.repeats import Fights, Futile
from perdure.engine.restless import Restless
from perdure.engine.tenure import Tenure
from perdure.engine.threads import Threads
from perdure.kube.client import Query
from perdure.kube.clusters import Clusters
from perdure.kube.group import Group
from perdure.kube.informer import Informer
from perdure.kube.lists import SharedLists
from perdure.objects.fields import Change, annotations_of, finalizers_of, suspended
from perdure.objects.index import Index
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.runs import epochs
from perdure.sdk.conditions import report_conditions
from perdure.sdk.controller import Controller, configured
from perdure.sdk.settings import Settings


async def _never(*_: object) -> bool:
    return False


class Binding:
    def __init__(self, controller: Controller, settings: Settings, clusters: Clusters) -> None:
        self.controller = controller
        self.settings = settings
        self.scope = clusters.scope
        scoping.require_fit(controller, self.scope)
        others = {name: str(path(settings) or "") for name, path in controller.clusters.items()}
        self.clients = {LOCAL: clusters.local} | {name: clusters.other(name, path) for name, path in others.items()}
        self.layouts = {name: clusters.layouts(client) for name, client in self.clients.items()}
        self.cache: dict[Kind, Cached] = {}
        self.informers: dict[Kind, Group] = {}
        """Each kind's first watch. Only what it selects can have a workflow."""
        for kind, watch in controller.watched.items():
            selections = scoping.selections(controller, kind, settings, self.scope)
            groups = [clusters.watch(self.clients[kind.cluster], each) for each in selections]
            for group, index in product(groups, watch.indexes):
                group.store.add_index(index)
            self.cache[kind], self.informers[kind] = Cached(kind, groups), groups[0]
        self.watches = {name: each for cached in self.cache.values() for name, each in cached.informers.items()}
        """Every watch, by name."""
        own = self.informers[controller.kind]
        self.referred = Referred(controller, settings, own, clusters, self.clients)
        self.watches |= self.referred.watches
        self.tenure = Tenure(controller, self.scope)
        self.lookout = Lookout(self)
        self.routed: Recent[Hashable, None] = Recent(20_000)
        """The versions of objects for which `wakes` has worked."""
        self.max_retry_delay: float = configured(controller.max_retry_delay, settings)
        self.check_every: float | None = configured(controller.check_every, settings)
        self.recorder = Recorder(controller.name, self.clients)
        self.lists = SharedLists()
        self.threads = Threads()
        self.futile = Futile()
        self.fights = Fights()
        self.restless = Restless()
        self.blockers = Blockers()
        self.pace = Pace()
        self.shared: list[object] = []
        """The value of the lifespan, once that has been entered."""
        self.calls = Calls(controller, self)
        self.followers = Followers()
        self.memories = Memories()
        self.fit = Fit(controller, self.layouts[controller.cluster])
        self.fit.on_change.append(self.futile.forget)
        own.listeners += [self.followers, self.memories, self.fit]
        self.registered: Callable[[], str] = str
        """Since when a webhook has admitted the edits of objects. Empty if none does."""
        self.witness = Witness(controller)
        self.places = Places(controller, own, self.witness, self.may_need_workflow)
        self.superseded: Callable[[], Awaitable[bool]] = _never
        """Whether a newer release runs beside this one."""
        self.understood = False
        """Whether every worker of the task queue can replay all that this release may put into a history."""
        self.elsewhere: Callable[[Key], Awaitable[bool]] = _never
        """Whether an object is watched not here, but by another worker of the task queue."""
        self.beside: Sequence[Binding] = ()
        """The other controllers of this process."""
        self.confirmed: Recent[tuple[str, int], float] = Recent(1000)
        """When each pass, by uid and number, last saw its object on the server."""
        self.wrote: Recent[tuple[Key, Change], None] = Recent(2000)
        """What each object's passes have made of objects, if the workflow takes `one_go`."""
        self.secrets: Recent[Key, Values] = Recent(20_000)
        """What each object's steps have read. A later step may use a client that an earlier one has made."""

    def get(self, kind: Kind, name: str, namespace: str = "") -> Json | None:
        return self.cached(kind).get(Key(namespace if kind.namespaced else "", name))

    def find(self, index: Index, value: Hashable) -> list[Json]:
        return self.cached(index.kind).find(index, value)

    def all(self, kind: Kind) -> list[Json]:
        return self.cached(kind).all()

    def blank(self, kind: Kind) -> bool:
        return all(informer.blank for informer in self.cached(kind).informers.values())

    def cached(self, kind: Kind) -> Cached:
        if kind not in self.cache:
            raise LookupError(f"controller {self.controller.name} has no Watch of {kind.name}")
        return self.cache[kind]

    def needed(self) -> dict[str, Informer]:
        """The watches, without those of optional kinds that are not served."""
        optional = {kind for kind, watch in self.controller.watched.items() if watch.optional}
        return {
            name: each for name, each in self.watches.items() if not (each.missing and each.selection.kind in optional)
        }

    async def list_live(self, kind: Kind, namespace: str, query: Query) -> list[Json]:
        """Without a namespace, in all that this operator looks at."""
        if namespace or not (scoped := self.scope.namespaces_of(kind)):
            return await self.lists.list(self.clients[kind.cluster], kind, namespace, query)
        namespaces = sorted(self._watched_in(kind) or scoped)
        return [obj for each in namespaces for obj in await self.list_live(kind, each, query)]

    def overlooks(self, kind: Kind, namespace: str) -> bool:
        """Whether it is the scope that keeps a watched kind's objects in this namespace out of the cache."""
        narrowed = self.scope.namespaces_of(kind) and kind in self.cache
        return bool(namespace and narrowed) and namespace not in {*self.scope.namespaces, *self._watched_in(kind)}

    def _watched_in(self, kind: Kind) -> set[str]:
        return {each.namespace for each in self.cache[kind].informers.values()} if kind in self.cache else set()

    def kind_of(self, key: Key) -> Kind | None:
        """None for a sweep of a kind that this release no longer watches."""
        if not key.kind:
            return self.controller.kind
        return next((kind for kind in self.informers if kind.name == key.kind and kind != self.controller.kind), None)

    def title(self, key: Key) -> str:
        return title(self.controller.kind.name, key)

    def marks(self) -> Versions:
        """How far each watch has come."""
        return {name: informer.mark for name, informer in self.watches.items() if informer.mark}

    def needs_workflow(self, obj: Json, *, owed: bool = False) -> bool:
        controller = self.controller
        if not self.tenure.serves(obj):
            return False
        if (controller.ignores and controller.ignores(self, obj)) or controller.is_done_with(obj):
            return False
        held = owed or controller.releases in finalizers_of(obj)
        return held or not controller.concerns or controller.concerns(self, obj)

    def may_need_workflow(self, obj: Json) -> bool:
        """True also if the controller cannot tell, so that the object's workflow reports why."""
        try:
            return self.needs_workflow(obj)
        except Exception:
            return True

    def colleagues(self, obj: Json) -> list[str]:
        """The other controllers of this process that will report on an object."""
        return [each.controller.name for each in self.beside if each._home == self._home and each._reports_on(obj)]

    @property
    def _home(self) -> tuple[object, str]:
        return self.clients[self.controller.cluster], self.controller.kind.resource

    def _reports_on(self, obj: Json) -> bool:
        """A status function of an author's own may never write a verdict, so that is not waited for in advance."""
        controller, key = self.controller, Key.of(obj)
        if controller.status is not report_conditions or not self.informers[controller.kind].selection.holds(obj):
            return False
        return self.may_need_workflow(self.get(controller.kind, key.name, key.namespace) or obj)

    def subject(self, key: Key, obj: Json | None, *, owed: bool = False) -> Subject:
        """An object that is `owed` a clean-up counts as one that has the finalizer."""
        if obj is None:
            return Subject(mode="gone")
        meta = obj["metadata"]
        mode = self._mode(key, obj, owed)
        moved = epochs(annotations_of(obj)) if self.controller.workflow.procedures else None
        return Subject(
            mode=mode,
            uid=meta["uid"],
            generation=meta.get("generation", 0),
            deleting=self.controller.deleting(obj),
            epochs=digest(moved) if moved else "",
        )

    def _mode(self, key: Key, obj: Json, owed: bool) -> Mode:
        if key.kind:
            return "suspended" if suspended(obj) else "sweep"
        if not self.needs_workflow(obj, owed=owed):
            return "gone"
        suspends = self.controller.suspends
        if any(suspended(each) for _, each in suspends(self, obj)) if suspends else suspended(obj):
            return "suspended"
        return "delete" if self.controller.deleting(obj) else "ensure"
