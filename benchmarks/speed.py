"""Perdure beside the floor and Kopf: latency, throughput, memory, and recovery from SIGKILL."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.driver import Driver, Figures, megabytes, names, settle
from benchmarks.workloads import GLOBALSERVICE, SESAME, Workload
from perdure.lab import Lab, Process
from perdure.testing.faults.temporals import server_of

_SAMPLES = 30


def perdure() -> Figures:
    """globalservice, 500 objects."""
    return _measure(GLOBALSERVICE, 500, lambda lab: lab.operator("globalservice"))


def alone() -> Figures:
    """The same with --embedded-temporal."""

    def start(lab: Lab) -> Process:
        lab.temporal.kill()
        return lab.operator("globalservice", "--embedded-temporal", env={"TEMPORAL_ADDRESS": ""})

    return _measure(GLOBALSERVICE, 500, start)


def floor() -> Figures:
    """The least that a workflow for each object can cost, 500 objects."""
    return _measure(GLOBALSERVICE, 500, lambda lab: _peer(lab, "benchmarks.peers.floor"))


def kopf() -> Figures:
    """The floor's write from a Kopf handler, 500 objects."""
    command = ("kopf", "run", "--all-namespaces", "--standalone", "--quiet", "--module", "benchmarks.peers.handlers")
    return _measure(GLOBALSERVICE, 500, lambda lab: _peer(lab, *command))


def sesame() -> Figures:
    """sesame, 100 objects with 14 children each."""
    return _measure(SESAME, 100, lambda lab: lab.operator("sesame"))


def _peer(lab: Lab, *command: str) -> Process:
    return lab.spawn("peer", [sys.executable, "-m", *command], {"PYTHONPATH": Path(__file__).parents[1]})


def _measure(workload: Workload, count: int, start: Callable[[Lab], Process]) -> Figures:
    with Lab() as lab:
        driver, objects = Driver(lab, workload), names(count)
        operator = start(lab)
        driver.create(["probe"])
        server = lab.temporal if lab.temporal.running else server_of(operator)
        settle(operator, server)
        figures = {"p50_ms": driver.latency(["probe"] * _SAMPLES), "create": count / driver.create(objects)}
        figures |= driver.burst(operator, objects, server)
        figures["rss_mb"] = megabytes(operator)
        operator.kill()
        operator.start()
        return figures | {"recover_s": driver.edit([objects[count // 2]])}
