"""How much work a change causes, and who does it."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from benchmarks.driver import Driver, Figures, Metrics, await_running, cpu_seconds, names, settle
from benchmarks.rollouts import rollout
from benchmarks.workloads import GLOBALSERVICE
from perdure import dig
from perdure.apis.builtin import POD
from perdure.apis.kubeslice import SERVICE_EXPORT
from perdure.lab import Lab
from perdure.testing import Kit, eventually
from tests.serviceexport import scenario
from tests.serviceexport.shop import Shop

_EXPORTS = 500


def coalescing() -> Figures:
    """1,000 quick edits of one object, and edits of another meanwhile."""
    with Lab() as lab:
        driver, metrics = Driver(lab, GLOBALSERVICE), Metrics()
        operator = lab.operator("globalservice", *metrics.flags)
        driver.create(["hot", "other"])
        settle(operator)
        before, others = metrics.passes(), []
        with ThreadPoolExecutor(1) as pool:
            edits = pool.submit(lambda: sum(driver.edit(["hot"], wait=last) for last in [False] * 999 + [True]))
            while not edits.done():
                others.append(driver.latency(["other"]))
        settle(operator)
        passes = metrics.passes() - before - len(others)
        return {"seconds": edits.result(), "passes": passes, "other_p50_ms": sorted(others)[len(others) // 2]}


def fanout() -> Figures:
    """One change of a Slice that concerns 500 exports, and affects one."""
    with Lab() as lab:
        metrics, pods = Metrics(), {name: f"10.7.{n // 250}.{n % 250 + 3}" for n, name in enumerate(names(_EXPORTS))}
        operator = lab.operator("serviceexport", *scenario.prepare(lab), *metrics.flags)
        shop = Shop(lab, "shop").open(pods)
        for name in pods:
            lab.cluster.patch(POD, name, "shop", {"metadata": {"labels": {"app": name}}})
            shop.export(name, selector={"matchLabels": {"app": name}})

        def ready() -> int:
            return sum(dig(each, "status", "exportStatus") == "READY" for each in lab.cluster.list(SERVICE_EXPORT))

        eventually(lambda: settle(operator) or ready() == _EXPORTS, 900)
        passes, cpu = metrics.passes(), cpu_seconds(operator)
        shop.set_slice(appPods=shop.app_pods(pods | {"o7": "10.7.9.9"}))
        eventually(lambda: shop.reaches("READY", "o7")["pods"][0]["nsmIp"] == "10.7.9.9")
        settle(operator)
        return {"operator_cpu_ms": (cpu_seconds(operator) - cpu) * 1000, "passes": metrics.passes() - passes}


def children() -> Figures:
    """One owner makes 100 ConfigMaps, and another 1,000."""
    with Lab() as lab, Kit(lab) as kit:
        operator, figures = kit.run("benchmarks.rollouts:many"), {}
        for count in (10, 100, 1000):  # the first only warms up
            settle(operator, lab.temporal)
            began, cpu = time.perf_counter(), cpu_seconds(operator)
            obj = lab.cluster.apply(rollout(f"of-{count}", number=count))
            kit.ready(obj, 600)
            figures[f"ms_each_of_{count}"] = (time.perf_counter() - began) / count * 1000
            settle(operator)
            figures[f"operator_cpu_ms_each_of_{count}"] = (cpu_seconds(operator) - cpu) / count * 1000
        return figures


def replicas() -> Figures:
    """Each replica's share of the passes, when 200 objects are created and edited under one leader."""
    figures = {}
    with Lab() as lab:
        driver, objects = Driver(lab, GLOBALSERVICE), names(600)
        for count in (1, 2, 3):
            with ExitStack() as stack:
                meters, batch = [Metrics() for _ in range(count)], objects[count - 1 :: 3]
                running = [
                    stack.enter_context(lab.operator("globalservice", "--leader-elect", *m.flags)) for m in meters
                ]
                await_running(*running)
                driver.create(batch)
                figures[f"burst_{count}"] = driver.burst(running[0], batch)["burst"]
                passes = sorted((each.passes() for each in meters), reverse=True)
                figures[f"passes_{count}"] = sum(passes)
                figures |= {f"percent_{count}_{n}": 100 * each / sum(passes) for n, each in enumerate(passes, 1)}
    return figures
