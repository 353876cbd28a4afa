"""Takes instances through their phases side by side, and judges each when it has come to rest."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from perdure.objects.kind import Json
from perdure.testing.faults.baseline import Baseline
from perdure.testing.faults.report import Fault
from perdure.testing.faults.rig import Instance, Rig

log = logging.getLogger(__name__)

_QUIET = 0.3
_LOOK_EVERY = 1.0
_FEWEST_LOOKS = 3
_UNDISTURBED_SECONDS = 60
_BUSY_SECONDS = 120


def longest_phase(timeout: float) -> float:
    """The seconds that a phase may take before any fault has struck."""
    return max(90, 3 * timeout)


@dataclass(eq=False)
class Run:
    fault: Fault
    instance: Instance
    suffered: bool = False
    problem: str = ""
    looked: float = 0
    saved: dict[str, Json] = field(default_factory=dict)
    """Copies of its objects from before the change, by path."""


class _Vigil:
    """Times how long a run stays wrong. Only looks count, since a look may be what the run is waiting for."""

    def __init__(self) -> None:
        self._looks: list[float] = []
        self._active = 0.0

    def hopeless(self, now: float, active: float, patience: float) -> bool:
        self._looks.append(now)
        self._active = max(self._active, active)
        idle = [look for look in self._looks if look > self._active]
        if len(idle) >= _FEWEST_LOOKS and now > idle[0] + patience:
            return True
        return len(self._looks) > _FEWEST_LOOKS**2 and now > self._looks[0] + patience + _BUSY_SECONDS


class Driver:
    def __init__(self, rig: Rig, baseline: Baseline, timeout: float) -> None:
        self.rig, self.baseline, self.timeout = rig, baseline, timeout

    def act(self, run: Run) -> None:
        """Does the action in which the run is to suffer its fault."""
        self.rig.act(run.instance, run.fault.phase)

    def wait(self, runs: Sequence[Run], done: Callable[[], object]) -> None:
        """Lets the scenario play its part in the runs until `done`."""
        while not done():
            self.rig.operator.require_running()
            for run in runs:
                if not done() and self._due(run):
                    self.rig.scenario.converged(self.rig.lab, run.instance.name, run.instance.phase)
            time.sleep(0.05)

    def settle(self, runs: Sequence[Run]) -> None:
        """Returns when each run is at rest in the state of the undisturbed one, or has a problem."""
        rig, unsettled = self.rig, {run: _Vigil() for run in runs}
        while unsettled:
            rig.operator.require_running()
            for run in filter(self._due, list(unsettled)):
                instance, now = run.instance, time.monotonic()
                if busy := rig.workflows.busy(instance.name):
                    rig.scenario.converged(rig.lab, instance.name, instance.phase)
                    problem = f"its workflow is still at work after {instance.phase}"
                elif not (problem := self.baseline.difference(instance)) and instance.stirred < now:
                    run.problem = self._violation(instance)
                    del unsettled[run]
                    continue
                patience = self.timeout if run.suffered else max(self.timeout, _UNDISTURBED_SECONDS)
                # One that waits its turn under a limit gets on as long as any other does.
                stirred = max(each.instance.stirred for each in (runs if instance.diary().queued else [run]))
                if unsettled[run].hopeless(now, now if busy else stirred, patience):
                    run.problem = self._explain(run, problem or "it never comes to rest")
                    log.warning(
                        "%s failed (%s): %s", instance.name, run.fault, run.problem
                    )  # the report may be far off
                    del unsettled[run]
            time.sleep(0.05)

    def _violation(self, instance: Instance) -> str:
        try:
            self.rig.verify(instance)
        except AssertionError as error:
            return f"after {instance.phase}, `verify` has failed: {error}"
        return ""

    def _explain(self, run: Run, problem: str) -> str:
        mismatch = self.baseline.mismatch(run.instance)
        return problem if mismatch in problem else f"{problem}\n{mismatch}"

    def _due(self, run: Run) -> bool:
        """Looking is costly, so it is done when the operator has just paused, and otherwise seldom."""
        now, stirred = time.monotonic(), run.instance.stirred
        paused = now > stirred + _QUIET
        if now > run.looked + _LOOK_EVERY * (1 if paused else 3) or (paused and run.looked < stirred + _QUIET):
            run.looked = now
            return True
        return False
