"""How the workflow runs an activity: locally, on the task queue, or as a retry that the server keeps."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import CancelledError, FailureError

from perdure.base.report import Problem
from perdure.durable.messages import Result, Task
from perdure.durable.names import ELSEWHERE, IN_ORDER

R = TypeVar("R", bound=Result)
T = TypeVar("T")

STEP_SECONDS = 120
"""An attempt ends itself after this long. Temporal's own limit is a little later, and only catches a hung worker."""
HEARTBEAT_SECONDS = 5

LIMIT = timedelta(seconds=STEP_SECONDS + 10)
HEARTBEAT = timedelta(seconds=HEARTBEAT_SECONDS)
LONG_HEARTBEAT = timedelta(seconds=45)
"""For long steps. Their worker keeps it at the short one for their first half minute."""
NO_LIMIT = timedelta(days=3650)
ONCE = RetryPolicy(maximum_attempts=1)


async def until(condition: Callable[[], bool], seconds: float | None = None, summary: str | None = None) -> None:
    """Waits for a condition, but no longer than `seconds`."""
    if not condition() and (seconds is None or seconds > 0):
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(condition, timeout=seconds, timeout_summary=summary)


async def local(step: str, task: Task, result: type[R]) -> R:
    return await _outcome(step, nearby(step, task, result), result)


async def nearby(name: str, task: object, result: type[T]) -> T:
    """Runs an activity on this worker or, if that does not watch the object, on one that does."""
    found: T
    try:
        found = await workflow.execute_local_activity(
            name, task, result_type=result, start_to_close_timeout=LIMIT, retry_policy=ONCE
        )
    except FailureError as error:
        if getattr(error.__cause__ or error, "type", None) != ELSEWHERE:
            raise
        found = await workflow.execute_activity(
            name, task, result_type=result, start_to_close_timeout=LIMIT, heartbeat_timeout=HEARTBEAT
        )
    return found


async def queued(
    step: str,
    task: Task,
    result: type[R],
    *,
    unwanted: Callable[[], bool],
    grace: float = 0,
    long: bool = False,
    delays: tuple[float, float] = (1, 10),
    summary: str | None = None,
    id: str | None = None,
) -> R:
    """Runs a step until it ends, or until `grace` seconds after it has become `unwanted`.

    A cancelled attempt is waited for, since its writes could otherwise land after those of the next pass.
    """
    shortest, longest = (timedelta(seconds=each) for each in delays)
    handle = workflow.start_activity(
        step,
        task,
        result_type=result,
        start_to_close_timeout=NO_LIMIT if long else LIMIT,
        heartbeat_timeout=LONG_HEARTBEAT if long else HEARTBEAT,
        retry_policy=RetryPolicy(initial_interval=shortest, maximum_interval=longest),
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        summary=summary,
        activity_id=id,
    )
    await until(lambda: handle.done() or unwanted())
    await until(handle.done, grace, f"Let {step} finish")
    handle.cancel()
    return await _outcome(step, handle, result)


async def _outcome(step: str, call: Awaitable[R], result: type[R]) -> R:
    try:
        return await call
    except (FailureError, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if workflow.cancellation_reason() is not None or (task and task.cancelling()):
            raise asyncio.CancelledError from None
        cause = error.__cause__ or error
        if isinstance(cause, CancelledError | asyncio.CancelledError) or getattr(cause, "type", None) == IN_ORDER:
            return result(stale=True)
        return result(problems=[Problem(step, "failed", "", getattr(cause, "message", "") or "the attempt was lost")])
