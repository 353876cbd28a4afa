"""The operator leaves the process that it ran in as it found it."""

import asyncio
import gc
import threading

from perdure.runtime.operator import Operator
from perdure.runtime.settings import ClusterSettings, RunSettings
from perdure.runtime.startup import Startup
from perdure.runtime.temporal.settings import TemporalSettings
from perdure.testing import eventually
from tests.support.widgets import WidgetSettings, first


def our_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith(("step_", "workflow_"))}


def test_its_threads_and_gauges_end_with_it_and_the_collector_is_left_alone(rig):
    before, collector = our_threads(), (gc.get_threshold(), gc.get_freeze_count())
    cluster = ClusterSettings(kubeconfig=str(rig.cluster.kubeconfig), cluster_id=rig.namespace)
    controllers = {first: WidgetSettings(widget_namespace=rig.namespace, outside=rig.outside)}

    async def serve(name):
        async with Startup(controllers, cluster, RunSettings()) as startup:
            operator = Operator(startup, TemporalSettings(temporal_address=rig.lab.temporal_address))
            running = asyncio.create_task(operator.run())
            await asyncio.to_thread(rig.settle, name, publish="yes")
            assert {thread.name.partition("_")[0] for thread in our_threads() - before} == {"step", "workflow"}
            running.cancel()
            return startup

    ended = [asyncio.run(serve(name)) for name in ("one", "two")]  # kept, so that no pool ends by being collected

    eventually(lambda: our_threads() <= before)
    sizes = [next(each for each in startup.gauges.read() if each.name == "perdure_watch_objects") for startup in ended]
    widgets = [value for each in sizes for value, labels in each.series if labels["watch"].startswith("widgets")]
    assert widgets == [1, 2]
    assert (gc.get_threshold(), gc.get_freeze_count()) == collector
