"""A controller bound to its settings and its clusters. It is also the controller's `View` of the cache."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache

from perdure.base.recent import Recent
from perdure.durable.display import title
from perdure.durable.messages import Mode, Subject, Versions
from perdure.engine.events import Recorder
from perdure.engine.repeats import Fights, Futile
from perdure.engine.threads import Threads
from perdure.kube.clusters import Clusters
from perdure.kube.informer import Informer, Selection
from perdure.kube.lists import SharedLists
from perdure.objects.fields import finalizers_of, suspended
from perdure.objects.index import Index
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.sdk.controller import Controller, configured
from perdure.sdk.settings import Settings
from perdure.sdk.watches import Watch


@cache
def watch_name(kind: Kind) -> str:
    return kind.resource if kind.cluster == LOCAL else f"{kind.cluster}/{kind.resource}"


def selection_of(kind: Kind, watch: Watch, namespace: str) -> Selection:
    return Selection(kind, namespace, tuple(watch.labels.items()), watch.trim, watch.name)


class Binding:
    def __init__(self, controller: Controller, settings: Settings, clusters: Clusters) -> None:
        self.controller = controller
        self.settings = settings
        others = {name: str(path(settings) or "") for name, path in controller.clusters.items()}
        self.clients = {LOCAL: clusters.local} | {name: clusters.other(name, path) for name, path in others.items()}
        self.informers: dict[Kind, Informer] = {}
        for kind, watch in controller.watched.items():
            selection = selection_of(kind, watch, configured(watch.namespace, settings))
            self.informers[kind] = informer = clusters.informer(self.clients[kind.cluster], selection)
            for index in watch.indexes:
                informer.store.add_index(index)
        self.max_retry_delay: float = configured(controller.max_retry_delay, settings)
        self.check_every: float | None = configured(controller.check_every, settings)
        self.recorder = Recorder(controller.name, self.clients)
        self.lists = SharedLists()
        self.threads = Threads()
        self.futile = Futile()
        self.fights = Fights()
        self.confirmed: Recent[tuple[str, int], float] = Recent(1000)
        """When each pass, by uid and number, last saw its object on the server."""

    def get(self, kind: Kind, name: str, namespace: str = "") -> Json | None:
        return self._informer(kind).store.objects.get(Key(namespace if kind.namespaced else "", name))

    def find(self, index: Index, value: Hashable) -> list[Json]:
        return self._informer(index.kind).store.find(index, value)

    def all(self, kind: Kind) -> list[Json]:
        return self._informer(kind).store.objects.snapshot()

    def blank(self, kind: Kind) -> bool:
        return self._informer(kind).blank

    def needed(self) -> dict[Kind, Informer]:
        """The watches, without those of optional kinds that are not served."""
        watched = self.controller.watched
        return {kind: each for kind, each in self.informers.items() if not (each.missing and watched[kind].optional)}

    def kind_of(self, key: Key) -> Kind | None:
        """None for a sweep of a kind that this release no longer watches."""
        if not key.kind:
            return self.controller.kind
        return next((kind for kind in self.informers if kind.name == key.kind and kind != self.controller.kind), None)

    def title(self, key: Key) -> str:
        return title(self.controller.kind.name, key)

    def marks(self) -> Versions:
        """How far each watch has come."""
        return {watch_name(kind): informer.mark for kind, informer in self.informers.items() if informer.mark}

    def needs_workflow(self, obj: Json) -> bool:
        controller = self.controller
        if (controller.ignores and controller.ignores(self, obj)) or controller.is_done_with(obj):
            return False
        return controller.releases in finalizers_of(obj) or not controller.concerns or controller.concerns(self, obj)

    def may_need_workflow(self, obj: Json) -> bool:
        """True also if the controller cannot tell, so that the object's workflow reports why."""
        try:
            return self.needs_workflow(obj)
        except Exception:
            return True

    def subject(self, key: Key, obj: Json | None) -> Subject:
        if obj is None:
            return Subject(mode="gone")
        meta = obj["metadata"]
        mode = self._mode(key, obj)
        return Subject(
            mode=mode, uid=meta["uid"], generation=meta.get("generation", 0), deleting=self.controller.deleting(obj)
        )

    def _mode(self, key: Key, obj: Json) -> Mode:
        if key.kind:
            return "suspended" if suspended(obj) else "sweep"
        if not self.needs_workflow(obj):
            return "gone"
        suspends = self.controller.suspends
        if any(suspended(each) for _, each in suspends(self, obj)) if suspends else suspended(obj):
            return "suspended"
        return "delete" if self.controller.deleting(obj) else "ensure"

    def _informer(self, kind: Kind) -> Informer:
        if kind not in self.informers:
            raise LookupError(f"controller {self.controller.name} has no Watch of {kind.name}")
        return self.informers[kind]
