"""A controller with only the names that the first release documents. Both releases load this file by itself."""

import secrets
import time
from pathlib import Path

from perdure import Controller, Model, Resource, Settings, Workflow, children, dig, effect
from perdure.apis.builtin import CONFIG_MAP, DEPLOYMENT, SECRET, SERVICE


class LibrarySpec(Model):
    shelf: str = "a"
    books: int = 1
    lamp: bool = True


class Library(Resource, group="upgrade.perdure.io"):
    spec: LibrarySpec


class Outside(Settings):
    outside: Path


@children(CONFIG_MAP, SECRET, DEPLOYMENT, SERVICE)
async def rooms(ctx):
    stored, labels = dig(await ctx.get(SECRET, ctx.key.name), "data"), {"app": ctx.key.name}
    env = [{"name": "CHAIR", "value": ""}, *([{"name": "LAMP", "value": "on"}] if ctx.obj.spec.lamp else [])]
    # The server drops the empty values, rewrites the quantity, and adds defaults.
    desk = {"name": "desk", "image": "desk:1", "env": env, "resources": {"limits": {"cpu": 0.5}}, "args": None}
    spec = {"containers": [desk], "nodeSelector": {}, "volumes": [{"name": "shelf"}], "tolerations": []}
    pod = {"metadata": {"labels": labels, "annotations": None}, "spec": spec}
    ports = [{"name": "door", "port": 80}, {"name": "lamp", "port": 81}] if ctx.obj.spec.lamp else [{"port": 80}]
    return [
        {"kind": "ConfigMap", "data": {"books": str(ctx.obj.spec.books)}},
        {"kind": "Secret", **({"data": stored} if stored else {"stringData": {"key": secrets.token_hex()}})},
        {"kind": "Deployment", "spec": {"selector": {"matchLabels": labels}, "template": pod}},
        {"kind": "Service", "spec": {"type": "NodePort", "ports": ports}},
    ]


def note(ctx, line):
    with (ctx.settings.outside / ctx.key.name).open("a") as journal:
        journal.write(f"{line}\n")


def empty(ctx, task):
    note(ctx, f"empty {task.record}")


@effect(lambda library: library.spec.shelf, undo=empty, long=True)
def fill(ctx, task):
    """It stays half way while there is a file NAME.hold, and fails while there is a file NAME.fail."""
    if ctx.progress is None:
        note(ctx, f"fill {task.record}")
        ctx.heartbeat("half")
    while (ctx.settings.outside / f"{ctx.key.name}.hold").exists():
        time.sleep(0.1)
        ctx.heartbeat("half")
    if (ctx.settings.outside / f"{ctx.key.name}.fail").exists():
        raise OSError("no books have come")


library = Controller("library", Library, Workflow("Library", ensure=[rooms, fill]), settings=Outside, max_retry_delay=2)
