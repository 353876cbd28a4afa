"""The objects that a fault run's object needs. They are in place before it is created, and suffer no fault."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from perdure.apis.builtin import NAMESPACE
from perdure.objects.fields import dig
from perdure.objects.kind import Json, Key
from perdure.objects.patches import patched
from perdure.sdk.conditions import report_conditions
from perdure.sdk.controller import Controller
from perdure.testing import workloads
from perdure.testing.waiting import eventually

if TYPE_CHECKING:
    from perdure.lab import Cluster

NAME = "NAME"
_READY_SECONDS = 60


def named(data: Json, name: str) -> Json:
    """Only the whole word, so that a variable such as USER_NAME stays."""
    found: Json = json.loads(re.sub(rf"\b{NAME}\b", name, json.dumps(data)))
    return found


def has_name(text: str) -> bool:
    return bool(re.search(rf"\b{NAME}\b", text))


class Existing:
    """`home` is a run's namespace, with NAME in it, or empty for none. `written` is what its manifest calls that."""

    def __init__(
        self, cluster: Cluster, manifests: Sequence[Json], controllers: Sequence[Controller], home: str, written: str
    ) -> None:
        self._cluster, self._controllers, self._home = cluster, controllers, home
        self._manifests = [self._placed(each, written) for each in manifests]

    def arrange(self, names: Sequence[str]) -> None:
        """Cluster-scoped objects come first, since their controllers may make the namespaces."""
        __tracebackhide__ = True
        objects = [named(each, name) for name in names for each in self._manifests]
        objects = list({(each["apiVersion"], each["kind"], Key.of(each)): each for each in objects}.values())
        self._apply([each for each in objects if not Key.of(each).namespace])
        homes = [self._home.replace(NAME, name) for name in names]
        for namespace in dict.fromkeys(filter(None, (*homes, *(Key.of(each).namespace for each in objects)))):
            if not self._cluster.get(NAMESPACE, namespace):
                self._cluster.create({"apiVersion": "v1", "kind": NAMESPACE.name, "metadata": {"name": namespace}})
        self._apply([each for each in objects if Key.of(each).namespace])

    def has_workflow(self, name: str, workflow: str) -> bool:
        """Whether a workflow is one of these objects'."""
        from perdure.durable.names import workflow_id  # pytest imports this module in every project

        cluster_id = workflow.split("/")[1]
        return any(
            workflow == workflow_id(controller.name, cluster_id, Key.of(named(each, name)))
            for each in self._manifests
            for controller in self._controllers_of(each)
        )

    def remove(self, name: str) -> None:
        """What all runs share stays."""
        for each in reversed(self._manifests):
            if has_name(str(Key.of(each))):
                self._cluster.delete(named(each, name))
        for namespace in {self._home, *(Key.of(each).namespace for each in self._manifests)}:
            if has_name(namespace):
                self._cluster.delete(NAMESPACE, namespace.replace(NAME, name))

    def _placed(self, manifest: Json, written: str) -> Json:
        if not (isinstance(manifest, dict) and dig(manifest, "metadata", "name")):
            raise TypeError("`existing` must be a list of manifests, each with a metadata.name")
        own = dig(manifest, "metadata", "namespace") or written
        where = (self._home or NAME) if own == written else own
        namespaced = self._cluster.kind_of(manifest).namespaced
        placed = patched(manifest, {"metadata": {"namespace": where if namespaced else None}})
        if not has_name(str(Key.of(placed))) and has_name(json.dumps(placed)):
            raise ValueError(
                f"all runs would share {placed['kind']} {Key.of(placed)}, and each wants it otherwise: "
                f"put {NAME} in its name too"
            )
        return placed

    def _apply(self, manifests: Sequence[Json]) -> None:
        __tracebackhide__ = True
        for each in manifests:
            stored = self._cluster.apply(each)
            # A given status stands in for a controller that does not run.
            if (status := each.get("status")) and stored.get("status") != status:
                key, seen = Key.of(each), {"observedGeneration": stored["metadata"].get("generation")}
                status = {**seen, **status} if dig(stored, "status", "observedGeneration") else status
                self._cluster.patch_status(self._cluster.kind_of(each), key.name, key.namespace, {"status": status})
        for each in manifests:
            if any(map(_says_ready, self._controllers_of(each))):
                eventually(partial(workloads.require_ready, self._cluster, each), _READY_SECONDS)

    def _controllers_of(self, manifest: Json) -> list[Controller]:
        return [each for each in self._controllers if each.kind.resource == self._cluster.kind_of(manifest).resource]


def _says_ready(controller: Controller) -> bool:
    standard = controller.model and controller.model.has_standard_status()
    return controller.status is report_conditions or bool(controller.status and standard)
