"""Takes instances through their phases side by side, and judges each when it has come to rest."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from perdure.testing.faults.baseline import Baseline
from perdure.testing.faults.report import Fault
from perdure.testing.faults.rig import Instance, Rig

log = logging.getLogger(__name__)

_QUIET = 0.3
_LOOK_EVERY = 1.0
_UNDISTURBED_SECONDS = 60
_BUSY_SECONDS = 120


@dataclass(eq=False)
class Run:
    fault: Fault
    instance: Instance
    suffered: bool = False
    problem: str = ""
    looked: float = 0


class Driver:
    def __init__(self, rig: Rig, baseline: Baseline, timeout: float) -> None:
        self.rig, self.baseline, self._timeout = rig, baseline, timeout

    def act(self, run: Run) -> None:
        """Does the action in which the run is to suffer its fault."""
        self.rig.act(run.instance, run.fault.phase)

    def wait(self, runs: Sequence[Run], done: Callable[[], object]) -> None:
        """Lets the scenario play its part in the runs until `done`."""
        while not done():
            self.rig.require_operator()
            for run in runs:
                if self._due(run) and not done():
                    self.rig.scenario.converged(self.rig.lab, run.instance.name, run.instance.phase)
            time.sleep(0.05)

    def settle(self, runs: Sequence[Run]) -> None:
        """Returns when each run is at rest in the state of the undisturbed one, or has a problem."""
        rig, began = self.rig, time.monotonic()
        idle_since = dict.fromkeys(runs, began)
        while idle_since:
            rig.require_operator()
            for run in filter(self._due, list(idle_since)):
                instance, now = run.instance, time.monotonic()
                if rig.workflows.busy(instance.name):
                    rig.scenario.converged(rig.lab, instance.name, instance.phase)
                    idle_since[run], problem = now, f"its workflow is still at work after {instance.phase}"
                elif not (problem := self.baseline.difference(instance)) and instance.stirred < now:
                    del idle_since[run]
                    continue
                patience = self._timeout if run.suffered else max(self._timeout, _UNDISTURBED_SECONDS)
                if now > max(idle_since[run], instance.stirred) + patience or now > began + patience + _BUSY_SECONDS:
                    run.problem = self._explain(run, problem or "it never comes to rest")
                    log.warning(
                        "%s failed (%s): %s", instance.name, run.fault, run.problem
                    )  # the report may be far off
                    del idle_since[run]
            time.sleep(0.05)

    def _explain(self, run: Run, problem: str) -> str:
        mismatch = self.baseline.mismatch(run.instance)
        return problem if mismatch in problem else f"{problem}\n{mismatch}"

    def _due(self, run: Run) -> bool:
        """Looking is costly, so it is done when the operator has just paused, and otherwise seldom."""
        now, stirred = time.monotonic(), run.instance.stirred
        if now > run.looked + _LOOK_EVERY or run.looked < stirred + _QUIET < now:
            run.looked = now
            return True
        return False
