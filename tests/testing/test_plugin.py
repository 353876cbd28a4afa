"""The pytest plugin, in a project of its own."""

import subprocess
import sys

PROJECT = """
import sys
import pytest
from perdure.testing import eventually

def test_the_plugin_alone_imports_no_lab():
    assert not {"perdure.lab", "temporalio", "kubernetes"} & set(sys.modules)

def test_passes(lab):
    lab.operators.append(lab.spawn("earlier", ["true"]))
    lab.operators[0].wait()

def test_fails(lab):
    with lab.spawn("during", ["sh", "-c", "echo last $0; exec sleep 600", "words"]) as operator:
        lab.operators.append(operator)
        eventually(operator.log)
        pytest.fail("on purpose")
"""
WITHOUT_SERVERS = """
import pytest

@pytest.fixture(scope="session")
def lab(no_servers, lab):
    return lab

@pytest.fixture(scope="session")
def no_servers():
    import perdure.lab
    perdure.lab.Lab._start = lambda self: None
"""


def test_a_failure_shows_the_logs_of_the_operators_that_ran_during_it(tmp_path):
    (tmp_path / "test_project.py").write_text(PROJECT)
    (tmp_path / "conftest.py").write_text(WITHOUT_SERVERS)
    output = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 2 passed" in output
    assert "Log of during (exit code -15)" in output
    assert "last words" in output
    assert "Log of earlier" not in output
