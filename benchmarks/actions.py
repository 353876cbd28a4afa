"""The actions that Temporal Cloud would bill, counted from the histories."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable
from functools import partial
from importlib import import_module

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client

from benchmarks.driver import Driver, Figures, Metrics, await_running, settle
from benchmarks.rollouts import rollout
from benchmarks.workloads import GLOBALSERVICE
from perdure.lab import Lab, Process
from perdure.runtime import loader
from perdure.testing import Kit, eventually

_CHECKS_A_DAY = 24 * 60
_IDLE_SECONDS = 30
_EDITS, _CALLS = 100, 20
_ONE_EACH = (
    "workflow_execution_signaled",
    "workflow_execution_update_accepted",
    "timer_started",
    "upsert_workflow_search_attributes",
)


def actions() -> Figures:
    """For a creation, a change and an idle day of each controller's test scenario, an edit and a procedure."""
    figures = {}
    with Lab() as lab:
        for name in loader.installed():
            figures |= {f"{name}_{figure}": value for figure, value in _scenario(lab, name).items()}
    with Lab() as lab:
        driver = Driver(lab, GLOBALSERVICE)
        with _running(lab, "globalservice"):
            driver.create(["edited"])
            before = _count(lab, "globalservice")
            driver.latency(["edited"] * _EDITS)
            figures["mean_edit"] = (_count(lab, "globalservice") - before) / _EDITS
    with Lab() as lab, Kit(lab) as kit:
        return figures | _procedure(lab, kit)


def _scenario(lab: Lab, name: str) -> Figures:
    scenario, count, figures = import_module(f"tests.{name}.scenario"), partial(_count, lab, name), {}
    flags = scenario.prepare(lab)
    # The only timer is slowed for the changes, and then hastened for the idle time.
    slow, fast = (["--dns-check-interval", each] if name == "apischeme" else [] for each in ("1h", "1s"))
    with _running(lab, name, *flags, *slow) as operator:
        for phase in ("create", "change"):
            before = count()
            getattr(scenario, phase)(lab, "billed")
            eventually(partial(scenario.converged, lab, "billed", phase), 120)
            settle(operator, lab.temporal)
            figures[phase] = count() - before
    metrics = Metrics()
    with _running(lab, name, *flags, *fast, *metrics.flags):
        time.sleep(5)
        before, checks = count(), -metrics.passes()
        time.sleep(_IDLE_SECONDS)
        after, checks = count(), checks + metrics.passes()
    return figures | {"idle_day": (after - before) * (_CHECKS_A_DAY / checks if checks else 86400 / _IDLE_SECONDS)}


def _procedure(lab: Lab, kit: Kit) -> Figures:
    """Two runs differ only in their number of calls."""
    operator, costs = kit.run("benchmarks.rollouts:unused"), []
    for calls in (0, _CALLS):
        kit.ready(obj := lab.cluster.apply(rollout(f"of-{calls}", stints=[calls])))
        before = _count(lab, "unused")
        kit.start(obj, "work")
        kit.at(obj, "stint-0", 120)
        kit.approve(obj, "stint-0")
        kit.ended(obj, "work")
        settle(operator, lab.temporal)
        costs.append(_count(lab, "unused") - before)
    return {"run_with_an_approval": costs[0], "each_call_of_a_run": (costs[1] - costs[0]) / _CALLS}


def _running(lab: Lab, controller: str, *flags: str) -> Process:
    operator = lab.operator(controller, *flags)
    await_running(operator)
    return operator


def _count(lab: Lab, controller: str) -> int:
    """The controller's actions so far. A history does not show the attempts of an activity until that has ended."""

    async def count() -> int:
        client, total = await Client.connect(lab.temporal_address), 0
        async for run in client.list_workflows(f"WorkflowId STARTS_WITH '{controller}/'"):
            handle = client.get_workflow_handle(run.id, run_id=run.run_id)
            total += _billed((await handle.fetch_history()).events)
            pending = (await handle.describe()).raw_description.pending_activities
            total += sum(each.attempt - (not each.HasField("last_started_time")) for each in pending)
        return total

    time.sleep(1)  # lists lag
    return asyncio.run(count())


def _billed(events: Iterable[HistoryEvent]) -> int:
    """Besides those that are one each: a run, an activity's attempt, and a task's local activities."""
    total, tasks_with_local_activities = 0, set()
    for event in events:
        kind = (event.WhichOneof("attributes") or "").removesuffix("_event_attributes")
        if kind == "workflow_execution_started":
            # A first run is started by a signal, and the two are one action.
            total += bool(event.workflow_execution_started_event_attributes.continued_execution_run_id)
        elif kind in _ONE_EACH:
            total += 1
        elif kind == "activity_task_started":
            total += event.activity_task_started_event_attributes.attempt
        elif kind == "marker_recorded":
            tasks_with_local_activities.add(event.marker_recorded_event_attributes.workflow_task_completed_event_id)
    return total + len(tasks_with_local_activities)
