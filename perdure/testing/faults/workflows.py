"""Asks the lab's Temporal which workflows are open, and whether they are at work."""

from __future__ import annotations

import asyncio
import time
from typing import Self

from temporalio.client import Client

from perdure.lab import Lab

_FRESH_SECONDS = 0.5  # Temporal allows few lists a second


class OpenWorkflows:
    def __init__(self, lab: Lab) -> None:
        self._address = lab.temporal_address
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._ids: list[str] = []
        self._listed = float("-inf")

    def __enter__(self) -> Self:
        self._client = self._runner.run(Client.connect(self._address, lazy=True))
        return self

    def __exit__(self, *_: object) -> None:
        self._runner.close()

    def of(self, name: str) -> list[str]:
        """The ids that contain `name`."""

        async def ids() -> list[str]:
            return [run.id async for run in self._client.list_workflows("ExecutionStatus = 'Running'")]

        if time.monotonic() - self._listed > _FRESH_SECONDS:
            self._ids, self._listed = self._runner.run(ids()), time.monotonic()
        return [each for each in self._ids if name in each]

    def busy(self, name: str) -> bool:
        """Whether one of them has a task or an activity outstanding, as it has for a while after a crash."""
        handles = map(self._client.get_workflow_handle, self.of(name))
        runs = (self._runner.run(handle.describe()).raw_description for handle in handles)
        return any(run.HasField("pending_workflow_task") or run.pending_activities for run in runs)
