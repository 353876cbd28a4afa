"""Controllers for a cloud that chooses its own ids and throttles. It is a folder, with one file for each volume."""

import asyncio
import contextlib
import fcntl
import secrets
import time
from contextlib import asynccontextmanager

from perdure import Controller, Limit, Made, Model, Resource, Throttled, Workflow, dig, effect, step
from tests.sdk.gadgets import Outside, folder

AT_ONCE = 2


class VolumeSpec(Model):
    zone: str = "a"
    size: int = 1
    keep: bool = False
    seconds: float = 0


class Volume(Resource, group="cloud.perdure.io"):
    spec: VolumeSpec


def volumes(root, namespace):
    return {path.name: path.read_text() for path in (root / namespace / "volumes").glob("*")}


def path_of(ctx, external_id):
    (place := ctx.settings.outside / ctx.key.namespace / "volumes").mkdir(parents=True, exist_ok=True)
    return place / external_id


def create(ctx, task):
    outside = folder(ctx)
    outside.note("create", task.record, task.external_id, task.key, time.time())
    if outside.has("throttle"):
        outside.take("throttle")
        raise Throttled("3")
    if outside.has("fail"):
        raise OSError(f"internal error in request {secrets.token_hex(4)}")
    outside.block_while("hold")
    external_id = task.external_id or secrets.token_hex(4)
    path_of(ctx, external_id).write_text(str(task.inputs))
    return Made(external_id, {"volume": external_id, "client": ctx.shared})


async def create_slowly(ctx, task):
    made = create(ctx, task)
    await asyncio.sleep(ctx.obj.spec.seconds)
    return made


def destroy(ctx, task):
    folder(ctx).note("destroy", task.record, task.external_id)
    if task.external_id:
        path_of(ctx, task.external_id).unlink(missing_ok=True)


def exists(ctx, task):
    outside = folder(ctx)
    outside.note("observe")
    if outside.has("blind"):
        raise OSError("no answer")
    if outside.has("throttle-observe"):
        raise Throttled(1)
    return path_of(ctx, task.external_id).exists()


@asynccontextmanager
async def client(settings):
    settings.outside.mkdir(exist_ok=True)
    if (settings.outside / "no-credentials").exists():
        raise OSError("there are\nno credentials")
    yield "a client"
    (settings.outside / "closed").touch()


@contextlib.contextmanager
def seat(ctx):
    """A lock goes with its process, so a call that was killed does not count."""
    with contextlib.ExitStack() as stack:
        for number in range(AT_ONCE):
            with contextlib.suppress(BlockingIOError):
                file = stack.enter_context((ctx.settings.outside / f"seat-{number}").open("a"))
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
        else:
            (ctx.settings.outside / "overcrowded").touch()
        yield


def seated(ctx, task):
    with seat(ctx):
        folder(ctx).note("seated")
        time.sleep(0.1)
        folder(ctx).block_while("hold")


def controller(name, *steps, **options):
    """Each serves the objects whose names begin with its own."""

    def ours(view, obj):
        return obj["metadata"]["name"].startswith(name)

    workflow = Workflow("Volume", ensure=steps)
    return Controller(name, Volume, workflow, settings=Outside, concerns=ours, lifespan=client, **options)


def provide(function=create, undo=destroy, **options):
    size, keep = (lambda it: it.spec.size), (lambda it: it.spec.keep)
    return effect(lambda it: it.spec.zone, inputs=size, undo=undo, retain=keep, name="provide", **options)(function)


@step(remote=True, limit=Limit("seats", at_once=AT_ONCE))
async def look_then_change(ctx):
    if not dig(ctx.raw, "status", "changed"):
        await ctx.probe(seated, ctx, None)
        await ctx.act("change", seated, ctx, None)
        await ctx.set_status({"changed": True})


plain = controller("plain", provide())
slow = controller("slow", provide(create_slowly))
observed = controller("observed", provide(observe=exists, limit=Limit("observed", at_once=1)), check_every=1)
paced = controller("paced", provide(limit=Limit("paced", per_second=4)))
crowded = controller("crowded", provide(seated, seated, long=True, limit=look_then_change.limit))
manual = controller("manual", look_then_change)


def start(kit, *names, cluster_id="lab"):
    controllers = ",".join(f"{__name__}:{name}" for name in names)
    return kit.run(controllers, f"--outside={kit.lab.dir / 'outside'}", f"--cluster-id={cluster_id}")
