"""The fault harness's scenario for a controller with the standard conditions, made from one manifest."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from perdure.apis.builtin import CONFIG_MAP, NAMESPACE, SECRET
from perdure.objects.fields import TIME_PATTERN, condition_of, dig
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.names import APPROVE, PREFIX, SKIP
from perdure.objects.runs import Record
from perdure.objects.secrets import FINGERPRINT, fingerprint, is_secret
from perdure.sdk.controller import Controller
from perdure.sdk.ownership import title
from perdure.testing import runs, workloads
from perdure.testing.existing import NAME, Existing, has_name, named
from perdure.testing.workloads import not_ready

if TYPE_CHECKING:
    from perdure.lab import Lab

_VOLATILE = {"resourceVersion", "generation", "observedGeneration", "managedFields", "lastTransitionTime"}
_ALLOCATED = {"clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort", "deprecated.daemonset.template.generation"}
_PLAYED = {APPROVE, SKIP}  # the harness sets them, unless a short wait ends first
_UID_OR_TIME = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|" + TIME_PATTERN)


class Lifecycle:
    """Each instance has a namespace of its name. A cluster-scoped object is itself given that name.

    The first of the `controllers` is the one under test.
    """

    def __init__(
        self,
        controllers: Sequence[Controller],
        manifest: Json,
        patch: Json,
        existing: Sequence[Json],
        outside: Callable[[str], object] | None,
        flags: Sequence[str],
        time_out: Sequence[str] = (),
    ) -> None:
        self._time_out = time_out
        self._controllers, self._flags, self._needed = controllers, flags, existing
        self._manifest, self._patch, self._outside = manifest, patch, outside
        self._kind, watched = controllers[0].kind, controllers[0].watched
        self._written = [kind for kind, watch in watched.items() if watch.writes and kind.cluster == LOCAL]
        self._given = dig(manifest, "metadata", "namespace") or ""
        # An existing object may make a namespace with a name of its own choice, such as team-NAME.
        self._home = self._given if existing and has_name(self._given) else NAME

    def prepare(self, lab: Lab) -> Sequence[str]:
        from perdure.testing.site import install_crds

        install_crds(lab.cluster, self._controllers)
        makes_its_own = not self._kind.namespaced and NAMESPACE in self._written
        home = "" if makes_its_own else self._home
        self._existing = Existing(lab.cluster, self._needed, self._controllers, home, self._given)
        return self._flags

    def arrange(self, names: Sequence[str]) -> None:
        __tracebackhide__ = True
        self._existing.arrange(names)

    def arranged(self, name: str, workflow: str) -> bool:
        return self._existing.has_workflow(name, workflow)

    def create(self, lab: Lab, name: str) -> None:
        key = self._key(name)
        metadata = {**self._manifest.get("metadata", {}), "name": key.name, "namespace": key.namespace}
        lab.cluster.create(named({**self._manifest, "metadata": metadata}, name))

    def change(self, lab: Lab, name: str) -> None:
        lab.cluster.patch(*self._place(name), named(self._patch, name))

    def delete(self, lab: Lab, name: str) -> None:
        lab.cluster.delete(*self._place(name))

    def converged(self, lab: Lab, name: str, phase: str) -> bool:
        obj = self._get(lab, name)
        running = obj and runs.hurry(lab.cluster, obj, self._time_out)
        if phase == "delete":
            return obj is None and not any(self._children(lab, kind, name) for kind in self._written)
        if obj and (running or not_ready(obj)):
            runs.play_kubelet(lab.cluster, obj, self._time_out)
        return bool(obj and not running and self._has_settled(obj))

    def snapshot(self, lab: Lab, name: str) -> object:
        subject = self._get(lab, name)
        state = {"object": subject, "outside": self._outside and self._outside(name)}
        state |= {f"procedure {record.procedure}": _gist(record) for record in runs.records(subject)}
        for kind in self._written:
            beside = lab.cluster.list(kind, self._home.replace(NAME, name)) if kind.namespaced else ()
            for obj in (*beside, *self._children(lab, kind, name)):
                # A Secret's values may be random, and must not be printed.
                hidden = {"data": sorted(obj.get("data") or ())} if is_secret(kind) else {}
                state[title(kind, obj)] = {**obj, **hidden, "status": None}
        text = json.dumps(_comparable(state))
        for cause in (record.last.cause for record in runs.records(subject) if record.last):
            # What an action was waiting for when it timed out is a matter of chance.
            text = text.replace(json.dumps(cause)[1:-1], json.dumps("".join(cause.partition("timed out")[:2]))[1:-1])
        # Fingerprints differ between runs, so each current one gives way to its object's name. A stale one stays.
        for kind in (CONFIG_MAP, SECRET) if FINGERPRINT in text else ():
            for obj in lab.cluster.list(kind, self._home.replace(NAME, name)):
                text = text.replace(fingerprint(kind, obj), f"the fingerprint of {title(kind, obj)}")
        return json.loads(_UID_OR_TIME.sub("*", text.replace(name, NAME)), object_pairs_hook=_keeping_all)

    def cleanup(self, lab: Lab, name: str) -> None:
        from perdure.lab import ApiError

        self.delete(lab, name)
        with suppress(ApiError):  # as a rule it has gone
            lab.cluster.patch(*self._place(name), {"metadata": {"finalizers": None}})
        self._existing.remove(name)

    def _has_settled(self, obj: Json) -> bool:
        """A change that was rolled back has had all the effect that it will have."""
        from perdure.testing import outlook

        tested = self._controllers[:1]
        if outlook.unheard(tested, obj) or outlook.due(tested, obj):
            return False
        current = dig(obj, "status", "observedGeneration") == obj["metadata"]["generation"]
        return not not_ready(obj) or (current and condition_of(obj, "Stalled").get("reason") == "RolledBack")

    def _key(self, name: str) -> Key:
        own = dig(self._manifest, "metadata", "name") or name
        return Key(self._home.replace(NAME, name), own.replace(NAME, name)) if self._kind.namespaced else Key("", name)

    def _place(self, name: str) -> tuple[Kind, str, str]:
        key = self._key(name)
        return self._kind, key.name, key.namespace

    def _get(self, lab: Lab, name: str) -> Json | None:
        return lab.cluster.get(*self._place(name))

    def _children(self, lab: Lab, kind: Kind, name: str) -> list[Json]:
        return workloads.children_of(lab.cluster, kind, self._key(name))


def _gist(record: Record) -> Json:
    """All that decides what the procedure does next, and how its last run went."""
    last = record.last and record.last.model_dump(include={"id", "trigger", "outcome", "cause"})
    lasting = record.model_dump(mode="json", include={"settled", "fresh", "rejected", "requests", "count"})
    return {**lasting, "open": record.run and record.run.at, "last": last}


def _keeping_all(pairs: list[tuple[str, Any]]) -> Json:
    """Keys that differed only by a time or a uid have become equal, and must still count."""
    found: Json = {}
    for key, value in pairs:
        while key in found:
            key += " again"
        found[key] = value
    return found


def _comparable(value: Any) -> Any:
    """Perdure's own marks hold digests of names and uids, so only their presence counts."""
    if isinstance(value, dict):
        kept = (key for key in value if key not in _VOLATILE | _ALLOCATED | _PLAYED)
        return {key: "*" if str(key).startswith(PREFIX) else _comparable(value[key]) for key in kept}
    return [_comparable(item) for item in value] if isinstance(value, list) else value
