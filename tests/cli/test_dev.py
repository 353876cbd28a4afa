"""`perdure dev`, with a lab of its own. `make test-install` runs the demo."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from perdure.testing import eventually

BOOK = {"apiVersion": "library.example/v1", "kind": "Book", "metadata": {"name": "atlas"}, "spec": {"title": "Atlas"}}


def test_it_runs_an_outsiders_controller_restarts_it_and_leaves_nothing(tmp_path):
    output = tmp_path / "output"
    command = [sys.executable, "-m", "perdure", "dev", "--controllers", "outsider:library", "--", "--branch", "north"]
    with output.open("w") as file:
        dev = subprocess.Popen(command, cwd=Path(__file__).parent, stdout=file, stderr=file)

    def printed(pattern):
        def found():
            if dev.poll() is not None:
                pytest.fail(output.read_text())
            return re.search(pattern, output.read_text())

        return eventually(found, 180)[1]

    def shell(line, text=None):
        return subprocess.run(f"{source} && {line}", shell=True, input=text, capture_output=True, text=True).stdout

    try:
        source, depot = printed(r"For a shell +(.*)\n"), printed(r"Second cluster +(.*)\n")
        os.kill(int(printed(r"operator is process (\d+)\.")), signal.SIGKILL)
        shell("kubectl create -f -", json.dumps(BOOK))
        printed(r"(create Shelf default/atlas)")
        assert shell(f"kubectl --kubeconfig {depot} get shelves atlas -o jsonpath={{.spec.branch}}") == "north"
        assert "branch: north" in shell("cd / && perdure diff -f -", json.dumps(BOOK | {"metadata": {"name": "map"}}))
        children = psutil.Process(dev.pid).children(recursive=True)
        dev.send_signal(signal.SIGINT)
        assert dev.wait(60) == 0
    finally:
        dev.kill()
        dev.wait()
    assert not [child for child in children if child.is_running()]
    assert not Path(depot).parents[1].exists()
