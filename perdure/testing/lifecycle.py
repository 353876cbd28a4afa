"""The fault harness's scenario for a controller with the standard conditions, made from one manifest."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from perdure.apis.builtin import CONFIG_MAP, NAMESPACE, SECRET
from perdure.objects.fields import TIME_PATTERN, dig
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.names import PREFIX
from perdure.objects.secrets import FINGERPRINT, fingerprint, is_secret
from perdure.sdk.controller import Controller
from perdure.sdk.ownership import title
from perdure.testing import workloads
from perdure.testing.existing import NAME, Existing, has_name, named
from perdure.testing.workloads import not_ready

if TYPE_CHECKING:
    from perdure.lab import Lab

_VOLATILE = {"resourceVersion", "generation", "observedGeneration", "managedFields", "lastTransitionTime"}
_ALLOCATED = {"clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort", "deprecated.daemonset.template.generation"}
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
    ) -> None:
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
        if phase == "delete":
            return obj is None and not any(self._children(lab, kind, name) for kind in self._written)
        if obj and not_ready(obj):
            workloads.pretend_running(lab.cluster, obj)
        return not not_ready(obj)

    def snapshot(self, lab: Lab, name: str) -> object:
        state = {"object": self._get(lab, name), "outside": self._outside and self._outside(name)}
        for kind in self._written:
            beside = lab.cluster.list(kind, self._home.replace(NAME, name)) if kind.namespaced else ()
            for obj in (*beside, *self._children(lab, kind, name)):
                # A Secret's values may be random, and must not be printed.
                hidden = {"data": sorted(obj.get("data") or ())} if is_secret(kind) else {}
                state[title(kind, obj)] = {**obj, **hidden, "status": None}
        text = json.dumps(_comparable(state))
        # Fingerprints differ between runs, so each current one gives way to its object's name. A stale one stays.
        for kind in (CONFIG_MAP, SECRET) if FINGERPRINT in text else ():
            for obj in lab.cluster.list(kind, self._home.replace(NAME, name)):
                text = text.replace(fingerprint(kind, obj), f"the fingerprint of {title(kind, obj)}")
        return json.loads(_UID_OR_TIME.sub("*", text.replace(name, NAME)))

    def cleanup(self, lab: Lab, name: str) -> None:
        from perdure.lab import ApiError

        self.delete(lab, name)
        with suppress(ApiError):  # as a rule it has gone
            lab.cluster.patch(*self._place(name), {"metadata": {"finalizers": None}})
        self._existing.remove(name)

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


def _comparable(value: Any) -> Any:
    """Perdure's own marks hold digests of names and uids, so only their presence counts."""
    if isinstance(value, dict):
        kept = (key for key in value if key not in _VOLATILE and key not in _ALLOCATED)
        return {key: "*" if str(key).startswith(PREFIX) else _comparable(value[key]) for key in kept}
    return [_comparable(item) for item in value] if isinstance(value, list) else value
