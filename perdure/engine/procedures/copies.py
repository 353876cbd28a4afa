"""Reads the copy of an object's records out of its workflow's history.

A query would be shorter. But one that meets a signal on a worker that has not cached the workflow can make the SDK run
that signal early, and the history then never replays. Both are likely just after a start.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta

from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client

from perdure.durable import names
from perdure.durable.messages import Records, Result, State

_TIMEOUT = timedelta(seconds=10)


async def kept_by(client: Client, workflow_id: str) -> Records | None:
    kept = None
    async for event in client.get_workflow_handle(workflow_id).fetch_history_events(rpc_timeout=_TIMEOUT):
        payloads, model = _carried_by(event)
        for found in await client.data_converter.decode(payloads[:1], [model]) if payloads else ():
            if records := found if isinstance(found, Records | None) else found.records:
                kept = records.or_newer(kept)
    return kept


def _carried_by(event: HistoryEvent) -> tuple[Sequence[Payload], type]:
    if event.HasField("workflow_execution_started_event_attributes"):
        return event.workflow_execution_started_event_attributes.input.payloads, State
    if (signal := event.workflow_execution_signaled_event_attributes).signal_name in (names.KEEP, names.KEEP_RUN):
        return signal.input.payloads, Records
    if "result" in (marker := event.marker_recorded_event_attributes.details):  # of a local activity
        return marker["result"].payloads, Result
    return event.activity_task_completed_event_attributes.result.payloads, Result
