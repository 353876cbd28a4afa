"""A controller on a cache that the test fills by hand. No server is asked."""

from contextlib import asynccontextmanager

from perdure.engine.binding import Binding
from perdure.engine.clusters import Clusters
from perdure.settings import ClusterSettings, Settings


@asynccontextmanager
async def bound(controller, settings=None):
    async with Clusters(ClusterSettings()) as clusters:
        binding = Binding(controller, settings or Settings(), clusters)
        for informer in binding.informers.values():
            informer.synced = True
        yield binding
