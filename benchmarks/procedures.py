"""What procedures cost: while they wait, as a run grows, and for a controller that has none."""

from __future__ import annotations

import asyncio
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from temporalio.client import Client

from benchmarks.driver import Figures, Metrics, cpu_seconds, megabytes, names, settle
from benchmarks.rollouts import WAITS, Rollout, rollout, times_of
from perdure import Json
from perdure.durable.names import RUNS_PREFIX
from perdure.lab import Lab
from perdure.testing import Kit, eventually
from perdure.testing.runs import open_actions, open_runs

_RUNS = 1000
_IDLE_SECONDS = 130  # two audits
_EXPORT_SECONDS = 3  # the SDK's counts reach the metrics page once a second
_STINT, _TURNS = 11, 10
_EDITS = _AT_ONCE = 20
_PATIENCE = 1200
_LOOKS = ("ListWorkflowExecutions", "CountWorkflowExecutions", "DescribeNamespace", "RecordWorkerHeartbeat")
"""What an operator sends to Temporal now and then, however many runs it has. None of it is an action."""


def procedures() -> Figures:
    """1,000 runs that wait; a run's 10th action and its 1,000th; and a controller without procedures."""
    return _without() | _growth() | _waiting()


def _waiting() -> Figures:
    with Lab(audit=True) as lab, Kit(lab) as kit:
        metrics, objects = Metrics(), names(_RUNS)
        operator = kit.run("benchmarks.rollouts:waiting", *metrics.flags)
        _apply_all(lab, [rollout(name, wait=WAITS[number % len(WAITS)]) for number, name in enumerate(objects)])

        def waits() -> Counter[str]:
            return Counter(name for each in _all(lab) for run in open_runs(each) for name in open_actions(run))

        eventually(lambda: settle(operator) or waits() == dict.fromkeys(WAITS, _RUNS // len(WAITS)), _PATIENCE)
        eventually(lambda: settle(operator, lab.temporal) or metrics.total("perdure_queue_depth") == 0, _PATIENCE)

        events, audit, calls, cpu = _length(lab), lab.cluster.audit(), metrics.calls(), cpu_seconds(operator)
        time.sleep(_IDLE_SECONDS)
        figures = {"waiting_percent_of_a_core": (cpu_seconds(operator) - cpu) / _IDLE_SECONDS * 100}

        def costs(prefix: str) -> Figures:
            made = metrics.calls() - calls
            return {
                f"{prefix}_requests": len(audit.requests()),
                f"{prefix}_temporal_calls": sum(count for call, count in made.items() if call not in _LOOKS),
                f"{prefix}_temporal_looks": sum(made[call] for call in _LOOKS),
                f"{prefix}_history_events": _length(lab) - events,
            }

        figures |= costs("waiting") | {"waiting_runs": waits().total(), "waiting_rss_mb": megabytes(operator)}

        # The same meters must show it when one run does go on.
        kit.approve(rollout(objects[0]), "approval")
        kit.ended(rollout(objects[0]), "wait")
        settle(operator)
        time.sleep(_EXPORT_SECONDS)
        return figures | costs("approved")


def _growth() -> Figures:
    """A long run and new ones take turns, since the machine's speed drifts."""
    figures = {}
    with Lab() as lab, Kit(lab) as kit:
        operator = kit.run("benchmarks.rollouts:unused")

        def begin(name: str, stints: list[int], result_bytes: int) -> Json:
            kit.start(obj := lab.cluster.apply(rollout(name, stints=stints, resultBytes=result_bytes)), "work")
            return _rest_at(kit, obj, 0)

        def stint(obj: Json, number: int) -> list[float]:
            """The milliseconds from each call to the next."""
            settle(operator, lab.temporal)
            kit.approve(obj, f"stint-{number - 1}")
            settle(operator)  # and ask the server nothing meanwhile
            times = times_of(lab.dir, _rest_at(kit, obj, number)["metadata"]["name"]).read_text().split()
            return [(later - earlier) * 1000 for earlier, later in pairwise(map(float, times[-_STINT:]))]

        for size in (0, 64):
            long = begin(f"long-{size}", [1000 - _STINT // 2, *[_STINT] * _TURNS], size)
            early, late = list[float](), list[float]()
            for turn in range(1, _TURNS + 1):
                early += stint(begin(f"short-{size}-{turn}", [_STINT // 2, _STINT], size), 1)
                late += stint(long, turn)
            suffix = f"_with_{size}_bytes" if size else ""
            figures |= {
                f"action_10_ms{suffix}": statistics.median(early),
                f"action_1000_ms{suffix}": statistics.median(late),
            }
    return figures


def _without() -> Figures:
    """Beside a controller that has a procedure and never runs it, which shows that the meters see procedures."""
    figures = {}
    for name in ("plain", "unused"):
        with Lab(audit=True) as lab, Kit(lab) as kit:
            metrics = Metrics()
            operator = kit.run(f"benchmarks.rollouts:{name}", *metrics.flags)
            for phase, numbers in (("create", [0]), ("edit", range(1, _EDITS + 1))):
                settle(operator)
                audit, before = lab.cluster.audit(), _length(lab)
                for number in numbers:
                    kit.ready(lab.cluster.apply(rollout("one", number=number)))
                    settle(operator)
                figures[f"{name}_{phase}_requests"] = len(audit.requests()) / len(numbers)
                figures[f"{name}_{phase}_history_events"] = (_length(lab) - before) / len(numbers)
            series = metrics.series("temporal_num_pollers")
            figures[f"{name}_polls_for_runs"] = sum(
                value for labels, value in series if RUNS_PREFIX in labels["task_queue"]
            )
            figures[f"{name}_task_queues"] = len({labels["task_queue"] for labels, _ in series})
    return figures


def _rest_at(kit: Kit, obj: Json, stint: int) -> Json:
    kit.at(obj, f"stint-{stint}", _PATIENCE)
    return obj


def _apply_all(lab: Lab, manifests: Sequence[Json]) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lab.cluster.apply, manifests))


def _all(lab: Lab) -> list[Json]:
    return lab.cluster.list(Rollout.KIND)


def _length(lab: Lab) -> int:
    """Of all histories together."""

    async def count() -> int:
        client, total = await Client.connect(lab.temporal_address), 0
        runs = [client.get_workflow_handle(run.id, run_id=run.run_id) async for run in client.list_workflows()]
        for start in range(0, len(runs), _AT_ONCE):
            described = await asyncio.gather(*(run.describe() for run in runs[start : start + _AT_ONCE]))
            total += sum(each.history_length for each in described)
        return total

    time.sleep(1)  # lists lag
    return asyncio.run(count())
