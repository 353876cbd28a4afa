"""`perdure demo`."""

from __future__ import annotations

import sys
import time
from contextlib import suppress

from perdure.cli.dev import LACKS, complain, open_lab
from perdure.cli.options import Given, command
from perdure.runtime import loader


@command()
def demo(_: Given) -> int:
    """Watch the five controllers work, and survive faults, against real servers on this machine."""
    from rich.console import Console

    from perdure.testing.dev import describe, stay
    from perdure.testing.site import Site
    from perdure_demo.observer import NotSeen, Observer
    from perdure_demo.story import CONTROLLERS, Story

    console, began = Console(markup=False, highlight=False, emoji=False), time.monotonic()
    console.print("Starting etcd, two Kubernetes API servers, Temporal and the operator", style="bold")
    console.print(f"   {LACKS} AWS is the stand-in moto.")
    console.print("   The demo plays the kubelets and the cloud controller.")
    controllers = loader.load(CONTROLLERS)
    with open_lab() as lab, (site := Site(lab, CONTROLLERS, controllers)).operator() as worker:
        console.print(f"   Ready after {time.monotonic() - began:.0f} s. Temporal UI: {lab.ui_url}")
        with Observer(site) as observer:
            story = Story(site, observer, worker, console)
            try:
                story.tell()
            except NotSeen as error:
                complain(f"the demo failed: {error}. The operator's log ends:\n{worker.process.log(30).rstrip()}")
                return 1
        console.print(f"\nAll of that happened, in {time.monotonic() - began:.0f} s.", style="bold green")
        if sys.stdin.isatty() and sys.stdout.isatty():
            with suppress(KeyboardInterrupt):
                story.apply_examples()
                print(f"The examples are applied again for you to look at. Ctrl-C ends the lab.\n\n{describe(site)}")
                stay(site, worker.process, follow=False)
    return 0
