"""Memory over many edits, and beside many objects that are none of ours."""

from __future__ import annotations

import statistics
from concurrent.futures import ThreadPoolExecutor

from benchmarks.driver import Driver, Figures, await_running, megabytes, names, peak_megabytes, settle
from benchmarks.workloads import GLOBALSERVICE
from perdure import Json
from perdure.lab import Lab, Process
from tests.serviceexport import scenario as serviceexport
from tests.sesame import scenario as sesame


def edits() -> Figures:
    """globalservice's memory over 20,000 edits of 500 objects, each of which is a pass."""
    with Lab() as lab:
        driver, objects = Driver(lab, GLOBALSERVICE), names(500)
        operator = lab.operator("globalservice")
        driver.create(objects)
        figures = {}
        # Memory rises and falls as runs continue as new, so one reading says little.
        for done in range(5000, 20_001, 5000):
            readings = []
            for _ in range(10):
                driver.edit(objects)
                readings.append(megabytes(operator))
            figures[f"mean_mb_until_{done}"] = statistics.mean(readings)
        return figures | {"peak_mb": peak_megabytes(operator)}


def unrelated() -> Figures:
    """sesame and serviceexport, started without and with 10,000 Pods and 10,000 ConfigMaps of about 2 kB."""
    with Lab() as lab:
        operator = lab.operator("sesame,serviceexport", *sesame.prepare(lab), *serviceexport.prepare(lab))
        before = _started(operator, 1)
        operator.stop()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: [lab.cluster.create(each) for each in _strangers(name)], names(10_000)))
        return {"rss_mb": before, "added_mb": _started(operator.start(), 2) - before}


def _started(operator: Process, times: int) -> float:
    await_running(operator, starts=times, patience=300)
    settle(operator)
    return megabytes(operator)


def _strangers(name: str) -> list[Json]:
    labels = {"app": f"app-{len(name)}", "pod-template-hash": "7d9c5b8f6d", "team": "payments"}
    head = {"apiVersion": "v1", "metadata": {"name": name, "namespace": "default", "labels": labels}}
    env = [{"name": f"SETTING_{number}", "value": "v" * 40} for number in range(20)]
    return [
        {**head, "kind": "Pod", "spec": {"containers": [{"name": "app", "image": "example.com/app:1", "env": env}]}},
        {**head, "kind": "ConfigMap", "data": {"settings": "s" * 2000}},
    ]
