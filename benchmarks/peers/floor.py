"""The floor: one signal, one local activity and one write for each change, on the SDK's default timeouts."""

from __future__ import annotations

import asyncio
import json
import os
from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.peers.mirroring import connect, mirror

_WATCH = "/apis/multicluster.alibaba.com/v1/remoteendpointslice?watch=1&resourceVersion=0"


@workflow.defn
class Floor:
    woken = False

    @workflow.signal
    def wake(self) -> None:
        self.woken = True

    @workflow.run
    async def run(self, name: str) -> None:
        while True:
            await workflow.wait_condition(lambda: self.woken)
            self.woken = False
            await workflow.execute_local_activity("write", name, start_to_close_timeout=timedelta(seconds=30))


async def main() -> None:
    client, http, senders = await Client.connect(os.environ["TEMPORAL_ADDRESS"]), connect(), asyncio.Semaphore(16)
    sources: dict[str, Any] = {}

    @activity.defn
    async def write(name: str) -> None:
        await mirror(http, name, sources[name]["metadata"]["labels"], sources[name]["spec"])

    async def wake(name: str) -> None:
        async with senders:
            await client.start_workflow(Floor.run, name, id=name, task_queue="floor", start_signal="wake")

    worker = Worker(
        client,
        task_queue="floor",
        workflows=[Floor],
        activities=[write],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=5000,
        max_concurrent_workflow_tasks=16,
    )
    async with worker, asyncio.TaskGroup() as wakes, http.get(_WATCH) as events:
        async for line in events.content:
            source = json.loads(line)["object"]
            sources[name := source["metadata"]["name"]] = source
            wakes.create_task(wake(name))


if __name__ == "__main__":
    asyncio.run(main())
