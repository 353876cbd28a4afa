"""The workflow of one run of a procedure. The run's record is on its object, so this can be lost and started anew.

It looks at the record, and keeps an activity going for each open action. One that stands for a wait occupies no worker
and has no timer: the leader wakes the workflow when the wait is over, and the look ends that activity.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Sequence
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ActivityError, ApplicationError, ChildWorkflowError, WorkflowAlreadyStartedError

from perdure.base.backoff import Backoff
from perdure.durable import display, names
from perdure.durable.calls import HEARTBEAT, LONG_HEARTBEAT, NO_LIMIT, ONCE, nearby, until
from perdure.durable.messages import Standing, newest
from perdure.durable.run_messages import Agenda, Call, Called, Delegation, Returned, RunState, RunTask, RunWake

SUCCEEDED, NOT_NEEDED = "succeeded", "not needed"

_LONG_HISTORY, _LONGEST_HISTORY = 1500, 10_000
_PAUSES = Backoff(0.5, 60)
_PERSISTENT = RetryPolicy(maximum_interval=timedelta(seconds=10))
_PLAIN = RunWake()


@workflow.defn(dynamic=True)
class RunWorkflow:
    @workflow.init
    def __init__(self, args: Sequence[RawValue]) -> None:
        self._state = workflow.payload_converter().from_payload(args[0].payload, RunState)
        self._calls: dict[str, asyncio.Task[None]] = {}
        self._delegations: dict[str, asyncio.Task[None]] = {}
        self._bars: dict[str, tuple[str, asyncio.Task[None]]] = {}
        self._ending: list[asyncio.Task[None]] = []
        self._drawn = 0

    @workflow.signal(name=names.SIGNAL)
    def wake(self, wake: RunWake = _PLAIN) -> None:
        """Looks at the run's record again. It needs no input."""
        self._state.pending = (self._state.pending or _PLAIN).merged(wake or _PLAIN)

    @workflow.query(name=names.QUERY)
    def describe(self) -> RunState:
        """Where the run stands. Its actions are in the record on its object."""
        return self._state

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> str:
        state = self._state
        while True:
            agenda = await self._look()
            self._draw(agenda)
            state.purpose = agenda.purpose or state.purpose
            self._publish(agenda.standing)
            if agenda.outcome:
                await until(lambda: all(each.done() for each in self._ending))
                if agenda.outcome not in (SUCCEEDED, NOT_NEEDED):
                    raise ApplicationError(agenda.message, type=agenda.outcome, non_retryable=True)
                if agenda.outcome == SUCCEEDED or not state.pending:
                    return agenda.message
                continue
            events = workflow.info().get_current_history_length()
            if not self._calls and events >= (_LONGEST_HISTORY if self._delegations else _LONG_HISTORY):
                workflow.continue_as_new(state, memo={names.MEMO: state.standing})
            await self._delegate(agenda.delegations)
            for call in agenda.calls if events < _LONGEST_HISTORY else ():
                if call.label not in self._calls:
                    self._calls[call.label] = asyncio.create_task(self._call(call))
            await until(lambda: agenda.again or state.pending is not None)  # noqa: B023

    async def _look(self) -> Agenda:
        state, failures = self._state, 0
        while True:
            # Only now, or a look that began before a call had ended would have it made again.
            self._calls = {label: task for label, task in self._calls.items() if not task.done()}
            wake, state.pending = state.pending or _PLAIN, None
            state.versions, returned = newest(state.versions, wake.versions), dict(state.returned)
            bars = {label: id for label, (id, _) in self._bars.items()}
            task = self._task(wake, returned=returned, bars=bars)
            try:
                agenda = await nearby(names.LOOK, task, Agenda)
            except (ActivityError, ApplicationError) as error:
                if workflow.cancellation_reason() is not None:
                    raise asyncio.CancelledError from None
                message = getattr(error.__cause__ or error, "message", "") or "the attempt was lost"
                self._publish(state.standing.model_copy(update={"phase": "Retrying", "message": message}))
                await until(lambda: state.pending is not None, _PAUSES.delay(failures), "Back off")
                state.pending, failures = wake.merged(state.pending or _PLAIN), failures + 1
                continue
            kept = {watch: version for watch, version in state.versions.items() if watch not in agenda.unreachable}
            state.versions = newest(kept, agenda.versions)
            wanted = {each.action for each in agenda.delegations}
            state.returned = {name: each for name, each in state.returned.items() if name in wanted}
            return agenda

    def _draw(self, agenda: Agenda) -> None:
        """Gives each wait its bar in the timeline."""
        self._ending = [each for each in self._ending if not each.done()]
        for label in [label for label in self._bars if label not in agenda.waits]:
            self._ending.append(bar := self._bars.pop(label)[1])
            if label in agenda.unshown:
                bar.cancel()
        for label, error in agenda.unshown.items():
            self._ending.append(self._bar(label, self._task(do="show", text=error))[1])
        for label in agenda.waits:
            if label not in self._bars:
                self._bars[label] = self._bar(label, self._task(do="wait"))

    def _bar(self, label: str, task: RunTask) -> tuple[str, asyncio.Task[None]]:
        self._drawn += 1
        handle = workflow.start_activity(
            label,
            task,
            activity_id=(id := f"{names.BAR}{self._drawn}"),
            start_to_close_timeout=NO_LIMIT if task.do == "wait" else HEARTBEAT,
            retry_policy=ONCE,
            cancellation_type=workflow.ActivityCancellationType.TRY_CANCEL,
        )
        handle.add_done_callback(lambda done: done.cancelled() or done.exception())  # the record tells how it went
        return id, handle

    async def _call(self, call: Call) -> None:
        state = self._state
        task = self._task(do="call", call=call, progress=state.progress.pop(call.label, None))
        try:
            called: Called = await self._persist(call.label, task, Called)
        except ActivityError as error:
            called = Called.model_validate(next(iter(getattr(error.__cause__, "details", ())), {}))
        if called.progress is not None:
            state.progress[call.label] = called.progress
        self.wake(RunWake(versions=called.versions))

    async def _delegate(self, delegations: list[Delegation]) -> None:
        """It returns once they have started, so that whoever cancels one later finds it."""
        wanted = {each.action: each for each in delegations}
        for action in [action for action in self._delegations if action not in wanted]:
            self._delegations.pop(action).cancel()
        for action, each in wanted.items():
            if action not in self._delegations and action not in self._state.returned:
                child = None if each.cancelled else await _start(each)
                self._delegations[action] = asyncio.create_task(self._await(each, child))

    async def _await(self, delegation: Delegation, child: Awaitable[RawValue | None] | None) -> None:
        try:
            if child:
                returned = Returned.of(await child)
            else:
                returned = await self._persist(delegation.action, self._task(do="follow", text=delegation.id), Returned)
        except (ChildWorkflowError, ActivityError) as error:
            returned = Returned.after(error)
        if delegation.action in self._delegations:
            self._state.returned[delegation.action] = returned
            self.wake()

    def _persist(self, label: str, task: RunTask, result: type) -> Any:
        """Temporal repeats an attempt that was lost. One that has failed is in the record, which says what follows."""
        return workflow.execute_activity(
            label,
            task,
            result_type=result,
            start_to_close_timeout=NO_LIMIT,
            heartbeat_timeout=LONG_HEARTBEAT if task.long else HEARTBEAT,
            retry_policy=_PERSISTENT,
        )

    def _task(self, wake: RunWake = _PLAIN, **more: Any) -> RunTask:
        state = self._state
        wake = wake.model_copy(update={"versions": state.versions})
        return RunTask(key=state.key, procedure=state.procedure, run=state.run, owner=state.owner, wake=wake, **more)

    def _publish(self, standing: Standing | None) -> None:
        state, before = self._state, self._state.standing
        if standing and standing.gist != before.gist:
            moved = standing.phase != before.phase
            state.standing = standing.model_copy(update={"since": workflow.time() if moved else before.since})
            if moved:  # not for each action, which the timeline shows anyway
                workflow.upsert_memo({names.MEMO: state.standing})
        workflow.set_current_details(display.run_details(state.kind, state.owner, state.purpose, state.standing))


async def _start(delegation: Delegation) -> Awaitable[RawValue | None] | None:
    with contextlib.suppress(WorkflowAlreadyStartedError):  # by an earlier workflow of this run
        return await workflow.start_child_workflow(
            delegation.type,
            args=delegation.args,
            id=delegation.id,
            task_queue=delegation.task_queue,
            result_type=RawValue,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
            static_summary=display.summary(delegation.action),
        )
    return None
