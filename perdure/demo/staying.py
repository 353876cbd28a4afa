"""Keeps a lab up for a person to use, until Ctrl-C."""

from __future__ import annotations

import contextlib
import shlex
import time
from typing import NoReturn

from perdure.demo.site import Site
from perdure.lab import LabError, Process

_TICK = 0.3
_LONGEST_PAUSE = 10


def describe(site: Site) -> str:
    lab = site.lab
    places = {"Temporal UI": lab.ui_url, "KUBECONFIG": lab.cluster.kubeconfig, "Temporal": lab.temporal_address}
    if site.remote:
        places["Second cluster"] = site.remote.kubeconfig
    places["For a shell"] = f". {shlex.quote(str(site.write_env()))}"
    return "\n".join(f"  {name:<15} {place}" for name, place in places.items())


def stay(site: Site, operator: Process, *, follow: bool) -> NoReturn:
    """Plays the cloud controller, and starts the operator again whenever it ends. `follow` prints its log."""
    lab, started, pause = site.lab, time.monotonic(), 1
    servers = [each for each in lab.processes.values() if each.running and each is not operator]
    with operator.log_path.open(encoding="utf-8", errors="replace") as log:
        while True:
            ended = not operator.running
            if follow:
                print(log.read(), end="", flush=True)
            for server in [each for each in servers if not each.running]:
                servers.remove(server)
                print(f"{server.name} ended with code {server.returncode}; its log is {server.log_path}.", flush=True)
            if ended:
                pause = 1 if time.monotonic() - started > _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
                print(f"The operator ended with code {operator.returncode}; it starts again in {pause} s.", flush=True)
                time.sleep(pause)
                print(f"The operator is now process {operator.start(wait=False).pid}.", flush=True)
                started = time.monotonic()
            if site.cloud and site.cloud.process.running:
                with contextlib.suppress(LabError):  # the API server may be away
                    site.cloud.tend()
            time.sleep(_TICK)
