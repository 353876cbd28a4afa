"""A controller on a cache that the test fills by hand. No server is asked."""

from contextlib import asynccontextmanager

from perdure.engine.binding import Binding
from perdure.kube.clusters import Clusters
from perdure.sdk.settings import Settings


@asynccontextmanager
async def bound(controller, settings=None):
    async with Clusters() as clusters:
        binding = Binding(controller, settings or Settings(), clusters)
        for informer in binding.watches.values():
            informer.synced = True
        yield binding
