"""A controller for tests that need no server: it marks ConfigMaps, and sweeps Services."""

from perdure import Controller, Key, Watch, Workflow, step
from perdure.apis.builtin import CONFIG_MAP, SERVICE


@step
async def mark(ctx):
    await ctx.update(ctx.kind, ctx.raw, {"data": {"marked": "yes"}})


@step
async def remove(ctx):
    await ctx.delete(ctx.kind, ctx.raw)


MARKER = Controller(
    "marker",
    CONFIG_MAP,
    Workflow("Marker", ensure=[mark], sweep=[remove]),
    watches=[Watch(SERVICE, wakes=lambda _, service: [Key.of(service)._replace(kind="Service")])],
    status=None,
)
