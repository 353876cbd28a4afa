"""However the lab's owner ends, nothing is left. Shell scripts stand in for the servers."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from perdure.lab import Lab, LabError, binaries
from perdure.testing import eventually

SERVER = """#!/bin/sh
sleep 600 &
echo $$ $! >> "$PIDS"
wait
"""
BROKEN = """#!/bin/sh
until [ -s "$PIDS" ]; do sleep 0.01; done
echo "the disk is on fire"
exit 3
"""
# The stand-ins never become ready, so this owner takes them all as ready.
OWNER = """
import signal, sys
from perdure.lab import Lab, Process
Process.wait_until = lambda *_: None
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".
with Lab():
    sys.stdin.read()
"""


@pytest.fixture
def scene(tmp_path, monkeypatch):
    for folder in ("bin", "tmp"):
        (tmp_path / folder).mkdir()
    for name in binaries.NAMES:
        (tmp_path / "bin" / name).write_text(SERVER)
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "pids").touch()
    monkeypatch.setenv("PERDURE_LAB_BIN", str(tmp_path / "bin"))
    monkeypatch.setenv("PIDS", str(tmp_path / "pids"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    return tmp_path


def started(scene):
    return [int(pid) for pid in (scene / "pids").read_text().split()]


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("ending", ["exit", "SIGINT", "SIGTERM", "SIGKILL"])
def test_nothing_outlives_the_owner(scene, ending):
    with subprocess.Popen([sys.executable, "-c", OWNER], stdin=subprocess.PIPE, start_new_session=True) as owner:
        eventually(lambda: len(started(scene)) == 8)
        family = [child.pid for child in psutil.Process(owner.pid).children(recursive=True)]
        assert set(started(scene)) < set(family)
        assert any((scene / "tmp").iterdir())
        os.kill(started(scene)[0], signal.SIGSTOP)

        if ending == "exit":
            owner.stdin.close()
        else:
            os.killpg(owner.pid, signal.Signals[ending])  # The whole group, as a terminal does.
        owner.wait(30)

    eventually(lambda: not any(map(alive, family)))
    assert not any((scene / "tmp").iterdir())


def test_a_failed_start_shows_the_log_and_leaves_nothing(scene):
    (scene / "bin" / "etcd").write_text(BROKEN)
    with pytest.raises(LabError, match=r"(?s)etcd ended with exit code 3.*the disk is on fire"), Lab():
        pass
    assert started(scene)
    eventually(lambda: not any(map(alive, started(scene))))
    assert not any((scene / "tmp").iterdir())
