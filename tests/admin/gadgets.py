"""An outsider's controller, which is not installed: each Gadget has a ConfigMap, and a copy of a Secret."""

import base64

from perdure import Context, Controller, Key, Model, Refused, Resource, Waiting, Watch, Workflow, labels_of, step
from perdure.apis.builtin import CONFIG_MAP, SECRET

NAME = "tests.admin.gadgets:controller"
OWNER = "commands.example.com/gadget"
FINALIZER = "commands.example.com/cleanup"


class GadgetSpec(Model):
    colour: str = "grey"
    secret: str = ""


class Gadget(Resource, group="commands.example.com", short_names=["gd"]):
    spec: GadgetSpec


def manifest(name, namespace, **spec):
    header = {"apiVersion": Gadget.KIND.api_version, "kind": "Gadget"}
    return {**header, "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def _ours(obj):
    return OWNER in labels_of(obj)


def _metadata(ctx):
    return {"name": ctx.key.name, "namespace": ctx.key.namespace, "labels": {OWNER: "yes"}}


@step
async def paint(ctx: Context):
    if ctx.obj.spec.colour == "plaid":
        raise Refused("spec.colour: plaid is \x1b[31mnot a colour")
    wanted = {"metadata": _metadata(ctx), "data": {"colour": ctx.obj.spec.colour}}
    if not await ctx.ensure(CONFIG_MAP, wanted, ours=_ours):
        raise Waiting(f"ConfigMap {ctx.key} is someone else's")


@step
async def copy_secret(ctx: Context):
    if source := ctx.obj.spec.secret and await ctx.get(SECRET, ctx.obj.spec.secret):
        # As a careless author might, it also puts the values where they do not belong.
        leaked = {key: f"url://{base64.b64decode(value).decode()}@db" for key, value in source["data"].items()}
        metadata = {**_metadata(ctx), "annotations": {key: value for key, value in leaked.items() if key == "password"}}
        await ctx.ensure(SECRET, {"metadata": metadata, "data": source["data"]}, ours=_ours)


@step
async def scrap(ctx: Context):
    for kind in (CONFIG_MAP, SECRET):
        if (child := await ctx.get(kind, ctx.key.name)) and _ours(child):
            await ctx.delete(kind, child)


def _neighbours(view, obj):
    return [key for key in map(Key.of, view.all(Gadget.KIND)) if key.namespace == Key.of(obj).namespace]


controller = Controller(
    "gadget",
    Gadget,
    Workflow("Gadget", ensure=[paint, copy_secret], delete=[scrap]),
    watches=[Watch(kind, wakes=_neighbours, writes=True) for kind in (CONFIG_MAP, SECRET)],
    finalizer=FINALIZER,
)
