"""Wakes one workflow by hand, and follows it. Nothing is written to a cluster."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from datetime import timedelta

from temporalio.client import WorkflowQueryFailedError
from temporalio.service import RPCError

from perdure.admin import targets
from perdure.admin.fleet import Fleet
from perdure.admin.targets import Target
from perdure.base.errors import Unconfigured, UsageError
from perdure.durable import names
from perdure.durable.messages import Standing, State, Wake
from perdure.engine.cache import selection_of, watch_name
from perdure.objects.fields import version_of
from perdure.runtime.temporal.workflows import Workflows

_QUERY = timedelta(seconds=5)
_LONGEST_PAUSE = 1


async def wake(fleet: Fleet, target: Target) -> Workflows:
    workflows, versions = await fleet.workflows(target.controller), {}
    try:
        obj = await targets.fetch(fleet, target)
    except Unconfigured as error:
        if await workflows.standing(target.key) is None:
            raise UsageError(f"{target} has no open workflow, and to look for the object, {error}") from None
    else:
        if obj is None and await workflows.standing(target.key) is None:
            raise await targets.not_found(fleet, target)
        # So that the pass sees an edit that was made just before. A watch never reaches what it does not select.
        watch = target.controller.selections[target.kind][0]
        namespace = watch.namespace if isinstance(watch.namespace, str) else ""
        if obj and selection_of(target.kind, watch, namespace).holds(obj):
            versions[watch_name(target.kind)] = version_of(obj)
    await workflows.signal(target.key, Wake(causes=["perdure reconcile"], versions=versions, urgent=True), str(target))
    return workflows


async def standings(workflows: Workflows, target: Target) -> AsyncIterator[Standing]:
    """Where it stands, again and again, once a pass has dealt with the wake."""
    handle, due, began = workflows.client.get_workflow_handle(workflows.id(target.key)), None, time.monotonic()
    while True:
        state = None
        with contextlib.suppress(RPCError, WorkflowQueryFailedError):
            state = await handle.query(names.QUERY, result_type=State, rpc_timeout=_QUERY)
        if state:
            # A query is answered after the signals before it, so the wake is pending, or is in the latest pass.
            due = state.number + bool(state.pending) if due is None else due
            last = state.passes[-1] if state.passes else None
            if state.standing.phase == "Gone" or (last and last.number >= due and last.phase != "Reconciling"):
                yield state.standing
        await asyncio.sleep(min(0.05 + (time.monotonic() - began) / 5, _LONGEST_PAUSE))
