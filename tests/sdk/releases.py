"""Controllers in two releases each. All are for one kind, and each serves the objects that are named after it."""

import secrets

from perdure import Controller, Resource, Waiting, Workflow, children, dig, effect, undo_only
from perdure.apis.builtin import CLUSTER_ROLE, CONFIG_MAP, SECRET
from tests.sdk.gadgets import OrderSpec, Outside, folder, item

OLD, NEW = [], []


class Shop(Resource, group="releases.perdure.io"):
    spec: OrderSpec


def release(into, name, ensure, delete=()):
    def ours(view, shop):
        return shop["metadata"]["name"] == name

    workflow, variable = Workflow("Shop", ensure=ensure, delete=delete), f"{name}_{len(OLD) + len(NEW)}"
    globals()[variable] = Controller(name, Shop, workflow, settings=Outside, concerns=ours, max_retry_delay=1)
    into.append(f"{__name__}:{variable}")


def both(name, old, new, delete=()):
    release(OLD, name, old)
    release(NEW, name, new, delete)


def rent(ctx, task):
    folder(ctx).note("rent", task.record)


def leave(ctx, task):
    folder(ctx).note("leave", task.record)


def renting(name, record=item, **options):
    return effect(record, undo=leave, name=name, inputs=lambda shop: None, **options)(rent)


def by_label(shop):
    return shop.metadata.labels.get("place", "none")


async def old_place(ctx):
    return ctx.obj.spec.item


async def new_place(ctx):
    return f"new {ctx.obj.spec.item}"


def making(name, *parts, kinds=(CONFIG_MAP, SECRET)):
    async def manifests(ctx):
        return [await part(ctx) for part in parts]

    return children(*kinds, name=name)(manifests)


async def sign(ctx):
    return {"kind": "ConfigMap", "data": {"size": str(ctx.obj.spec.size)}}


async def bigger_sign(ctx):
    return {"kind": "ConfigMap", "data": {"size": str(ctx.obj.spec.size), "added": "by the new release"}}


async def password(ctx):
    stored = dig(await ctx.get(SECRET, ctx.key.name), "data")
    return {"kind": "Secret", **({"data": stored} if stored else {"stringData": {"key": secrets.token_hex()}})}


async def later(ctx):
    if ctx.obj.spec.remark != "now":
        raise Waiting("it cannot tell yet")
    return await password(ctx)


async def role(ctx):
    return {"kind": "ClusterRole", "metadata": {"name": ctx.key.namespace}, "rules": []}


front = making("front", sign, kinds=[CONFIG_MAP])

both("dropped", [front, renting("rent")], [front])
both("renamed", [renting("rent")], [renting("lease")])
both("declared", [renting("rent")], [renting("lease", formerly="rent")])
both("retired", [front, renting("rent")], [front], [undo_only("rent", leave, record=str)])
both("split", [making("all", sign, password)], [making("all", sign), making("keys", password)])
both("joined", [making("all", sign), making("keys", password)], [making("all", sign, password), making("keys")])
both("unsure", [making("all", sign, password)], [making("all", sign), making("keys", later)])
both("stepless", [making("all", sign), making("keys", password)], [making("all", sign)])
both("kindless", [front, making("keys", password, role, kinds=[SECRET, CLUSTER_ROLE])], [front])
both("recorded", [renting("rent")], [renting("rent", lambda shop: f"new {shop.spec.item}")])
both("labelled", [renting("rent", by_label)], [renting("rent", by_label)])
both("rolling", [making("all", sign)], [making("all", bigger_sign, password)])
both("moving", [renting("rent", old_place)], [renting("rent", new_place)])
