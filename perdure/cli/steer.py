"""`perdure suspend`, `resume` and `reconcile`."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from perdure.base.errors import UsageError
from perdure.cli.common import Namespace, Selector, Several, connected, note, say, span
from perdure.cli.options import Given, command
from perdure.objects.errors import ApiError
from perdure.runtime.settings import ClusterSettings
from perdure.runtime.temporal.settings import TemporalSettings
from perdure.sdk.settings import Duration

if TYPE_CHECKING:
    from perdure.admin.fleet import Fleet
    from perdure.admin.selection import Choice, Selection
    from perdure.admin.targets import Target
    from perdure.runtime.temporal.workflows import Workflows

_ENDINGS = {"Ready": 0, "Gone": 0, "Stalled": 1, "Suspended": 1}

Every = Annotated[bool, typer.Option("--all", help="Every object of the kind, in the namespace.")]
Everywhere = Annotated[bool, typer.Option("--all-namespaces", "-A", help="With -l or --all: in all namespaces.")]


@command(ClusterSettings, controllers="any")
def suspend(
    given: Given,
    words: Several = None,
    selector: Selector = "",
    every: Every = False,
    namespace: Namespace = "",
    everywhere: Everywhere = False,
) -> None:
    """Have the operator leave objects alone, by setting the annotation perdure.io/suspend. Their deletion waits."""
    selection = _selection(words, selector, every, namespace, everywhere)
    _annotate(given, selection, True, {True: "suspended", False: "was suspended already"})


@command(ClusterSettings, controllers="any")
def resume(
    given: Given,
    words: Several = None,
    selector: Selector = "",
    every: Every = False,
    namespace: Namespace = "",
    everywhere: Everywhere = False,
) -> None:
    """Let the operator go on with objects, by removing the annotation perdure.io/suspend."""
    selection = _selection(words, selector, every, namespace, everywhere)
    _annotate(given, selection, False, {True: "resumed", False: "was not suspended"})


def _selection(words: list[str] | None, selector: str, every: bool, namespace: str, everywhere: bool) -> Selection:
    from perdure.admin.selection import Selection

    selection = Selection.of(words or (), selector, namespace, everywhere)
    selection.require_deliberate(every)
    return selection


async def _for_each(fleet: Fleet, selection: Selection, work: Callable[[Choice], Awaitable[None]]) -> bool:
    """One object's failure does not spare the others. Returns whether there was none."""
    choices, done = await selection.choices(fleet), True
    if not choices:
        note("No managed object matches." + ("" if selection.everywhere else " -A looks in all namespaces."))
    for choice in choices:
        try:
            await work(choice)
        except (UsageError, ApiError) as error:
            note(f"perdure: {error}")
            done = False
    return done


def _annotate(given: Given, selection: Selection, value: bool, outcomes: dict[bool, str]) -> None:
    from perdure.admin.suspension import Suspension

    async def work(fleet: Fleet) -> bool:
        suspension = Suspension(fleet, value)

        async def annotate(choice: Choice) -> None:
            async for title, changed in suspension.set(choice):
                say(f"{title} {outcomes[changed]}")

        return await _for_each(fleet, selection, annotate)

    if not connected(given, work):
        raise typer.Exit(2)


@command(ClusterSettings, TemporalSettings, controllers="any")
def reconcile(
    given: Given,
    words: Several = None,
    selector: Selector = "",
    every: Every = False,
    namespace: Namespace = "",
    everywhere: Everywhere = False,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until all are Ready. Exit with 1 if one is not.")] = False,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="How long --wait waits.")] = "2m",
) -> int:
    """Start a pass over objects now, also in the middle of a back-off."""
    from perdure.admin import targets
    from perdure.admin.reconcile import wake

    selection = _selection(words, selector, every, namespace, everywhere)
    try:
        seconds: float = TypeAdapter(Duration).validate_python(timeout)
    except ValidationError:
        raise UsageError("--timeout: expected a duration above zero, such as 30s or 1m30s") from None

    async def work(fleet: Fleet) -> int:
        woken: list[tuple[Workflows, Target]] = []

        async def wake_one(choice: Choice) -> None:
            target = await targets.in_charge(fleet, choice.candidates)
            woken.append((await wake(fleet, target), target))
            if not wait:
                say(f"{target} was woken")

        if not selection.names:
            await fleet.temporal()  # so that its absence is told once
        code = 0 if await _for_each(fleet, selection, wake_one) else 2
        return max([code, *await asyncio.gather(*(_await_outcome(*each, seconds) for each in woken if wait))])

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
