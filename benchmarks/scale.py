"""What grows with the number of objects, and what must not."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence

from benchmarks.driver import Driver, Figures, Metrics, cpu_seconds, megabytes, names, peak_megabytes, settle
from benchmarks.workloads import GLOBALSERVICE
from perdure.lab import Lab, Process
from perdure.testing import eventually

_SAMPLES, _BURST, _TURNS = 100, 300, 3
_IDLE_SECONDS = 65  # a little over the audit's interval


def scale() -> Figures:
    """globalservice with 1,000 and with 10,000 objects; then idle; then a restart."""
    with Lab(audit=True) as lab:
        driver, objects = Driver(lab, GLOBALSERVICE), names(10_000)
        operator = lab.operator("globalservice")
        driver.create(objects[:_SAMPLES])
        for _ in range(1 + _TURNS):
            driver.edit(objects[:_SAMPLES])
        figures = {"create_10000": (10_000 - _SAMPLES) / driver.create(objects[_SAMPLES:])}
        figures |= _beside_a_thousand(driver, operator, objects)
        # These have as long a history as the warm ones had, and have long left the worker's cache.
        figures["cold_p50_ms_10000"] = driver.latency(objects[:_SAMPLES])
        figures["rss_mb_10000"] = megabytes(operator)
        figures["peak_mb_10000"] = peak_megabytes(operator)
        figures["status_s_10000"] = _status(lab)
        return figures | _idle(lab, operator) | _restart(lab, driver, operator, objects[5000])


def _beside_a_thousand(large: Driver, its_operator: Process, objects: Sequence[str]) -> Figures:
    """The two sizes take turns, since the machine's speed drifts by more than they differ."""
    with Lab(audit=True) as lab:
        small, warm = Driver(lab, GLOBALSERVICE), objects[-_BURST:]
        sides = {1000: (small, lab.operator("globalservice")), 10_000: (large, its_operator)}
        small.create(objects[-1000:])
        samples: dict[str, list[float]] = defaultdict(list)
        for driver in (small, large):
            driver.edit(warm)
        for size, (driver, operator) in [*sides.items()] * _TURNS:
            burst = driver.burst(operator, warm)
            for figure in ("cpu_ms", "operator_cpu_ms"):
                samples[f"{figure}_{size}"].append(burst[figure])
        for name in warm[:_SAMPLES]:
            for size, (driver, _) in sides.items():
                samples[f"p50_ms_{size}"].append(driver.latency([name]))
        medians = {figure: statistics.median(values) for figure, values in samples.items()}
        return medians | {"rss_mb_1000": megabytes(sides[1000][1])}


def _status(lab: Lab) -> float:
    began = time.perf_counter()
    command = [sys.executable, "-m", "perdure", "status", "--controllers", "globalservice", "--stuck"]
    subprocess.run(command, env=lab.env, capture_output=True, check=True)
    return time.perf_counter() - began


def _idle(lab: Lab, operator: Process) -> Figures:
    settle(operator, lab.temporal)
    audit, before = lab.cluster.audit(), cpu_seconds(operator)
    time.sleep(_IDLE_SECONDS)
    return {
        "idle_percent_of_a_core": (cpu_seconds(operator) - before) / _IDLE_SECONDS * 100,
        "idle_requests_but_watches": sum(request.verb != "watch" for request in audit.requests()),
    }


def _restart(lab: Lab, driver: Driver, old: Process, edited: str) -> Figures:
    old.stop()
    audit, metrics, began = lab.cluster.audit(), Metrics(), time.perf_counter()
    operator = lab.operator("globalservice", *metrics.flags)
    eventually(lambda: metrics.total("perdure_leader"), 120)
    listed = time.perf_counter() - began
    latency = driver.edit([edited])
    eventually(lambda: metrics.total("perdure_objects") == 10_000 and metrics.total("perdure_queue_depth") == 0, 300)
    settle(operator, lab.temporal)
    return {
        "restart_listed_s": listed,
        "restart_edit_s": latency,
        "restart_compared_s": time.perf_counter() - began,
        "restart_rss_mb": megabytes(operator),
        "restart_other_passes": metrics.passes() - 1,
        "restart_other_writes": len(audit.writes()) - 1,
    }
