"""`perdure dev` and `perdure demo`."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.base.text import printable
from perdure.cli.options import Chosen, Given, command
from perdure.runtime import loader

if TYPE_CHECKING:
    from perdure.lab import Lab

_LACKS = "No pod runs: the lab has no nodes."


@command(controllers="names")
def dev(
    given: Given,
    flags: Annotated[list[str] | None, typer.Argument(help="After --, flags for `perdure run`.")] = None,
) -> None:
    """Keep a local Kubernetes API and Temporal up, with the operator in them. Default: every controller."""
    from perdure.demo.site import Site
    from perdure.demo.staying import describe, stay

    names, controllers = given.settings(Chosen).controllers or loader.installed(), given.controllers
    print("Starting the lab", flush=True)
    with suppress(KeyboardInterrupt), _lab() as lab:
        site = Site(lab, names, controllers)
        operator = site.start_operator(*flags or (), cwd=Path.cwd())
        print(f"\n{describe(site)}\n\n{_LACKS} Ctrl-C ends the lab, and all that is in it.")
        print(f"The operator is process {operator.pid}. If you end it, it starts again with your changes.\n")
        stay(site, operator, follow=True)


@command()
def demo(_: Given) -> int:
    """Watch the five controllers work, and survive faults, against real servers on this machine."""
    from rich.console import Console

    from perdure.demo.observer import NotSeen, Observer
    from perdure.demo.site import Site
    from perdure.demo.staying import describe, stay
    from perdure.demo.story import CONTROLLERS, Story

    console, began = Console(markup=False, highlight=False, emoji=False), time.monotonic()
    console.print("Starting etcd, two Kubernetes API servers, Temporal and the operator", style="bold")
    console.print(f"   {_LACKS} AWS is the stand-in moto.")
    console.print("   The demo plays the kubelets and the cloud controller.")
    controllers = loader.load(CONTROLLERS)
    with _lab() as lab:
        site = Site(lab, CONTROLLERS, controllers)
        worker = site.start_operator()
        assert site.cloud
        console.print(f"   Ready after {time.monotonic() - began:.0f} s. Temporal UI: {lab.ui_url}")
        with Observer(site) as observer:
            story = Story(site, site.cloud, observer, worker, console)
            try:
                story.tell()
            except NotSeen as error:
                _complain(f"the demo failed: {error}. The operator's log ends:\n{worker.log(30).rstrip()}")
                return 1
        console.print(f"\nAll of that happened, in {time.monotonic() - began:.0f} s.", style="bold green")
        if sys.stdin.isatty() and sys.stdout.isatty():
            with suppress(KeyboardInterrupt):
                story.apply_examples()
                print(f"The examples are applied again for you to look at. Ctrl-C ends the lab.\n\n{describe(site)}")
                stay(site, worker, follow=False)
    return 0


@contextmanager
def _lab() -> Iterator[Lab]:
    from perdure.lab import Lab, LabError

    for number in (signal.SIGINT, signal.SIGTERM):  # a shell starts its background jobs with SIGINT ignored
        signal.signal(number, signal.default_int_handler)
    try:
        with Lab(ui=True) as lab:
            yield lab
    except LabError as error:
        _complain(str(error))
        raise typer.Exit(2) from None


def _complain(text: str) -> None:
    print("\n".join(map(printable, f"perdure: {text}".split("\n"))), file=sys.stderr)
