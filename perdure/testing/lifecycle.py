"""The fault harness's scenario for a controller with the standard conditions, made from one manifest."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from perdure.apis.builtin import NAMESPACE
from perdure.objects.fields import TIME_PATTERN, condition_of, dig
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.names import PREFIX
from perdure.objects.secrets import is_secret
from perdure.runtime import loader
from perdure.sdk.ownership import title
from perdure.testing import workloads

if TYPE_CHECKING:
    from perdure.lab import Lab

_NAME = "NAME"
_VOLATILE = {"resourceVersion", "generation", "observedGeneration", "managedFields", "lastTransitionTime"}
_ALLOCATED = {"clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort", "deprecated.daemonset.template.generation"}
_UID_OR_TIME = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|" + TIME_PATTERN)


def not_ready(obj: Json | None) -> str:
    """Why an object is not Ready in its latest generation, or ""."""
    if obj is None:
        return "the object does not exist"
    ready = condition_of(obj, "Ready")
    if not ready or dig(obj, "status", "observedGeneration") != obj["metadata"]["generation"]:
        return f"{obj['kind']} {Key.of(obj)} has no status for its latest generation"
    return "" if ready["status"] == "True" else f"{obj['kind']} {Key.of(obj)} is not Ready: {ready.get('message')}"


class Lifecycle:
    """Each instance has a namespace of its name. A cluster-scoped object is itself given that name."""

    def __init__(
        self,
        controller: str,
        manifest: Json,
        patch: Json,
        outside: Callable[[str], object] | None,
        flags: Sequence[str],
    ) -> None:
        self._name, self._flags = controller, flags
        self._manifest, self._patch, self._outside = manifest, patch, outside

    def prepare(self, lab: Lab) -> Sequence[str]:
        from perdure.testing.site import install_crds

        (controller,) = loader.load([self._name])
        install_crds(lab.cluster, [controller])
        self._kind = controller.kind
        self._written = [kind for kind, watch in controller.watched.items() if watch.writes and kind.cluster == LOCAL]
        return self._flags

    def create(self, lab: Lab, name: str) -> None:
        key = self._key(name)
        lab.cluster.create({"apiVersion": "v1", "kind": NAMESPACE.name, "metadata": {"name": name}})
        metadata = {**self._manifest.get("metadata", {}), "name": key.name, "namespace": key.namespace}
        lab.cluster.create(_named({**self._manifest, "metadata": metadata}, name))

    def change(self, lab: Lab, name: str) -> None:
        lab.cluster.patch(self._kind, self._key(name).name, name, _named(self._patch, name))

    def delete(self, lab: Lab, name: str) -> None:
        lab.cluster.delete(self._kind, self._key(name).name, name)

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
            for obj in (*(lab.cluster.list(kind, name) if kind.namespaced else ()), *self._children(lab, kind, name)):
                # A Secret's values may be random, and must not be printed.
                hidden = {"data": sorted(obj.get("data") or ())} if is_secret(kind) else {}
                state[title(kind, obj)] = {**obj, **hidden, "status": None}
        return json.loads(_UID_OR_TIME.sub("*", json.dumps(_comparable(state)).replace(name, _NAME)))

    def cleanup(self, lab: Lab, name: str) -> None:
        from perdure.lab import ApiError

        self.delete(lab, name)
        with suppress(ApiError):  # as a rule it has gone
            lab.cluster.patch(self._kind, self._key(name).name, name, {"metadata": {"finalizers": None}})
        lab.cluster.delete(NAMESPACE, name)

    def _key(self, name: str) -> Key:
        own = dig(self._manifest, "metadata", "name") or name
        return Key(name, own.replace(_NAME, name)) if self._kind.namespaced else Key("", name)

    def _get(self, lab: Lab, name: str) -> Json | None:
        return lab.cluster.get(self._kind, self._key(name).name, name)

    def _children(self, lab: Lab, kind: Kind, name: str) -> list[Json]:
        return workloads.children_of(lab.cluster, kind, self._key(name))


def _named(data: Json, name: str) -> Json:
    """Only the whole word, so that a variable such as USER_NAME stays."""
    named: Json = json.loads(re.sub(rf"\b{_NAME}\b", name, json.dumps(data)))
    return named


def _comparable(value: Any) -> Any:
    """Perdure's own marks hold digests of names and uids, so only their presence counts."""
    if isinstance(value, dict):
        kept = (key for key in value if key not in _VOLATILE and key not in _ALLOCATED)
        return {key: "*" if str(key).startswith(PREFIX) else _comparable(value[key]) for key in kept}
    return [_comparable(item) for item in value] if isinstance(value, list) else value
