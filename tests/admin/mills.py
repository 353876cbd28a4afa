"""A controller with procedures. A Mill's ConfigMap holds its version, and no action of it has any effect."""

from perdure import Controller, Model, Refused, Resource, Run, Watch, Workflow, children, procedure
from perdure.apis.builtin import CONFIG_MAP

NAME = "tests.admin.mills:controller"
QUESTION = "Move to {}?"


class MillSpec(Model):
    version: str = "1"
    grinding: str | None = None
    sacks: int = 0
    gates: tuple[str, ...] = ()


class Mill(Resource, group="commands.example.com"):
    spec: MillSpec


def manifest(name, namespace, **spec):
    header = {"apiVersion": Mill.KIND.api_version, "kind": "Mill"}
    return {**header, "metadata": {"name": name, "namespace": namespace}, "spec": spec}


called = []
"""What this process has called, which a command never may."""


async def work(ctx, what):
    called.append(what)
    if what == "bad":
        raise Refused("that is \x1b[31mno version")


async def fail(ctx):
    raise ConnectionError("no oil")


async def is_dry(ctx):
    called.append("is_dry")
    return True


@procedure(inputs=lambda mill: mill.spec.version, on_change="roll_back")
async def upgrade(run: Run[Mill, str]) -> None:
    await run.do("check", work, run.inputs)
    await run.advance("stone")
    await run.until("dry", is_dry)
    await run.approval("switchover", QUESTION.format(run.inputs))


@procedure(schedule=lambda mill: mill.spec.grinding)
async def grind(run: Run[Mill]) -> None:
    for number in range(run.obj.spec.sacks):
        await run.do(f"sack-{number}", work, "sack")
    await run.each(run.obj.spec.gates, lambda gate: run.approval(gate, f"Open \x1b[2J{gate}?"), at_once=5)


@procedure()
async def jam(run: Run[Mill]) -> None:
    await run.do("turn", work, "bad")


@procedure()
async def creak(run: Run[Mill]) -> None:
    await run.do("oil", fail)


@children(CONFIG_MAP)
def stone(mill: Mill):
    return {"data": {"version": upgrade.inputs_for(mill, "stone")}}


controller = Controller("mills", Mill, Workflow("Mill", ensure=[stone], procedures=[upgrade, grind, jam, creak]))
earlier = Controller("mills", Mill, Workflow("Mill", ensure=[stone]), watches=[Watch(Mill, namespace="nowhere")])
"""A release without procedures, which leaves the other's Mills alone."""
