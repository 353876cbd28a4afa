"""Tells whether a task queue has a live worker.

Temporal lists a poller for minutes after its process has ended, so only a task that is taken proves one alive.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
import uuid
from datetime import timedelta

from temporalio.client import Client
from temporalio.common import Priority
from temporalio.service import RPCError

from perdure.durable.messages import Standing, State
from perdure.objects.kind import Key
from perdure.runtime.temporal.releases import pollers

TIMEOUT = timedelta(seconds=10)

_PATIENCE = 3
_NOBODY = Key("", "(liveness probe)")  # no object can have this name


async def living(client: Client, task_queue: str) -> list[str]:
    """The pollers, if any takes a task: that of a workflow for no object, which ends at once."""
    before = await pollers(client, task_queue)
    probe = await client.start_workflow(
        "LivenessProbe",
        State(kind="", standing=Standing(key=_NOBODY)),
        id=f"{task_queue}/probe/{uuid.uuid4().hex}",
        task_queue=task_queue,
        execution_timeout=timedelta(seconds=30),
        priority=Priority(priority_key=1),
        rpc_timeout=TIMEOUT,
    )
    try:
        deadline = time.monotonic() + _PATIENCE
        # The third event is the start of its first task.
        while not (taken := (await probe.describe(rpc_timeout=TIMEOUT)).history_length > 2):
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(0.1)
    finally:
        with contextlib.suppress(RPCError):
            await probe.terminate(reason="the probe is over", rpc_timeout=TIMEOUT)
    after = await pollers(client, task_queue)
    if taken:
        return list(after) or ["a worker"]
    # One that works through a backlog may not have come to the probe, but keeps asking.
    return [identity for identity, at in after.items() if at > before.get(identity, 0)]


async def polled(client: Client, task_queue: str) -> bool:
    """Whether a worker has asked for tasks of late. One that is just starting is given a moment."""
    deadline = time.monotonic() + _PATIENCE
    while not await pollers(client, task_queue):
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.1)
    return True
