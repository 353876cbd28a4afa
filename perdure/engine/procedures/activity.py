"""The activity that does all the work of a controller's runs. An activity's type is its action's name."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

from temporalio import activity
from temporalio.client import WorkflowFailureError
from temporalio.common import RawValue

from perdure.base.redaction import masking
from perdure.durable.run_messages import Agenda, Call, Called, Returned, RunTask
from perdure.engine.attempts import Attempt, Lapsed, Pulse, handed_on
from perdure.engine.binding import Binding
from perdure.engine.procedures.access import RunAccess, unless_gone
from perdure.engine.procedures.agenda import failure, look_at
from perdure.engine.procedures.calling import Calling
from perdure.engine.procedures.scene import note_of
from perdure.engine.step import described, expected
from perdure.telemetry import logs, traces

log = logging.getLogger(__name__)


class RunActivity:
    """`revive` starts a run's workflow again, if the run is still open."""

    def __init__(self, binding: Binding, pulse: Pulse, revive: Callable[[RunTask], Awaitable[object]]) -> None:
        self._binding, self._pulse, self._revive = binding, pulse, revive

    @activity.defn(dynamic=True)
    async def run(self, args: Sequence[RawValue]) -> Agenda | Called | Returned | None:
        task = activity.payload_converter().from_payload(args[0].payload, RunTask)
        if task.do == "wait":
            activity.raise_complete_async()
        if task.do == "show":
            if task.text:
                raise failure(task.text)
            return None
        controller, name = self._binding.controller.name, f"{task.procedure}/{activity.info().activity_type}"
        await self._pulse.recovered()
        if await self._binding.elsewhere(task.key):
            raise handed_on()
        with (
            logs.about(controller=controller, object=str(task.key), step=name),
            traces.span(name, {"perdure.controller": controller, "perdure.object": self._binding.title(task.key)}),
            Attempt(self._pulse, task.progress, long=False) as attempt,
        ):
            try:
                await attempt.prepare()
                result, error = await self._attempt(task, attempt)
            except (Lapsed, asyncio.CancelledError):
                if (details := activity.cancellation_details()) and details.not_found:
                    await self._revive(task)  # its workflow may have been terminated
                if activity.is_cancelled() and not (details and (details.worker_shutdown or details.not_found)):
                    raise asyncio.CancelledError from None
                raise failure("the attempt was cut short", final=False) from None
            if error:
                traces.fail(error)
                raise failure(error, result)
            return result

    async def _attempt(self, task: RunTask, attempt: Attempt) -> tuple[Agenda | Called | Returned, str]:
        try:
            if task.do == "follow":
                return await _follow(task.text), ""
            access = RunAccess(self._binding, task, attempt)
            with masking(access.mask):
                return await self._call(access, task.call, attempt) if task.call else (await look_at(access), "")
        except Exception as error:
            log.warning("the run cannot go on: %s", described(error), exc_info=None if expected(error) else error)
            raise failure(note_of(described(error)), final=False) from None

    async def _call(self, access: RunAccess, call: Call, attempt: Attempt) -> tuple[Called, str]:
        error = await (calling := Calling(access, call)).run()
        access = calling.access
        versions = {name: version for name, version in access.versions.items() if name not in access.unreachable}
        return Called(versions=versions, progress=attempt.saved if calling.unfinished else None), error


async def _follow(workflow_id: str) -> Returned:
    """For a workflow that is no longer a child of the one that asks."""
    with unless_gone():
        try:
            return Returned.of(await activity.client().get_workflow_handle(workflow_id, result_type=RawValue).result())
        except WorkflowFailureError as error:
            return Returned.after(error)
    return Returned(error="Temporal does not know its workflow")
