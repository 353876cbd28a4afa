"""`eventually`, `consistently` and the pytest plugin."""

import subprocess
import sys

import pytest

from perdure.testing import consistently, eventually


def replies(*values):
    """A check that gives each value in turn, raising the exceptions, and then repeats the last."""
    left = list(values)

    def check():
        value = left.pop(0) if len(left) > 1 else left[0]
        if isinstance(value, Exception):
            raise value
        return value

    return check


def test_eventually_returns_the_first_true_value():
    assert eventually(replies(None, AssertionError("not yet"), [], "here", "later")) == "here"


@pytest.mark.parametrize(("last", "shown"), [([], r"returned \[\]"), (AssertionError("two pods"), "two pods")])
def test_eventually_shows_the_last_failure(last, shown):
    with pytest.raises(AssertionError, match=shown):
        eventually(replies(AssertionError("the first"), last), timeout=0.2)


def test_eventually_does_not_hide_a_broken_check():
    with pytest.raises(KeyError):
        eventually(replies(KeyError("status"), True))


def test_consistently_fails_on_one_lapse():
    assert consistently(replies("so"), 0.1) == "so"
    with pytest.raises(AssertionError, match="returned 0"):
        consistently(replies(1, 0, 1), 30)


@pytest.mark.parametrize("wait", [eventually, consistently])
def test_a_coroutine_is_not_taken_for_success(wait):
    async def check():
        return False

    with pytest.raises(TypeError, match="asynchronous"):
        wait(check)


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
