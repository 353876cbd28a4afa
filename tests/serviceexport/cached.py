"""The controller on a cache that the test fills."""

import asyncio

import worker
from activities.serviceexport.settings import ExportSettings
from perdure import Key
from tests.serviceexport.shop import CLUSTER, PROJECT
from tests.support.cache import bound


def on_a_cache(work):
    """Runs `work` with the controller bound to a cache that it fills itself. No server is asked."""

    async def run():
        settings = ExportSettings(cluster_name=CLUSTER, hub_namespace=PROJECT, hub_kubeconfig="unused")
        async with bound(worker.serviceexport(), settings) as binding:
            return await work(binding)

    return asyncio.run(run())


def put(binding, kind, obj):
    obj["metadata"].setdefault("uid", obj["metadata"]["name"])
    informer = binding.informers[kind]
    informer.store.put(Key.of(obj), informer.selection.trimmed(obj))
