"""What an operator costs Temporal while nothing changes."""

from __future__ import annotations

import time
from importlib import import_module

from benchmarks.driver import Driver, Figures, Metrics, await_running, names
from benchmarks.rollouts import rollout
from benchmarks.workloads import GLOBALSERVICE
from perdure.lab import Lab
from perdure.objects.names import SUSPEND
from perdure.runtime import loader
from perdure.testing import Kit, eventually

_POLL_SECONDS = 150  # polls that a burst has opened end after a minute or two
_DAY, _YOUTH, _SPAN = 86400, 40, 160
_HEARTBEAT = "RecordActivityTaskHeartbeat"


def polls() -> Figures:
    """The open polls of one replica with all five controllers, after a burst and when idle."""
    with Lab() as lab:
        driver, metrics, controllers = Driver(lab, GLOBALSERVICE), Metrics(), loader.installed()
        flags = [flag for name in controllers for flag in import_module(f"tests.{name}.scenario").prepare(lab)]
        await_running(lab.operator(",".join(controllers), *flags, *metrics.flags))

        def count(moment: str) -> Figures:
            series = metrics.series("temporal_num_pollers")
            return {
                f"{moment}_for_{sort}": sum(value for labels, value in series if sort in labels["poller_type"])
                for sort in ("workflow", "activity")
            }

        driver.create(names(300))
        figures = count("busy")
        time.sleep(_POLL_SECONDS)
        return figures | count("idle")


def heartbeats() -> Figures:
    """Those of a long step, and how soon it is cancelled."""
    with Lab() as lab, Kit(lab) as kit:
        metrics = Metrics()
        kit.run("benchmarks.rollouts:toiling", *metrics.flags)
        lab.cluster.apply(obj := rollout("one"))

        def next_beat() -> tuple[int, float]:
            before = metrics.calls()[_HEARTBEAT]
            eventually(lambda: metrics.calls()[_HEARTBEAT] > before, 60)
            return metrics.calls()[_HEARTBEAT], time.perf_counter()

        time.sleep(_YOUTH)
        early, began = next_beat()
        time.sleep(_SPAN)
        late, ended = next_beat()
        if metrics.passes() or metrics.calls()["RespondActivityTaskFailed"]:
            raise RuntimeError("the step was cut short")
        lab.cluster.apply({**obj, "metadata": obj["metadata"] | {"annotations": {SUSPEND: "true"}}})
        eventually(metrics.passes, 60)
        return {"a_day": early + (late - early) / (ended - began) * _DAY, "cancel_s": time.perf_counter() - ended}
