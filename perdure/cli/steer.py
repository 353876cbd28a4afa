"""`perdure suspend`, `resume` and `reconcile`."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from perdure.base.errors import UsageError
from perdure.cli.common import Namespace, Words, connected, note, say, span
from perdure.cli.options import Given, command
from perdure.runtime.settings import ClusterSettings
from perdure.runtime.temporal.settings import TemporalSettings
from perdure.sdk.settings import Duration

if TYPE_CHECKING:
    from perdure.admin.fleet import Fleet
    from perdure.admin.targets import Target
    from perdure.runtime.temporal.workflows import Workflows

_ENDINGS = {"Ready": 0, "Gone": 0, "Stalled": 1, "Suspended": 1}


@command(ClusterSettings, controllers="any")
def suspend(given: Given, words: Words, namespace: Namespace = "") -> None:
    """Have the operator leave an object alone, by setting the annotation perdure.io/suspend. Its deletion waits."""
    _annotate(given, words, namespace, True, {True: "suspended", False: "was suspended already"})


@command(ClusterSettings, controllers="any")
def resume(given: Given, words: Words, namespace: Namespace = "") -> None:
    """Let the operator go on with an object, by removing the annotation perdure.io/suspend."""
    _annotate(given, words, namespace, False, {True: "resumed", False: "was not suspended"})


def _annotate(given: Given, words: list[str], namespace: str, value: bool, outcomes: dict[bool, str]) -> None:
    from perdure.admin import targets
    from perdure.admin.suspension import set_suspended

    async def work(fleet: Fleet) -> None:
        async for title, changed in set_suspended(fleet, await targets.candidates(fleet, words, namespace), value):
            say(f"{title} {outcomes[changed]}")

    connected(given, work)


@command(ClusterSettings, TemporalSettings, controllers="any")
def reconcile(
    given: Given,
    words: Words,
    namespace: Namespace = "",
    wait: Annotated[bool, typer.Option("--wait", help="Wait until it is Ready. Exit with 1 if it is not.")] = False,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="How long --wait waits.")] = "2m",
) -> int:
    """Start a pass over an object now, also in the middle of a back-off."""
    from perdure.admin import targets
    from perdure.admin.reconcile import wake

    try:
        seconds: float = TypeAdapter(Duration).validate_python(timeout)
    except ValidationError:
        raise UsageError("--timeout: expected a duration above zero, such as 30s or 1m30s") from None

    async def work(fleet: Fleet) -> int:
        target = await targets.in_charge(fleet, await targets.candidates(fleet, words, namespace))
        workflows = await wake(fleet, target)
        if wait:
            return await _await_outcome(workflows, target, seconds)
        say(f"{target} was woken")
        return 0

    return connected(given, work)


async def _await_outcome(workflows: Workflows, target: Target, seconds: float) -> int:
    from perdure.admin.reconcile import standings

    last = f"no worker has ended a pass over {target}"
    try:
        async with asyncio.timeout(seconds):
            async for standing in standings(workflows, target):
                phase = "gone, or needs no workflow" if standing.phase == "Gone" else standing.phase
                line = f"{target} is {phase}" + (
                    f" in step {standing.step}: {standing.message}" if standing.step else ""
                )
                if standing.phase in _ENDINGS:
                    say(line)
                    return _ENDINGS[standing.phase]
                if line != last:
                    note(last := line)
    except TimeoutError:
        say(f"After {span(seconds)}, {last}")
    return 1
