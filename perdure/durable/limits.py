"""The workflow of one `Limit`, which gives out the turns.

A step that gets no turn ends as waiting. It is invited back, by a wake, when a turn has been set aside for it.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Coroutine
from datetime import timedelta
from typing import Any

from pydantic import BaseModel, Field
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import FailureError

from perdure.durable import names
from perdure.durable.calls import until
from perdure.durable.messages import Wake

TYPE, TAKE, GIVE_BACK, THROTTLE, ROLL_CALL = "PerdureLimit", "take", "give-back", "throttle", "roll-call"

_HORIZON = 2  # a step sleeps at most about so long for its moment, and otherwise queues
_INVITATION_SECONDS = 15
_ROLL_CALL_SECONDS = 5
_ANSWER = timedelta(seconds=6)
_TRIES = 2  # so that a Temporal which has stood still does not take the living for dead
_IDLE_SECONDS = 60
_MOST_WAITING = 2000
_MOST_PROCESSES = 50
_LONG_HISTORY = 400


class Request(BaseModel):
    at_once: int | None = None
    per_second: float | None = None
    workflow: str
    step: str
    check: bool = False
    """The step wants to be woken for a timed check."""
    token: str
    """Names the turn. A step that asks again with the same token keeps its turn, and only waits for its moment."""
    again: bool = False
    process: str
    """The task queue on which its process answers a roll call."""
    holding: list[str] = Field(default_factory=list)
    """That process's other turns, in case this workflow has been lost."""


class Answer(BaseModel):
    delay: float | None = None
    """The seconds until the call may begin. None if it has no turn."""
    throttled: float = 0
    queued: bool = False


class Turns(BaseModel):
    """The workflow's input, and what it carries into its next run. A new field needs a default."""

    name: str
    at_once: int | None = None
    per_second: float | None = None
    holders: dict[str, str] = Field(default_factory=dict)
    """The process of each token."""
    waiting: dict[str, bool] = Field(default_factory=dict)
    """In order, each `STEP WORKFLOW` with whether it is for a check."""
    invited: dict[str, float] = Field(default_factory=dict)
    next_at: float = 0
    throttled_until: float = 0
    processes: list[str] = Field(default_factory=list)


@workflow.defn(name=TYPE)
class LimitWorkflow:
    @workflow.init
    def __init__(self, turns: Turns) -> None:
        self._turns, self._stirred, self._calling_roll = turns, False, False
        self._errands = 0

    @workflow.update(name=TAKE)
    def take(self, request: Request) -> Answer:
        turns, now, ticket = self._turns, workflow.time(), f"{request.step} {request.workflow}"
        turns.at_once, turns.per_second, self._stirred = request.at_once, request.per_second, True
        if request.process not in turns.processes:
            turns.processes = [*turns.processes, request.process][-_MOST_PROCESSES:]
            turns.holders |= dict.fromkeys(request.holding, request.process)
        invited = turns.invited.pop(ticket, None) is not None
        if now < turns.throttled_until:
            return Answer(throttled=turns.throttled_until - now)
        if not (request.again or invited or (self._has_room(now) and not turns.waiting)):
            if ticket in turns.waiting or len(turns.waiting) < _MOST_WAITING:
                turns.waiting[ticket] = request.check
            return Answer(queued=ticket in turns.waiting)
        if turns.at_once:
            turns.holders[request.token] = request.process
        start = max(now, turns.next_at)
        turns.next_at = start + 1 / turns.per_second if turns.per_second else 0
        return Answer(delay=start - now)

    @workflow.signal(name=GIVE_BACK)
    def give_back(self, token: str) -> None:
        self._turns.holders.pop(token, None)
        self._stirred = True

    @workflow.update(name=THROTTLE)
    def throttle(self, seconds: float) -> None:
        self._turns.throttled_until = max(self._turns.throttled_until, workflow.time() + seconds)
        self._stirred = True

    @workflow.query(name=names.QUERY)
    def describe(self) -> Turns:
        """Who has a turn, and who waits for one."""
        return self._turns

    @workflow.run
    async def run(self, turns: Turns) -> None:
        turns = self._turns
        while True:
            now, self._stirred = workflow.time(), False
            outgrown = workflow.info().get_current_history_length() >= _LONG_HISTORY
            if outgrown and not self._errands:
                workflow.continue_as_new(turns)
            turns.invited = {ticket: at for ticket, at in turns.invited.items() if at > now}
            while turns.waiting and self._has_room(now):
                ticket = next(iter(turns.waiting))
                turns.invited[ticket] = now + _INVITATION_SECONDS
                self._start(self._invite(ticket, turns.waiting.pop(ticket)))
            if turns.waiting and turns.holders and not (self._calling_roll or outgrown):
                self._calling_roll = True
                self._start(self._call_roll())
            workflow.set_current_details(f"{len(turns.holders)} have a turn, and {len(turns.waiting)} wait for one.")
            idle = not (turns.holders or turns.waiting or turns.invited or self._errands)
            due = max(turns.next_at, turns.throttled_until, now) + _IDLE_SECONDS if idle else self._due(now)
            await until(lambda: self._stirred, due and due - now)
            if idle and not self._stirred:
                return

    def _has_room(self, now: float) -> bool:
        turns = self._turns
        full = turns.at_once and len(turns.holders) + len(turns.invited) >= turns.at_once
        return not full and now >= turns.throttled_until and self._backlog(now) <= _HORIZON

    def _backlog(self, now: float) -> float:
        turns = self._turns
        return max(0, turns.next_at - now) + len(turns.invited) / turns.per_second if turns.per_second else 0

    def _due(self, now: float) -> float | None:
        """When time alone may let somebody in."""
        turns = self._turns
        times = [*turns.invited.values()]
        if turns.waiting:
            times += [turns.throttled_until, turns.next_at - _HORIZON / 2]
        return min((at for at in times if at > now), default=None)

    def _start(self, errand: Coroutine[Any, Any, None]) -> None:
        async def run() -> None:
            await errand
            self._errands, self._stirred = self._errands - 1, True

        self._errands += 1
        asyncio.ensure_future(run())  # noqa: RUF006  # the workflow's event loop keeps it

    async def _invite(self, ticket: str, check: bool) -> None:
        wake = Wake(causes=[f"its turn under the limit {self._turns.name}"], check=check)
        try:
            await workflow.get_external_workflow_handle(ticket.partition(" ")[2]).signal(names.SIGNAL, wake)
        except FailureError:  # its object has gone
            self._turns.invited.pop(ticket, None)

    async def _call_roll(self) -> None:
        """While others wait, takes back the turns that their process no longer has, as when it has died."""
        await workflow.sleep(_ROLL_CALL_SECONDS)
        holders = dict(self._turns.holders) if self._turns.waiting else {}
        answers = await asyncio.gather(*map(_turns_of, sorted(set(holders.values()))))
        for token in holders.keys() - {token for answer in answers for token in answer}:
            self._turns.holders.pop(token, None)
        self._calling_roll = False


async def _turns_of(process: str) -> list[str]:
    for _ in range(_TRIES):
        with contextlib.suppress(FailureError):
            once = RetryPolicy(maximum_attempts=1)
            tokens: list[str] = await workflow.execute_activity(
                ROLL_CALL, task_queue=process, schedule_to_close_timeout=_ANSWER, retry_policy=once
            )
            return tokens
    return []
