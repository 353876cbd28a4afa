"""Ends a pass with the export's one-word state, and the Event that explains it."""

from __future__ import annotations

from activities.serviceexport import events
from activities.serviceexport.events import Event
from activities.serviceexport.routing import program_istio
from activities.serviceexport.rules import ERROR, PENDING, READY
from activities.serviceexport.settings import ExportContext
from activities.serviceexport.steps import publish_record
from perdure import Json, Problem, Report

# A step that waits names, as its reason, the Event that is to explain it.
_WAITS = {
    events.NO_SLICE.reason: (PENDING, events.NO_SLICE),
    events.NOT_A_MEMBER.reason: (PENDING, events.NOT_A_MEMBER),
    events.NO_CONFIG.reason: (PENDING, events.NO_CONFIG),
    events.SYNC_FAILED.reason: (ERROR, events.SYNC_FAILED),
}


def verdict(problem: Problem | None, status: Json) -> tuple[str | None, Event | None]:
    """The `exportStatus` to set and the Event to record. Either may be None."""
    if problem is None:
        return READY, None
    if problem.outcome == "refused":
        return ERROR, events.INVALID._replace(message=f"{events.INVALID.message}: {problem.message}")
    if problem.outcome == "waiting":
        return _WAITS.get(problem.reason, (PENDING, None))
    if problem.step == publish_record.name and not status.get("lastSync"):
        return ERROR, events.SYNC_FAILED
    if problem.step == program_istio.name:
        return PENDING, None
    # Nothing is known to be wrong with what is published: a hub that is away does not spoil a settled export.
    return None, None


async def report_outcome(ctx: ExportContext, report: Report) -> None:
    if ctx.deleting:
        return
    state, event = verdict(report.problem, ctx.raw.get("status") or {})
    if state:
        await ctx.set_status({"exportStatus": state})
    if event:
        await event.record(ctx)
