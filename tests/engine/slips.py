"""A controller whose objects each choose a slip that an author could make. Its outside system is a folder."""

import asyncio
import base64
import secrets
import sys
import time

from perdure import Controller, Failed, Key, Model, Resource, Waiting, Watch, Workflow, children, dig, effect, step
from perdure.apis.builtin import CONFIG_MAP, SECRET
from tests.sdk.gadgets import Outside, folder


class SlipSpec(Model):
    slip: str = ""
    text: str = ""
    seconds: float = 0


class Slip(Resource, group="slips.perdure.io"):
    spec: SlipSpec


class Unprintable(Exception):
    def __str__(self):
        raise TypeError


def in_thread(slip):
    if slip == "next":
        next(iter(()))
    if slip == "exit":
        sys.exit(3)
    if slip == "cancelled":
        raise asyncio.CancelledError
    if slip == "unprintable":
        raise Unprintable


async def login(ctx):
    data = dig(await ctx.get(SECRET, "login"), "data") or {}
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


async def dawdle(seconds):
    time.sleep(seconds)


@step(remote=True)
async def try_it(ctx):
    slip, text = ctx.obj.spec.slip, ctx.obj.spec.text
    if slip in ("next", "exit", "cancelled", "unprintable"):
        await ctx.act(slip, in_thread, slip)
    if slip == "next-to-thread":
        await ctx.act(slip, asyncio.to_thread, in_thread, "next")
    if slip == "reason":
        raise Failed("\0\ud800 no room" + "!" * 50_000, reason=text)
    if slip == "read":
        raise Failed(f"cannot log in as {await login(ctx)}")
    if slip == "quote":
        await ctx.set_status({"lastError": f"cannot log in as {await login(ctx)}", "host": (await login(ctx))["host"]})
    if slip == "poll":
        await ctx.set_status({"polled": await ctx.probe(time.monotonic)})
        folder(ctx).note("poll")
        raise Waiting("still copying", after=1)
    if slip == "say":
        raise Failed("postgres is down")
    if slip == "dawdle":
        await asyncio.gather(dawdle(ctx.obj.spec.seconds))
        await ctx.set_status({"dawdled": True})


@children(CONFIG_MAP, SECRET)
async def parts(ctx):
    slip, random = ctx.obj.spec.slip, secrets.token_hex(4)
    if slip == "random-value":
        return {"kind": "ConfigMap", "data": {"steady": "1", "rendered": random}}
    if slip == "random-key":
        return {"kind": "ConfigMap", "data": {random: "1"}}
    if slip == "random-name":
        return {"kind": "ConfigMap", "metadata": {"name": f"it-{random}"}}
    if slip == "copy":
        return {"kind": "Secret", "stringData": await login(ctx)}
    return []


def remove(ctx, task):
    folder(ctx).take("thing")
    folder(ctx).note("undo")


def make(ctx, task):
    """It hangs while there is a file `hold`, and pays no heed to a cancellation."""
    outside = folder(ctx)
    outside.note("begin")
    outside.block_while("hold")
    outside.put("thing")
    outside.note("end")


@effect(lambda it: "thing", undo=remove, inputs=lambda it: None, long=True)
async def provide(ctx, task):
    slip = ctx.obj.spec.slip
    if slip == "block":
        folder(ctx).note("begin")
        time.sleep(ctx.obj.spec.seconds)
    elif slip == "progress":
        ctx.heartbeat({"table": (await login(ctx))[ctx.obj.spec.text]})
    await asyncio.to_thread(make, ctx, task)


@step
async def linger(ctx):
    if ctx.obj.spec.slip == "linger" and not folder(ctx).has("lingered"):
        await ctx.get(CONFIG_MAP, "any", live=True)  # so that a rehearsal goes no further
        folder(ctx).note("linger")
        while folder(ctx).has("hold"):
            await asyncio.sleep(0.05)
        folder(ctx).put("lingered")


def users(view, secret):
    return [Key(secret["metadata"]["namespace"], "it")]


slip = Controller(
    "slip",
    Slip,
    Workflow("Slip", ensure=[try_it, linger, parts, provide]),
    watches=[Watch(SECRET, name="login", wakes=users)],
    settings=Outside,
    max_retry_delay=1,
)


def start(kit, *flags, env=None):
    return kit.run(f"{__name__}:slip", f"--outside={kit.lab.dir / 'outside'}", "--cluster-id=lab", *flags, env=env)
