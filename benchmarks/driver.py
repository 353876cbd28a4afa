"""Edits objects as a user would, and times how long their children take to follow."""

from __future__ import annotations

import contextlib
import itertools
import json
import statistics
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.workloads import Workload
from perdure.lab import Lab, Process
from perdure.programs.network import HOST, Ports
from perdure.testing import eventually

_PATIENCE = 120
_PAUSE = 0.15
_CALM_CORES = 0.12

Figures = dict[str, float]
Running = Process | psutil.Process


class Driver:
    def __init__(self, lab: Lab, workload: Workload) -> None:
        self._lab, self._workload = lab, workload
        self._numbers = itertools.count(1)
        self._shown: dict[str, int] = {}
        self._changed = threading.Condition()
        lab.cluster.install([workload.model.crd()])
        threading.Thread(target=self._follow, daemon=True).start()

    def create(self, names: Sequence[str]) -> float:
        """Returns the seconds taken."""
        began = time.perf_counter()
        for name in names:
            for fixture in self._workload.fixtures(name):
                self._lab.cluster.apply(fixture)
        self.edit(names)
        return time.perf_counter() - began

    def edit(self, names: Sequence[str], *, wait: bool = True) -> float:
        """Edits from four threads, and returns the seconds until every child shows it."""
        number, began = next(self._numbers), time.perf_counter()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: self._lab.cluster.apply(self._workload.manifest(name, number)), names))
        with self._changed:
            for name in names if wait else ():
                while self._shown.get(name) != number:
                    if not self._changed.wait(_PATIENCE):
                        raise TimeoutError(f"the child of {name} does not follow")
        return time.perf_counter() - began

    def latency(self, names: Iterable[str]) -> float:
        """The median milliseconds of one edit of each, on a quiet cluster."""
        samples = []
        for name in names:
            time.sleep(_PAUSE)
            samples.append(self.edit([name]))
        return statistics.median(samples) * 1000

    def burst(self, operator: Process, names: Sequence[str], server: Running | None = None) -> Figures:
        """`server` is Temporal, if that is not the lab's."""
        processes = (operator, server or self._lab.temporal)
        settle(*processes)
        before = [cpu_seconds(each) for each in processes]
        seconds = self.edit(names)
        settle(*processes)
        own, temporal = ((cpu_seconds(p) - b) / len(names) * 1000 for p, b in zip(processes, before, strict=True))
        return {"burst": len(names) / seconds, "cpu_ms": own + temporal, "operator_cpu_ms": own}

    def _follow(self) -> None:
        cluster = self._lab.cluster
        url = f"{cluster.url}{cluster.path(self._workload.child)}?watch=1&resourceVersion=0"
        http = urllib3.PoolManager(ca_certs=str(cluster.ca), retries=False)
        with contextlib.suppress(urllib3.exceptions.HTTPError):  # the lab has ended
            while True:
                headers = {"Authorization": f"Bearer {cluster.token}"}
                for line in http.request("GET", url, headers=headers, preload_content=False):
                    name, number = self._workload.shown(json.loads(line)["object"])
                    with self._changed:
                        self._shown[name] = number
                        self._changed.notify_all()


class Metrics:
    """An operator's own count of its work. Give the operator `flags`."""

    def __init__(self) -> None:
        self._ports = Ports()
        self._address = f"{HOST}:{self._ports.reserve()}"
        self.flags = ("--metrics-bind-address", self._address)

    def series(self, name: str) -> list[tuple[dict[str, str], float]]:
        """The labels and the value of each."""
        text = urllib3.request("GET", f"http://{self._address}/metrics", retries=False).data.decode()
        lines = "".join(line for line in text.splitlines(keepends=True) if line.startswith((f"{name}{{", f"{name} ")))
        return [
            (each.labels, each.value) for family in text_string_to_metric_families(lines) for each in family.samples
        ]

    def total(self, name: str) -> float | None:
        """The sum of a metric's series, or None while the operator does not answer."""
        try:
            return sum(value for _, value in self.series(name))
        except urllib3.exceptions.HTTPError:
            return None

    def calls(self) -> Counter[str]:
        """Those to Temporal, without polls. Heartbeats and queries leave no trace in a history."""
        calls = Counter[str]()
        # The SDK counts Updates and queries among its long requests.
        for labels, value in (*self.series("temporal_request_total"), *self.series("temporal_long_request_total")):
            if not labels["operation"].startswith("Poll"):
                calls[labels["operation"]] += int(value)
        return calls

    def passes(self) -> float:
        return self.total("perdure_passes_total") or 0


def names(count: int) -> list[str]:
    return [f"o{number}" for number in range(count)]


def cpu_seconds(process: Running) -> float:
    times = psutil.Process(process.pid).cpu_times()
    return times.user + times.system


def megabytes(process: Running) -> float:
    return psutil.Process(process.pid).memory_info().rss / 2**20


def peak_megabytes(process: Process) -> float:
    """The most that it has held so far. Only Linux tells."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def await_running(*operators: Process, starts: int = 1, patience: float = _PATIENCE) -> None:
    """A log outlives a restart, so `starts` says which start is meant."""
    eventually(lambda: all(each.log().count(" running ") == starts for each in operators), patience)


def settle(*processes: Running) -> None:
    """Waits, for a minute at most, until these have little left to do."""
    for _ in range(120):
        before = sum(map(cpu_seconds, processes))
        time.sleep(0.5)
        if sum(map(cpu_seconds, processes)) - before < _CALM_CORES / 2:
            return
