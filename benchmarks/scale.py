"""What grows with the number of objects, and what must not."""

from __future__ import annotations

import asyncio
import gc
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence

from benchmarks.driver import Driver, Figures, Metrics, cpu_seconds, megabytes, names, peak_megabytes, settle
from benchmarks.workloads import GLOBALSERVICE
from perdure import Kind
from perdure.apis.builtin import ENDPOINT_SLICE, SERVICE
from perdure.apis.hybridnet import REMOTE_ENDPOINT_SLICE
from perdure.kube.client import Client
from perdure.lab import Lab, Process
from perdure.runtime.settings import ClusterSettings
from perdure.testing import eventually

_SAMPLES, _BURST, _TURNS = 100, 300, 3
_KINDS = SERVICE, ENDPOINT_SLICE, REMOTE_ENDPOINT_SLICE
_IDLE_SECONDS = 65  # a little over the audit's interval


def scale() -> Figures:
    """globalservice with 1,000 and with 10,000 objects; then idle; then a restart."""
    return _measure(10_000)


def large() -> Figures:
    """The same with 50,000 objects, which takes half an hour. It runs only if it is named."""
    return _measure(50_000)


def _measure(count: int) -> Figures:
    with Lab(audit=True) as lab:
        driver, objects = Driver(lab, GLOBALSERVICE), names(count)
        operator = lab.operator("globalservice")
        driver.create(objects[:_SAMPLES])
        for _ in range(1 + _TURNS):
            driver.edit(objects[:_SAMPLES])
        figures = {"create": (count - _SAMPLES) / driver.create(objects[_SAMPLES:])}
        figures |= _beside_a_thousand(driver, operator, objects)
        figures |= {"rss_mb": megabytes(operator), "peak_mb": peak_megabytes(operator)}
        figures |= _idle(lab, operator)
        turns = []
        for turn in range(_TURNS):
            turns.append(_status(lab) | {"bare_list_s": _bare_list(lab)})
            operator, restart = _restart(lab, driver, operator, objects[count // 2 + turn], count)
            turns[-1] |= restart
        return figures | {figure: statistics.median(each[figure] for each in turns) for figure in turns[0]}


def _beside_a_thousand(large: Driver, its_operator: Process, objects: Sequence[str]) -> Figures:
    """The two sizes take turns, since the machine's speed drifts by more than they differ."""
    with Lab(audit=True) as lab:
        small, warm = Driver(lab, GLOBALSERVICE), objects[-_BURST:]
        sides = {"_1000": (small, lab.operator("globalservice")), "": (large, its_operator)}
        small.create(objects[-1000:])
        samples: dict[str, list[float]] = defaultdict(list)
        for driver in (small, large):
            driver.edit(warm)
        for size, (driver, operator) in [*sides.items()] * _TURNS:
            burst = driver.burst(operator, warm)
            for figure in ("cpu_ms", "operator_cpu_ms"):
                samples[figure + size].append(burst[figure])
        # The first objects have as long a history as the warm ones, and have long left the worker's cache.
        for name, cold in zip(warm, objects[:_SAMPLES], strict=False):
            for size, (driver, _) in sides.items():
                samples[f"p50_ms{size}"].append(driver.latency([name]))
            samples["cold_p50_ms"].append(large.latency([cold]))
        medians = {figure: statistics.median(values) for figure, values in samples.items()}
        return medians | {"rss_mb_1000": megabytes(sides["_1000"][1])}


def _status(lab: Lab) -> Figures:
    status = [sys.executable, "-m", "perdure", "status", "--controllers", "globalservice"]
    kubectl = [lab.bin("kubectl"), "get", "services", "--all-namespaces"]
    figures = {}
    for figure, command in {"kubectl_s": kubectl, "status_s": status, "stuck_s": [*status, "--stuck"]}.items():
        began = time.perf_counter()
        subprocess.run(command, env=lab.env, capture_output=True, check=True)
        figures[figure] = time.perf_counter() - began
    return figures


def _bare_list(lab: Lab) -> float:
    """The three kinds that the operator watches, side by side and in pages as it lists them. Nothing is kept."""

    async def pages(client: Client, kind: Kind) -> None:
        async for _ in client.pages(kind):
            pass

    async def all_kinds() -> None:
        async with ClusterSettings(kubeconfig=lab.env["KUBECONFIG"]).clusters() as clusters:
            await asyncio.gather(*(pages(clusters.local, kind) for kind in _KINDS))

    gc.disable()  # this process's own heap must not slow it
    try:
        began = time.perf_counter()
        asyncio.run(all_kinds())
        return time.perf_counter() - began
    finally:
        gc.enable()


def _idle(lab: Lab, operator: Process) -> Figures:
    settle(operator, lab.temporal)
    audit, before = lab.cluster.audit(), cpu_seconds(operator)
    time.sleep(_IDLE_SECONDS)
    return {
        "idle_percent_of_a_core": (cpu_seconds(operator) - before) / _IDLE_SECONDS * 100,
        "idle_requests_but_watches": sum(request.verb != "watch" for request in audit.requests()),
    }


def _restart(lab: Lab, driver: Driver, old: Process, edited: str, count: int) -> tuple[Process, Figures]:
    old.stop()
    audit, metrics, began = lab.cluster.audit(), Metrics(), time.perf_counter()
    operator = lab.operator("globalservice", *metrics.flags)
    driver.edit([edited])
    served = time.perf_counter() - began

    def checked() -> bool:
        settle(operator, lab.temporal)
        return metrics.total("perdure_objects") == count and metrics.total("perdure_queue_depth") == 0

    eventually(checked, 900)
    return operator, {
        "restart_edit_s": served,
        "restart_compared_s": time.perf_counter() - began,
        "restart_rss_mb": megabytes(operator),
        "restart_other_passes": metrics.passes() - 1,
        "restart_other_writes": len(audit.writes()) - 1,
    }
