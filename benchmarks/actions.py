"""The actions that Temporal Cloud would bill, counted from the histories."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable
from functools import partial
from importlib import import_module

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client

from benchmarks.driver import Driver, Figures, await_running, settle
from benchmarks.workloads import GLOBALSERVICE
from perdure.lab import Lab, Process
from perdure.runtime import loader
from perdure.testing import eventually

_CHECKS_A_DAY = 24 * 60
_IDLE_SECONDS = 30
_EDITS = 100


def actions() -> Figures:
    """For a creation, a change and an idle day of each controller's test scenario; and for the mean edit."""
    figures = {}
    with Lab() as lab:
        for name in loader.installed():
            figures |= {f"{name}_{figure}": value for figure, value in _scenario(lab, name).items()}
    with Lab() as lab:
        driver = Driver(lab, GLOBALSERVICE)
        with _running(lab, "globalservice"):
            driver.create(["edited"])
            before = _count(lab, "globalservice")[0]
            driver.latency(["edited"] * _EDITS)
            figures["mean_edit"] = (_count(lab, "globalservice")[0] - before) / _EDITS
    return figures


def _scenario(lab: Lab, name: str) -> Figures:
    scenario, count, figures = import_module(f"tests.{name}.scenario"), partial(_count, lab, name), {}
    flags = scenario.prepare(lab)
    # The only timer is slowed for the changes, and then hastened for the idle time.
    slow, fast = (["--dns-check-interval", each] if name == "apischeme" else [] for each in ("1h", "1s"))
    with _running(lab, name, *flags, *slow) as operator:
        for phase in ("create", "change"):
            before = count()[0]
            getattr(scenario, phase)(lab, "billed")
            eventually(partial(scenario.converged, lab, "billed", phase), 120)
            settle(operator, lab.temporal)
            figures[phase] = count()[0] - before
    with _running(lab, name, *flags, *fast):
        time.sleep(5)
        before, checks_before = count()
        time.sleep(_IDLE_SECONDS)
        after, checks = count()
    spans = _CHECKS_A_DAY / (checks - checks_before) if checks > checks_before else 86400 / _IDLE_SECONDS
    return figures | {"idle_day": (after - before) * spans}


def _running(lab: Lab, controller: str, *flags: str) -> Process:
    operator = lab.operator(controller, *flags)
    await_running(operator)
    return operator


def _count(lab: Lab, controller: str) -> tuple[float, int]:
    """The controller's actions and timed checks so far."""

    async def histories() -> list[list[HistoryEvent]]:
        client = await Client.connect(lab.temporal_address)
        runs = client.list_workflows(f"WorkflowId STARTS_WITH '{controller}/'")
        return [list(history.events) async for history in runs.map_histories()]

    time.sleep(1)  # lists lag
    found = asyncio.run(histories())
    scheduled = [event.activity_task_scheduled_event_attributes for events in found for event in events]
    return sum(map(_billed, found)), sum(each.activity_type.name == "check" for each in scheduled)


def _billed(events: Iterable[HistoryEvent]) -> int:
    """A run, a signal, a timer, an activity's attempt, a change of search attributes, a task's local activities."""
    total, tasks_with_local_activities = 0, set()
    for event in events:
        kind = (event.WhichOneof("attributes") or "").removesuffix("_event_attributes")
        if kind == "workflow_execution_started":
            # A first run is started by a signal, and the two are one action.
            total += bool(event.workflow_execution_started_event_attributes.continued_execution_run_id)
        elif kind in ("workflow_execution_signaled", "timer_started", "upsert_workflow_search_attributes"):
            total += 1
        elif kind == "activity_task_started":
            total += event.activity_task_started_event_attributes.attempt
        elif kind == "marker_recorded":
            tasks_with_local_activities.add(event.marker_recorded_event_attributes.workflow_task_completed_event_id)
    return total + len(tasks_with_local_activities)
