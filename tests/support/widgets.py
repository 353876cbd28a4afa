"""A controller with one of everything, in three releases. Its outside system is a folder."""

import base64
import time
from pathlib import Path

from pydantic import Field, model_validator

from perdure import (
    Context,
    Controller,
    Duration,
    Exactly,
    Failed,
    Key,
    Model,
    Resource,
    Settings,
    Waiting,
    Watch,
    Workflow,
    annotations_of,
    step,
)
from perdure.apis.builtin import CONFIG_MAP, SECRET

FINALIZER = "test.perdure.io/widget"
OWNER = "test.perdure.io/owner"


class WidgetSpec(Model):
    data: dict[str, str] = Field(default_factory=dict)
    low: int = 0
    high: int = 0
    not_before: float = 0
    owned: bool = False
    publish: str = ""
    secret: str = ""

    @model_validator(mode="after")
    def _ordered(self):
        if self.low > self.high:
            raise ValueError("low is above high")
        return self


class Widget(Resource, group="test.perdure.io"):
    spec: WidgetSpec


class WidgetSettings(Settings):
    widget_namespace: str
    outside: Path
    check_interval: Duration | None = None


def _ours(ctx, child):
    return annotations_of(child).get(OWNER) == ctx.key.name


@step
async def remove_config(ctx: Context):
    child = await ctx.get(CONFIG_MAP, ctx.key.name)
    if child and _ours(ctx, child):
        await ctx.delete(CONFIG_MAP, child)


@step(undo=remove_config)
async def config(ctx: Context):
    spec = ctx.obj.spec
    if (left := spec.not_before - time.time()) > 0:
        raise Waiting("it is too early", after=left)
    meta = {"name": ctx.key.name, "namespace": ctx.key.namespace, "annotations": {OWNER: ctx.key.name}}
    if spec.owned:
        owner = {"apiVersion": ctx.kind.api_version, "kind": ctx.kind.name, "name": ctx.key.name}
        meta["ownerReferences"] = [owner | {"uid": ctx.raw["metadata"]["uid"]}]
    await ctx.ensure(CONFIG_MAP, {"metadata": meta, "data": Exactly(spec.data)}, ours=lambda child: _ours(ctx, child))


def _read(path):
    if (down := path.with_suffix(".down")).exists():
        raise Failed(down.read_text())
    return path.read_text() if path.exists() else None


@step(remote=True)
async def unpublish(ctx: Context):
    path = ctx.settings.outside / ctx.key.name
    if ctx.raw["spec"].get("publish") and await ctx.probe(_read, path) is not None:
        await ctx.act(f"unpublish {path.name}", path.unlink, missing_ok=True)


async def _publish(ctx: Context):
    text, path = ctx.obj.spec.publish, ctx.settings.outside / ctx.key.name
    if name := ctx.obj.spec.secret:
        password = base64.b64decode((await ctx.get(SECRET, name))["data"]["password"]).decode()
        raise ValueError(f"the server does not know the password {password!r}")
    if text and await ctx.probe(_read, path) != text:
        await ctx.act(f"publish {path.name}", path.write_text, text)


@step
async def stamp(ctx: Context):
    await ctx.update(ctx.kind, ctx.raw, {"metadata": {"labels": {"release": "second"}}})


def _controller(*ensure, one_go=False):
    def namespace(settings):
        return settings.widget_namespace

    return Controller(
        "widget",
        Widget,
        Workflow("Widget", ensure=ensure, one_go=one_go),
        watches=[
            Watch(Widget.KIND, namespace=namespace),
            Watch(CONFIG_MAP, namespace=namespace, wakes=lambda _, child: [Key.of(child)], writes=True),
        ],
        settings=WidgetSettings,
        finalizer=FINALIZER,
        check_every=lambda settings: settings.check_interval,
    )


first = _controller(config, step(name="publish", remote=True, undo=unpublish)(_publish))
second = _controller(stamp, step(name="announce", remote=True, undo=unpublish)(_publish), config)
third = _controller(step(name="publish", remote=True, undo=unpublish)(_publish), stamp, config, one_go=True)
