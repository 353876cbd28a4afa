"""A Fleet's members are ConfigMaps that hold a version. Its `script` names the function that upgrades them."""

import asyncio
import base64
import contextlib
import fcntl
import itertools
import os
import time
from collections.abc import Iterable
from datetime import date

from perdure import (
    ActionFailed,
    Controller,
    Model,
    Refused,
    Resource,
    Status,
    Waiting,
    Watch,
    Workflow,
    children,
    dig,
    effect,
    procedure,
    step,
)
from perdure.apis.builtin import CONFIG_MAP, SECRET
from tests.sdk.gadgets import Outside, folder

GROUP = "procedures.perdure.io"
SCRIPTS = {}
NEXT_RELEASE = bool(os.environ.get("NEXT_RELEASE"))


class FleetSpec(Model):
    version: str = "1"
    script: str = "roll"
    tuning: str = "slow"
    layout: str = "1"
    backups: str | None = None
    zone: str = "UTC"
    label: str = "x"


class FleetStatus(Status):
    primary: str = ""


class Fleet(Resource, group=GROUP):
    spec: FleetSpec
    status: FleetStatus


@contextlib.contextmanager
def alone(outside, what):
    """A lock goes with its process, so a call that was killed does not count."""
    with (outside.path / f"lock-{what}").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            outside.note("overlap", what)
        yield


def outcome(outside, what):
    if outside.has(f"fail-{what}"):
        raise OSError(f"{what} is away")
    if outside.has(f"refuse-{what}"):
        raise Refused(f"{what} is not possible")
    if outside.has(f"wait-{what}"):
        raise Waiting(f"{what} is not there yet", after=1)
    outside.note("did", what)
    return what


async def act(ctx, what):
    with alone(outside := folder(ctx), what):
        outside.note("began", what, ctx.idempotency_key)
        while outside.has(f"hold-{what}"):
            await asyncio.sleep(0.05)
        return outcome(outside, what)


def block(ctx, what):
    with alone(outside := folder(ctx), what):
        outside.note("began", what, ctx.idempotency_key)
        outside.block_while(f"hold-{what}")
        return outcome(outside, what)


async def take_back(ctx, what):
    folder(ctx).note("members", what, await versions(ctx))
    await act(ctx, f"undo-{what}")


async def versions(ctx):
    found = [await ctx.get(CONFIG_MAP, f"{ctx.key.name}-{each}") for each in "ab"]
    return "".join(dig(each, "data", "version") or "-" for each in found)


async def marked(ctx, member):
    return dig(await ctx.get(CONFIG_MAP, f"{ctx.key.name}-{member}"), "data", "healthy") == "yes"


def switched(ctx, name):
    return folder(ctx).has(name)


def do(run, what, **options):
    return run.do(what, act, what, **options)


def script(function):
    SCRIPTS[function.__name__] = function
    return function


@script
async def roll(run):
    await do(run, "backup", undo=take_back, long=True)
    await run.advance("a", timeout=600)
    await do(run, "drain", undo=take_back)
    await run.advance("b", timeout=600)
    await run.do("switch", act, f"switch-{run.inputs}", undo=take_back)


@script
async def ask(run):
    await do(run, "backup", undo=take_back)
    await run.advance("a")
    await run.approval("go", f"Move from {run.previous} to {run.inputs}?", timeout=3600)
    await run.advance("b")
    await do(run, "switch", undo=take_back)


@script
async def threaded(run):
    await run.do("copy", block, "copy", undo=take_back, long=True)


@script
async def patient(run):
    try:
        await do(run, "fetch", attempts=2)
    except ActionFailed as failure:
        await run.do("tell", act, f"{failure.action}: {failure.message[:22]}")
    await run.approval("go", "Go on?")


@script
async def soak(run):
    await run.until("soak", marked, "a", hold=600, timeout=3600)
    await do(run, "after")


@script
async def poll(run):
    await run.until("poll", switched, "up", every=0.2)


@script
async def nap(run):
    await run.sleep("nap", 3600)
    await do(run, "after")


@script
async def night(run):
    await run.window("night", run.obj.spec.label, 1800, timezone="Asia/Tokyo")
    await do(run, "after")


@script
async def guarded(run):
    await do(run, "mute", undo=take_back)
    try:
        await run.approval("go", "Go on?")
    finally:
        await do(run, "unmute")
    await do(run, "after")


@script
async def stubborn(run):
    await do(run, "first", undo=take_back)
    with contextlib.suppress(BaseException):
        await run.approval("go", "Go on?")
    await do(run, "after")


@script
async def spread(run):
    async def body(item):
        await do(run, f"drain-{item}", undo=take_back)
        await do(run, f"fill-{item}")

    await run.each("pqrs", body, at_once=2)
    await do(run, "after")


@script
async def final(run):
    await do(run, "before", undo=take_back)
    await run.advance("a")
    await run.commit("point")
    await do(run, "between", undo=take_back)
    await do(run, "last")


class Snapshot(Model):
    taken_on: date
    files: list[str]


def snapshot(ctx) -> Snapshot:
    return Snapshot(taken_on=date(2030, 1, 2), files=["x"])


@script
async def typed(run):
    taken = await run.do("snapshot", snapshot)
    await run.do("tell", act, f"{taken.taken_on.year} {taken.files.pop()}")


@script
async def bulky(run):
    await run.each(range(17), lambda n: run.do(f"part-{n}", lambda ctx: "é" * 2000), at_once=17)
    await run.approval("go", "Go on?")


@script
async def labelled(run):
    await run.do("fence", act, f"fence-{run.obj.spec.label}", undo=take_back)
    await run.approval("next", "Go on?")
    await run.do("demote", act, f"demote-{run.obj.status.primary}", undo=take_back)
    await run.approval("go", "Go on?")


@script
async def delegating(run):
    queue = run.obj.metadata.namespace
    taken = await run.workflow("ticket", "Ticket", run.obj.spec.label, task_queue=queue, result_type=Snapshot)
    await run.do("tell", act, taken.files[0])


@script
async def endless(run):
    if not NEXT_RELEASE:
        await do(run, "fence", undo=take_back)
    for n in itertools.count():
        with contextlib.suppress(BaseException):
            await run.approval(f"go-{n}", "Go on?")


@script
async def changing(run):
    if NEXT_RELEASE:
        await do(run, "check")
    else:
        await do(run, "fence", undo=take_back)
    await do(run, "backup", undo=take_back)
    await run.approval("go", "Go on?")
    await do(run, "announce" if NEXT_RELEASE else "switch")


@script
async def buggy(run):
    await do(run, "backup", undo=take_back)
    await run.do("switch", act, {"fixed": "switch"}[run.obj.spec.label])


@script
async def giving_up(run):
    await do(run, "backup", undo=take_back)
    raise Refused("versions cannot be skipped")


@script
async def twice(run):
    for what in ("first", "second"):
        await run.do("same", act, what)


@script
async def shapeless(run):
    await run.do("open", lambda ctx: object())


@script
async def large(run):
    await run.do("dump", lambda ctx: "x" * 4097)


async def password(ctx):
    encoded = dig(await ctx.get(SECRET, "login"), "data", "password")
    return {"url": f"db://me:{base64.b64decode(encoded).decode()}@host"}


@script
async def leaky(run):
    await run.do("connect", password)


@script
async def hasty(run):
    run.sleep("forgotten", 5)
    await do(run, "after")


@script
async def meddling(run):
    await run.until("meddle", lambda ctx: ctx.set_status({"primary": "x"}))


@script
async def blocking(run):
    time.sleep(4.5)
    await do(run, "after")


@script
async def gathered(run):
    await asyncio.gather(do(run, "one"), do(run, "two"))
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(do(run, "three"))
        tasks.create_task(do(run, "four"))


def slowly_true(ctx):
    time.sleep(0.3)
    return True


@script
async def steady(run):
    await run.until("steady", slowly_true, hold=600, every=0.2)


async def has_login(ctx):
    return bool(await ctx.get(SECRET, "login"))


@script
async def reading(run):
    await run.do("read", has_login)
    await run.approval("go", "Go on?")
    await run.until("login", has_login)


@script
async def gap(run):
    async def body(item):
        if item != "q":
            await do(run, f"drain-{item}", undo=take_back)
            await do(run, f"fill-{item}")

    await run.each("pqrs", body, at_once=2)


@script
async def cordoned(run):
    async def body(item):
        try:
            await do(run, f"cordon-{item}")
        finally:
            await do(run, f"uncordon-{item}")

    await run.each("pqr", body, at_once=2)
    await do(run, "after")


def handling(name, handler):
    """The handler is meant for a timeout."""

    async def handled(run):
        await do(run, "first", undo=take_back)
        await run.advance("a")
        try:
            await run.approval("go", "Go on?", timeout=600)
        except ActionFailed:
            await handler(run)
            await do(run, "after")

    SCRIPTS[name] = handled


handling("commits", lambda run: run.commit("point"))
handling("asks", lambda run: run.approval("anyway", "Go on anyway?"))
handling("sleeps", lambda run: run.sleep("pause", 3600))


@script
async def settling(run):
    try:
        await run.approval("go", "Go on?")
    finally:
        await do(run, "unpause")
        await run.until("serving", marked, "a")


@script
async def fenced(run):
    try:
        await run.do("fence", act, {"fixed": "fence"}[run.obj.spec.label])
    finally:
        await do(run, "unfence")
    try:
        int("x")
    except ValueError:
        try:
            await do(run, "handle")
        finally:
            await do(run, "tidy")


async def switch_over(ctx):
    member = await ctx.get(CONFIG_MAP, "it-a")
    await act(ctx, "switchover")
    await ctx.update(CONFIG_MAP, member, {"data": {"role": "primary"}})


@script
async def once(run):
    await run.do("switchover", switch_over, attempts=1)


def loosely(ctx) -> dict[str, str]:
    return {"n": 1}


def lazily(ctx) -> Iterable[str]:
    return ["x"]


@script
async def loose(run):
    await run.do("tell", act, repr([await run.do("loosely", loosely), await run.do("lazily", lazily)]))


@procedure(inputs=lambda fleet: fleet.spec.version, group="members")
async def upgrade(run):
    await SCRIPTS[run.obj.spec.script](run)


@procedure(inputs=lambda fleet: fleet.spec.tuning, on_change="roll_back")
async def retune(run):
    await run.do("tune", act, f"tune-{run.inputs}", undo=take_back)
    try:
        await run.approval("go", "Keep it?")
    finally:
        await do(run, "tidy")


@procedure(inputs=lambda fleet: fleet.spec.layout, limit=1, group="members")
async def migrate(run):
    await do(run, "migrate")
    await run.approval("done", "Done?")


@procedure(schedule=lambda fleet: fleet.spec.backups, timezone=lambda fleet: fleet.spec.zone)
async def nightly(run):
    await do(run, "dump", long=True)


@children(CONFIG_MAP)
def members(fleet):
    for member in "ab":
        name, shown = f"{fleet.metadata.name}-{member}", fleet if member == "a" else fleet.model_dump(by_alias=True)
        yield {"metadata": {"name": name}, "data": {"version": upgrade.inputs_for(shown, member)}}


@step
async def serving(ctx):
    if "X" in await versions(ctx):
        raise Waiting("a member keeps crashing")


@step
async def clean_up(ctx):
    await ctx.act("clean up", folder(ctx).note, "did", "clean-up")


@procedure(inputs=lambda seed: {"version": seed.spec.version}, on_create=True)
async def bootstrap(run):
    await run.do("init", act, f"{run.previous} to {run.inputs}")


@effect(lambda seed: "it", undo=lambda ctx, task: None)
def push(ctx, task):
    if ctx.obj.spec.label == "sly":
        bootstrap.inputs_for(ctx.obj)


class Seed(Resource, group=GROUP):
    spec: FleetSpec


def own(model):
    """An operator that a test kills serves that test's namespace alone."""
    return [Watch(model, namespace=os.environ.get("NAMESPACE", ""))]


_procedures = [upgrade, retune, nightly, *[migrate] * (not NEXT_RELEASE)]
_workflow = Workflow("Fleet", ensure=[members, serving], delete=[clean_up], procedures=_procedures)


@children(CONFIG_MAP)
def copy(fleet):
    return {"data": {"version": upgrade.inputs_for(fleet, "b")}}


def is_copied(view, fleet):
    return fleet["metadata"]["name"] == "copied"


side = Controller("side", Fleet, Workflow("Side", ensure=[copy]), concerns=is_copied, status=None, watches=own(Fleet))
fleet = Controller("fleet", Fleet, _workflow, settings=Outside, watches=own(Fleet))
seed = Controller(
    "seed", Seed, Workflow("Seed", ensure=[push], procedures=[bootstrap]), settings=Outside, watches=own(Seed)
)


def start(kit, **env):
    flags = f"--outside={kit.lab.dir / 'outside'}", "--cluster-id=lab", "--audit-interval=2s"
    return kit.run(f"{__name__}:fleet,{__name__}:seed,{__name__}:side", *flags, env=env)
