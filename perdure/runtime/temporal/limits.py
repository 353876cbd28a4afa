"""This process's side of the limits: it asks their workflows for turns, runs those, and answers their roll calls."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from perdure.base.errors import Failed
from perdure.durable import limits, names, sandbox
from perdure.durable.limits import Answer, LimitWorkflow, Request, Turns
from perdure.engine.heart import REFUSALS
from perdure.objects.kind import Key
from perdure.runtime.temporal.connection import Connection
from perdure.sdk.limits import Limit

log = logging.getLogger(__name__)

_SECONDS = 15
_TIMEOUT = timedelta(seconds=_SECONDS)


class Limits:
    """The limits have a task queue of their own, since controllers in other processes may share them."""

    def __init__(self, temporal: Connection, cluster_id: str) -> None:
        self._temporal, self.cluster_id = temporal, cluster_id
        self._queue = names.limits_queue(cluster_id)
        self._process = f"{self._queue}/{secrets.token_hex(8)}"
        self._asked: set[str] = set()
        self._held: dict[str, str] = {}

    async def work(self, threads: ThreadPoolExecutor, sticky: timedelta) -> None:
        @activity.defn(name=limits.ROLL_CALL)
        async def roll_call() -> list[str]:
            return [*self._asked, *self._held]

        client = self._temporal.client
        granting = Worker(
            client,
            task_queue=self._queue,
            workflows=[LimitWorkflow],
            workflow_runner=sandbox.runner(),
            workflow_task_executor=threads,
            **self._temporal.extensions.for_worker(),
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
            sticky_queue_schedule_to_start_timeout=sticky,
        )
        one = PollerBehaviorSimpleMaximum(1)
        answering = Worker(
            client,
            task_queue=self._process,
            activities=[roll_call],
            activity_task_poller_behavior=one,
            **self._temporal.extensions.for_worker(),
        )
        with self._temporal.shared_with(granting), self._temporal.shared_with(answering):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(granting.run())
                tasks.create_task(answering.run())

    async def take(self, limit: Limit, workflow: str, step: str, token: str, again: bool, check: bool) -> Answer | None:
        request = Request(
            at_once=limit.at_once,
            per_second=limit.per_second,
            workflow=workflow,
            step=step,
            check=check,
            token=token,
            again=again,
            process=self._process,
            holding=[each for each, name in self._held.items() if name == limit.name],
        )
        self._asked.add(token)  # the roll call can come before the answer
        answer: Answer | None = await self._update(limit, limits.TAKE, request, Answer)
        if answer:
            self._asked.discard(token)
            if answer.delay is not None and limit.at_once:
                self._held[token] = limit.name
        return answer

    async def give_back(self, limit: Limit, token: str) -> None:
        """If this is lost, the next roll call makes up for it."""
        if self._held.pop(token, None) or token in self._asked:
            self._asked.discard(token)
            with contextlib.suppress(RPCError):
                await self._handle(limit).signal(limits.GIVE_BACK, token, rpc_timeout=_TIMEOUT)

    async def throttle(self, limit: Limit, seconds: float) -> None:
        with contextlib.suppress(Failed):
            await self._update(limit, limits.THROTTLE, seconds)

    def _handle(self, limit: Limit) -> Any:
        return self._temporal.client.get_workflow_handle(names.limit_id(self.cluster_id, limit.name))

    async def _update(self, limit: Limit, name: str, argument: object, result: type | None = None) -> Any:
        """None if no answer came. The workflow ends when it has been idle for a minute, and is started when needed."""
        handle = self._handle(limit)
        try:
            async with asyncio.timeout(_SECONDS):
                while True:
                    try:
                        return await handle.execute_update(name, argument, result_type=result)
                    except RPCError as error:
                        if error.status != RPCStatusCode.NOT_FOUND:
                            raise
                    await self._temporal.client.start_workflow(
                        limits.TYPE,
                        Turns(name=limit.name),
                        id=handle.id,
                        task_queue=self._queue,
                        task_timeout=names.TASK_TIMEOUT,
                        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    )
        except (RPCError, TimeoutError, WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None  # the SDK has turned it into an error of its own
            if isinstance(error, RPCError) and error.status in REFUSALS:
                raise Failed(f"the limit {limit.name} needs Temporal's Workflow Updates: {error.message}") from None
            log.info("the limit %s has not answered: %r", limit.name, error)
            return None


class Limiter:
    """The limits, for one controller's steps."""

    def __init__(self, shared: Limits, name_of: Callable[[Key], str]) -> None:
        """`name_of` gives the id of an object's workflow."""
        self._shared, self._name_of = shared, name_of
        self.give_back, self.throttle = shared.give_back, shared.throttle

    async def take(self, limit: Limit, key: Key, step: str, token: str, *, again: bool, check: bool) -> Answer | None:
        return await self._shared.take(limit, self._name_of(key), step, token, again, check)
