"""What the demo can see: the clusters, Route 53 and Temporal. It never asks the operator."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Self, TypeVar

from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.client import WorkflowExecutionDescription

from perdure.durable.messages import Standing
from perdure.objects.kind import Key, Kind
from perdure.runtime.temporal.client import connect
from perdure.runtime.temporal.workflows import Workflows
from perdure.testing.site import CLUSTER_ID, Site

T = TypeVar("T")

_PATIENCE = 90


class NotSeen(Exception):
    """Something that the demo was to show did not happen."""


def until(what: str, look: Callable[[], T | None], patience: float = _PATIENCE) -> T:
    """Returns the first true thing that `look` sees."""
    deadline = time.monotonic() + patience
    while not (seen := look()):
        if time.monotonic() > deadline:
            raise NotSeen(f"waited {patience:g} s in vain for {what}")
        time.sleep(0.05)
    return seen


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise NotSeen(otherwise)


class Observer:
    def __init__(self, site: Site) -> None:
        self._site, self._runner = site, asyncio.Runner()

    def __enter__(self) -> Self:
        address = self._site.lab.temporal_address
        client = self._runner.run(connect({"target_host": address, "namespace": "default"}))
        self._workflows = {each.name: Workflows(client, each, CLUSTER_ID) for each in self._site.controllers}
        return self

    def __exit__(self, *_: object) -> None:
        self._runner.close()

    def objects(self, *controllers: str) -> dict[tuple[Kind, Key], str]:
        """The uid of every object of the kinds that these controllers, or all, are given or write."""
        kinds = {
            kind
            for controller in self._site.controllers
            if controller.name in controllers or not controllers
            for kind, watch in controller.watched.items()
            if watch.writes or kind == controller.kind
        }
        return {
            (kind, Key.of(obj)): obj["metadata"]["uid"]
            for kind in kinds
            for obj in self._site.cluster_of(kind).list(kind)
        }

    def standing(self, controller: str, key: Key) -> Standing | None:
        return self._runner.run(self._workflows[controller].standing(key))

    def ready(self, controller: str, key: Key) -> bool:
        standing = self.standing(controller, key)
        return standing is not None and standing.phase == "Ready"

    def activity(self, controller: str, key: Key) -> PendingActivityInfo | None:
        return next(iter(self._describe(controller, key).raw_description.pending_activities), None)

    def open_workflows(self) -> int:
        return sum(self._runner.run(each.count()) for each in self._workflows.values())

    def _describe(self, controller: str, key: Key) -> WorkflowExecutionDescription:
        workflows = self._workflows[controller]
        return self._runner.run(workflows.client.get_workflow_handle(workflows.id(key)).describe())
