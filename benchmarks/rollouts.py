"""Controllers that exist only to be measured. Each keeps ConfigMaps for a Rollout."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from perdure import Context, Controller, Json, Model, Procedure, Resource, Run, Workflow, children, procedure, step
from perdure.apis.builtin import CONFIG_MAP, DEPLOYMENT

WAITS = ("approval", "sleep", "until", "advance")
WEEK = 7 * 86400


class RolloutSpec(Model):
    number: int = 0
    wait: str = ""
    """The sort of action at which a run is to wait."""
    stints: list[int] = Field(default_factory=list)
    """How many calls a run makes before each of its approvals."""
    result_bytes: int = 0


class Rollout(Resource, group="benchmarks.perdure.io"):
    spec: RolloutSpec


def times_of(folder: Path, name: str) -> Path:
    return folder / f"{name}.times"


async def note_the_time(ctx: Context[Rollout]) -> str | None:
    with times_of(Path(), ctx.key.name).open("a") as times:
        print(time.perf_counter(), file=times)
    return secrets.token_hex(ctx.obj.spec.result_bytes // 2) or None


async def is_released(ctx: Context[Rollout]) -> bool:
    return "released" in (await ctx.get(CONFIG_MAP, ctx.key.name) or {}).get("data", {})


@procedure(inputs=lambda rollout: rollout.spec.wait, on_create=True)
async def wait(run: Run[Rollout, str]) -> None:
    if run.inputs == "approval":
        await run.approval("approval", "Go on?", timeout=WEEK)
    elif run.inputs == "sleep":
        await run.sleep("sleep", WEEK)
    elif run.inputs == "until":
        await run.until("until", is_released, hold=60, timeout=WEEK)
    else:
        await run.advance("advance", timeout=WEEK)


@procedure()
async def work(run: Run[Rollout]) -> None:
    for stint, calls in enumerate(run.obj.spec.stints):
        for call in range(calls):
            await run.do(f"call-{stint}-{call}", note_the_time)
        await run.approval(f"stint-{stint}", "Go on?")


@children(CONFIG_MAP)
def page(rollout: Rollout) -> Json:
    return {"data": {"number": str(rollout.spec.number)}}


@children(DEPLOYMENT, ready=True)
def pods(rollout: Rollout) -> list[Json]:
    """No kubelet runs, so this milestone is never met."""
    labels = {"app": rollout.metadata.name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "app:2"}]}}
    deployment = {"spec": {"selector": {"matchLabels": labels}, "template": template}}
    return [deployment] if wait.inputs_for(rollout, "advance") == "advance" else []


@children(CONFIG_MAP)
def pages(rollout: Rollout) -> list[Json]:
    names = (f"{rollout.metadata.name}-{number}" for number in range(rollout.spec.number))
    return [{"metadata": {"name": name}, "data": {"name": name}} for name in names]


@step(remote=True, long=True)
async def toil(ctx: Context[Rollout]) -> None:
    """It saves its progress ten times a second, until it is cancelled."""
    while True:
        ctx.heartbeat(time.time())
        await asyncio.sleep(0.1)


def _controller(name: str, steps: Sequence[Any], procedures: Sequence[Procedure[Any]] = ()) -> Controller:
    more = {"procedures": procedures} if procedures else {}
    return Controller(name, Rollout, Workflow("Rollout", ensure=steps, **more))


plain = _controller("plain", [page])
unused = _controller("unused", [page], [work])
waiting = _controller("waiting", [page, pods], [wait])
many = _controller("many", [pages])
toiling = _controller("toiling", [toil])


def rollout(name: str, **spec: object) -> Json:
    kind, meta = Rollout.KIND, {"name": name, "namespace": "default"}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": meta, "spec": spec}
