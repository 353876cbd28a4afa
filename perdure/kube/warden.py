"""Stands between Perdure and a credential plugin, and ends all that the plugin started, even if Perdure is killed.

A process group of its own would be simpler, but would cut the plugin off from the terminal on which it prompts.
This file is also the warden's program, so it imports nothing of Perdure.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence

import psutil

_ORDER = "PERDURE_WARDEN_ORDER"
_PR_SET_CHILD_SUBREAPER = 36
_ROUNDS = 20  # a process of another user, such as sudo's, cannot be ended


def order(command: Sequence[str], env: Mapping[str, str], *, attended: bool) -> dict[str, str]:
    """The variable that tells a warden what to run. The plugin's own, such as PYTHONPATH, are kept from it."""
    return {_ORDER: json.dumps({"owner": os.getpid(), "command": command, "env": env, "attended": attended})}


def dismiss(pid: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        warden = psutil.Process(pid)
        if sys.platform == "win32":  # where it cannot act on a signal
            _end_descendants(warden)
        warden.terminate()


def _end_descendants(root: psutil.Process) -> None:
    for _ in range(_ROUNDS):
        if not (found := root.children(recursive=True)):
            return
        for each in found:
            with contextlib.suppress(psutil.Error):
                each.kill()
        psutil.wait_procs(found, timeout=0.1)


@contextlib.contextmanager
def _terminal_restored() -> Iterator[None]:
    """A plugin that is ended at a password prompt has turned the echo off."""
    if sys.platform == "win32" or not os.isatty(0):
        yield
        return
    import termios

    before = termios.tcgetattr(0)
    yield
    with contextlib.suppress(termios.error):
        if termios.tcgetattr(0) != before:
            termios.tcsetattr(0, termios.TCSANOW, before)


def _may_be_below(me: psutil.Process, owner: int) -> bool:
    try:
        return owner in (each.pid for each in me.parents())
    except psutil.NoSuchProcess:  # an ancestor has ended just now, and the next look tells which
        return True


def _watch(owner: int, command: list[str], env: dict[str, str], attended: bool) -> int:
    me, stops = psutil.Process(), list[int]()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: stops.append(number))
    if sys.platform == "linux":  # orphans become our children, and so can still be found
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    plugin = subprocess.Popen(command, env=os.environ | env)
    while plugin.poll() is None and not stops and _may_be_below(me, owner):
        with contextlib.suppress(subprocess.TimeoutExpired):
            plugin.wait(0.1)
    code = 1 if plugin.returncode is None else plugin.returncode
    if code or not attended:  # what a person's finished login leaves, such as their browser, is theirs
        _end_descendants(me)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    try:
        with _terminal_restored():
            outcome = _watch(**json.loads(os.environ.pop(_ORDER)))
    except (OSError, ValueError) as error:
        sys.exit(f"it cannot be started: {error}")
    sys.exit(outcome)
