"""The pytest plugin. pytest loads it in every project that has Perdure installed, so it imports the lab late."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

from perdure.testing.kit import Kit

if TYPE_CHECKING:
    from perdure.lab import Cluster, Lab

_LAB: pytest.StashKey[Lab] = pytest.StashKey()
_ENDED_EARLIER: pytest.StashKey[set[int]] = pytest.StashKey()
_LOG_LINES = 60


@pytest.fixture(scope="session")
def lab(pytestconfig: pytest.Config) -> Iterator[Lab]:
    """One lab for the whole run, with requests recorded. A test that stops one of its servers starts it again."""
    from perdure.lab import Lab, LabError

    with ExitStack() as stack:
        try:
            started = stack.enter_context(Lab(audit=True))
        except LabError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        pytestconfig.stash[_LAB] = started
        yield started
        del pytestconfig.stash[_LAB]


@pytest.fixture(scope="session")
def cluster(lab: Lab) -> Cluster:
    """The lab's local cluster. Tests share it, so each works in a `cluster.namespace()` of its own."""
    return lab.cluster


@pytest.fixture
def kit(lab: Lab) -> Iterator[Kit]:
    """Runs operators until the test ends, waits for objects, replays histories and injects faults."""
    with Kit(lab) as made:
        yield made


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if started := item.config.stash.get(_LAB, None):
        item.stash[_ENDED_EARLIER] = {operator.pid for operator in started.operators if not operator.running}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Adds to a failure the end of the log of each operator that ran during the test."""
    report = yield
    if report.failed and (started := item.config.stash.get(_LAB, None)):
        for operator in started.operators:
            if operator.pid not in item.stash.get(_ENDED_EARLIER, set()):
                state = "running" if operator.running else f"exit code {operator.returncode}"
                report.sections.append((f"Log of {operator.name} ({state})", operator.log(_LOG_LINES)))
    return report
