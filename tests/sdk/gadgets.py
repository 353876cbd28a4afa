"""Controllers for the tests. The outside system is a folder, in which tests also leave their instructions."""

import asyncio
import json
import threading
import time
from pathlib import Path
from typing import Any

from pydantic import field_validator

from perdure import Controller, Model, Resource, Settings, Workflow, children, dig, effect, step
from perdure.apis.builtin import CLUSTER_ROLE, CONFIG_MAP, DEPLOYMENT, JOB, POD, SECRET, SERVICE

GROUP = "library.perdure.io"


class GadgetSpec(Model):
    first: list[dict[str, Any]] = []  # noqa: RUF012
    awaited: list[dict[str, Any]] = []  # noqa: RUF012
    last: list[dict[str, Any]] = []  # noqa: RUF012


class Gadget(Resource, group=GROUP):
    spec: GadgetSpec


@children(CONFIG_MAP, SECRET, DEPLOYMENT, SERVICE, POD)
def first(gadget):
    return gadget.spec.first


@children(DEPLOYMENT, JOB, ready=True)
def awaited(gadget):
    return gadget.spec.awaited


@children(CONFIG_MAP, CLUSTER_ROLE)
async def last(ctx):
    return ctx.obj.spec.last


gadget = Controller("gadget", Gadget, Workflow("Gadget", ensure=[first, awaited, last]))


class Outside(Settings):
    outside: Path


class Folder:
    """One object's part of the outside system."""

    def __init__(self, root, key):
        self.path = Path(root, key.namespace, key.name)
        self.path.mkdir(parents=True, exist_ok=True)

    def note(self, *what):
        with (self.path / "journal").open("a") as journal:
            journal.write(json.dumps(what) + "\n")

    def journal(self, verb=None):
        lines = (self.path / "journal").read_text().split("\n")[:-1] if self.has("journal") else []
        return [tuple(each) for each in map(json.loads, lines) if verb in (None, each[0])]

    def has(self, name):
        return (self.path / name).exists()

    def block_while(self, name):
        while self.has(name):
            time.sleep(0.05)

    def put(self, name):
        (self.path / name).touch()

    def take(self, name):
        (self.path / name).unlink(missing_ok=True)


def folder(ctx):
    return Folder(ctx.settings.outside, ctx.key)


class OrderSpec(Model):
    item: str = "book"
    size: int = 1
    remark: str = ""

    @field_validator("remark")
    @classmethod
    def _polite(cls, remark):
        if remark == "rude":
            raise ValueError("be polite")
        return remark


class Order(Resource, group=GROUP):
    spec: OrderSpec


def item(order) -> str:
    return order.spec.item


def cancel(ctx, task):
    assert ctx.obj.spec.size
    if folder(ctx).has("read-remark"):
        folder(ctx).note("remark", ctx.obj.spec.remark)
    folder(ctx).note("cancel", task.record, task.key)
    if folder(ctx).has("fail-cancel"):
        raise OSError("the reply was lost")
    folder(ctx).block_while("hold-cancel")


@effect(item, inputs=lambda order: order.spec.size, undo=cancel)
def place(ctx, task):
    assert threading.current_thread() is not threading.main_thread()
    folder(ctx).note("place", task.record, task.inputs, task.key)
    if folder(ctx).has("fail-place"):
        raise OSError("the shop is closed")
    return {"receipt": f"{task.inputs} x {task.record}"}


async def retract(ctx, task):
    folder(ctx).note("retract", task.record)


@effect(lambda order: order.metadata.name, undo=retract)
async def announce(ctx, task):
    await asyncio.sleep(0)
    folder(ctx).note("announce", task.record)


order = Controller("order", Order, Workflow("Order", ensure=[place, announce]), settings=Outside, max_retry_delay=1)

PARTS = 4


class Build(Resource, group=GROUP):
    spec: OrderSpec


def demolish(ctx, task):
    folder(ctx).note("demolish", task.record)


@effect(item, inputs=lambda build: build.spec.size, undo=demolish, long=True)
def construct(ctx, task):
    """Stops half way while there is a file `hold`."""
    site, part = folder(ctx), ctx.progress or 0
    site.note("begin", part, task.inputs)
    try:
        while part < PARTS:
            if part == PARTS // 2 and site.has("fail"):
                raise OSError("out of bricks")
            if part == PARTS // 2 and site.has("hold"):
                time.sleep(0.05)
            else:
                site.note("part", part)
                part += 1
            ctx.heartbeat(part)
    finally:
        site.note("end", part)


build = Controller("build", Build, Workflow("Build", ensure=[construct]), settings=Outside, max_retry_delay=1)


class Trip(Resource, group=GROUP):
    spec: OrderSpec


@step(long=True)
async def travel(ctx):
    """A long step written by hand. While it is held it does not heartbeat, so only Temporal can cancel it."""
    if dig(ctx.raw, "status", "arrived"):
        return

    async def go():
        site = folder(ctx)
        try:
            for part in range(ctx.progress or 0, PARTS):
                while part == PARTS // 2 and site.has("hold"):
                    await asyncio.sleep(0.05)
                site.note("part", part)
                ctx.heartbeat(part + 1)
        finally:
            site.note("end")

    await ctx.act("travel", go)
    await ctx.set_status({"arrived": True})


@step(long=True)
async def count(ctx):
    """It has no `act`, so only its heartbeats tell a rehearsal that it has work."""
    if not dig(ctx.raw, "status", "counted"):
        for part in range(ctx.progress or 0, PARTS):
            ctx.heartbeat(part + 1)
            folder(ctx).note("count", part)
        await ctx.set_status({"counted": True})


trip = Controller("trip", Trip, Workflow("Trip", ensure=[travel, count]), settings=Outside)


class Fleet(Resource, group=GROUP, namespaced=False):
    spec: GadgetSpec


class Hub(Settings):
    hub: Path


@children(CONFIG_MAP)
def near(fleet):
    return fleet.spec.first


@children(CONFIG_MAP.on("hub"))
def far(fleet):
    return fleet.spec.last


fleet = Controller(
    "fleet", Fleet, Workflow("Fleet", ensure=[near, far]), settings=Hub, clusters={"hub": lambda settings: settings.hub}
)
