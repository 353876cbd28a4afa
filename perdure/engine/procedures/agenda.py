"""A look at a run: one round, and then what its workflow is to keep going."""

from __future__ import annotations

from pydantic_core import to_jsonable_python
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from perdure.durable.messages import Standing, newest
from perdure.durable.run_messages import Agenda, Call, Delegation
from perdure.durable.runs import NOT_NEEDED
from perdure.engine.procedures import progress, standing
from perdure.engine.procedures.access import RPC, RunAccess
from perdure.engine.procedures.announcements import summary
from perdure.engine.procedures.conditions import Conditions
from perdure.engine.procedures.entries import News
from perdure.engine.procedures.prospects import purpose
from perdure.engine.procedures.scene import Scene
from perdure.engine.procedures.trace import Trace
from perdure.objects.runs import RESUME, OpenRun, Record


async def look_at(access: RunAccess) -> Agenda:
    task, agenda = access.task, Agenda()
    news = News(task.wake, task.returned, Conditions(access).ask)

    async def change(scene: Scene, record: Record) -> Record:
        return await progress.next_record(scene, record, task.run, news)

    scene, record = await access.amend(change) or (None, None)
    if scene and (run := access.run_in(record)):
        agenda.again = record != scene.record
        await _fill(agenda, access, scene, run)
    elif record and record.last and record.last.id == task.run:
        agenda.outcome, agenda.message = record.last.outcome, summary(record.last)
    elif scene:
        agenda.outcome, agenda.message = NOT_NEEDED, "nothing calls for this run any more"
    else:
        agenda.outcome, agenda.message = "abandoned", "its object has gone, or is no longer this controller's"
    if agenda.outcome:
        agenda.standing = Standing(key=task.key, phase="Gone", message=agenda.message)
    for label in dict.fromkeys([*task.bars, *_waits(access.run_in(access.before))]):
        if label not in agenda.waits and not await _end_bar(task.bars.get(label), error := _error(record, label)):
            agenda.unshown[label] = error
    agenda.versions, agenda.unreachable = newest(access.versions, access.written), sorted(access.unreachable)
    return agenda


async def _fill(agenda: Agenda, access: RunAccess, scene: Scene, run: OpenRun) -> None:
    problem = standing.of_run(scene, run)
    agenda.standing, agenda.waits = Standing.of(access.key, None, [problem]), _waits(run)
    agenda.purpose = purpose(run) if run.trigger else ""
    if run.foreign or run.queued:
        return
    agenda.calls = [Call(action=name, long=entry.long) for name, entry in run.entries.items() if entry.calling]
    if run.back and run.back.calling:
        agenda.calls.append(Call(action=run.at[0], undo=True, long=run.entries.get(run.at[0], run.back).long))
    if delegated := [name for name in run.delegated() if run.entries[name].state != "stalled"]:
        intents = (await Trace.of(scene, run)).open
        agenda.delegations = [
            Delegation(
                action=name,
                id=access.delegated_id(run, name),
                type=intent.text,
                task_queue=intent.where,
                args=to_jsonable_python(intent.args),
                cancelled=run.entries[name].cancelling,
            )
            for name in delegated
            if (intent := intents.get(name)) and intent.kind == "workflow"
        ]


def _waits(run: OpenRun | None) -> list[str]:
    if run is None:
        return []
    if run.foreign or run.queued:
        return [RESUME] if run.foreign else ["wait for a turn"] * (run.ticket != 0)
    if run.back:
        return [f"withdraw {run.at[0]}"] * (run.entries[run.at[0]].kind == "advance")
    return [name for name, entry in run.reached().items() if entry.kind != "do"]


def _error(record: Record | None, label: str) -> str:
    run = record and (record.run or record.last)
    return run.entries[label].error if run and label in run.entries else ""


async def _end_bar(activity_id: str | None, error: str) -> bool:
    """Temporal may not have heard of the activity yet."""
    if activity_id is None:
        return False
    info = activity.info()
    bar = activity.client().get_async_activity_handle(
        workflow_id=info.workflow_id or "", run_id=info.workflow_run_id, activity_id=activity_id
    )
    try:
        await (bar.fail(failure(error), rpc_timeout=RPC) if error else bar.complete(rpc_timeout=RPC))
    except RPCError:
        return False
    return True


def failure(message: str, *details: object, final: bool = True) -> ApplicationError:
    category = ApplicationErrorCategory.BENIGN  # it is logged already
    return ApplicationError(
        message, *details, type="ActionFailed" if final else "Failed", non_retryable=final, category=category
    )
