"""What the commands that look at a running operator share: kubectl's flags, the connections, and the output."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import io
import json
import logging
import sys
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator, Sequence
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from perdure.base.errors import UsageError
from perdure.base.redaction import redact
from perdure.base.text import printable
from perdure.objects.errors import ApiError
from perdure.runtime import loader
from perdure.runtime.given import Given
from perdure.runtime.settings import ClusterSettings
from perdure.runtime.temporal.settings import TemporalSettings

if TYPE_CHECKING:
    from perdure.admin.fleet import Fleet

T = TypeVar("T")


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    YAML = "yaml"


def complete_objects(ctx: typer.Context, incomplete: str) -> list[str]:
    """Completes KIND/NAME from the cluster. A shell must never be shown an error, or be kept waiting."""
    from perdure.admin.fleet import Fleet
    from perdure.admin.targets import completions

    async def look() -> list[str]:
        flags = {name.removeprefix("setting_"): value for name, value in ctx.params.items() if value is not None}
        given = Given(flags, [])
        async with given.settings(ClusterSettings).clusters() as clusters, asyncio.timeout(2):
            fleet = Fleet(given.attempted(loader.usable()), clusters, TemporalSettings(), chosen=False)
            return await completions(fleet, incomplete, ctx.params.get("namespace") or "")

    try:
        with contextlib.redirect_stderr(io.StringIO()):  # where a credential plugin would prompt
            return asyncio.run(look())
    except (UsageError, ApiError, TimeoutError):
        return []


Words = Annotated[
    list[str],
    typer.Argument(
        metavar="KIND/NAME", help="The object. KIND may be a controller's name.", autocompletion=complete_objects
    ),
]
Several = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[KIND[/NAME] | KIND NAME]...",
        help="The objects, as for kubectl. KIND may be a controller's name.",
        autocompletion=complete_objects,
        show_default=False,
    ),
]
Selector = Annotated[
    str,
    typer.Option("-l", metavar="SELECTOR", help="Only objects with these labels, as for kubectl.", show_default=False),
]
Namespace = Annotated[
    str, typer.Option("--namespace", "-n", help="The namespace. Default: the kubeconfig context's.", show_default=False)
]
Output = Annotated[Format, typer.Option("--output", "-o", help="The form of the output.")]


def connected(given: Given, work: Callable[[Fleet], Awaitable[T]]) -> T:
    """Runs a command's work. Whatever goes wrong ends with the exit code 2, because 1 is an answer."""
    from temporalio.service import RPCError

    from perdure.admin.fleet import Fleet

    async def run() -> T:
        controllers = given.attempted(given.chosen or loader.usable())
        async with given.settings(ClusterSettings).clusters() as clusters:
            return await work(Fleet(controllers, clusters, given.settings(TemporalSettings), chosen=bool(given.chosen)))

    logging.disable(logging.WARNING)  # a command reports failures itself
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)  # or it would spend a third of its time collecting among pages of objects
    try:
        return asyncio.run(run())
    except RPCError as error:
        raise UsageError(f"Temporal says: {error.message}") from None
    except (UsageError, ApiError, BrokenPipeError):
        raise
    except Exception:
        for line in traceback.format_exc().splitlines():
            note(line)
        raise typer.Exit(2) from None
    finally:
        logging.disable(logging.NOTSET)
        gc.set_threshold(*thresholds)


def say(line: str = "", colour: str | None = None) -> None:
    """Most of what is shown is other people's text."""
    typer.secho(printable(redact(line)), fg=colour)


def note(line: str) -> None:
    print(printable(redact(line)), file=sys.stderr, flush=True)


def emit(data: object, form: Format, *, stream: bool = False) -> None:
    """As ASCII, which no terminal can take for a command. In a `stream`, each item is a line or a document."""
    if form == Format.JSON:
        print(json.dumps(data, indent=None if stream else 2), flush=True)
    else:
        from perdure.base import yaml_text

        plain = json.loads(json.dumps(data))  # so that it takes whatever JSON does, such as a named tuple
        print(yaml_text.for_programs(plain, explicit_start=stream), end="", flush=True)


def table(rows: Sequence[Sequence[str]], widths: list[int] | None = None) -> Iterator[str]:
    """`widths` grows as needed, so that rows which are printed later still line up."""
    cells, widths = [[printable(cell) for cell in row] for row in rows], [] if widths is None else widths
    for number, column in enumerate(zip(*cells, strict=True)):
        widths[number : number + 1] = [max([*widths[number : number + 1], *map(len, column)])]
    for row in cells:
        yield "   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def span(seconds: float) -> str:
    seconds = max(0, round(seconds))
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def age(since: float) -> str:
    return span(time.time() - since) if since else "-"


def until(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp() - time.time()


def ago(moment: str) -> str:
    return f"{span(-until(moment))} ago"


def coming(moment: str) -> str:
    left = until(moment)
    return f"{f'in {span(left)}' if left > 0 else 'due'} ({moment})"
