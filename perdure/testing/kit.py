"""What a test of a controller needs, as one call each. The `kit` fixture is one of these."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self

from perdure.objects.kind import Json
from perdure.runtime import loader
from perdure.testing import workloads
from perdure.testing.faults import FaultReport, Scenario, check_faults
from perdure.testing.lifecycle import Lifecycle, not_ready
from perdure.testing.waiting import eventually

if TYPE_CHECKING:
    from perdure.lab import Lab, Process


class Kit:
    """Operators that it starts are stopped when its `with` block ends. They can import whatever the tests can."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.cluster = lab.cluster
        self._operators = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._operators.close()

    def run(self, controllers: str, *flags: str | Path, env: Mapping[str, str | Path] | None = None) -> Process:
        """Installs the CRDs that are missing, starts `perdure run`, and returns once the operator is ready."""
        __tracebackhide__ = True
        from perdure.lab import LabError
        from perdure.testing.site import LabOperator, install_crds

        install_crds(self.cluster, loader.load(name.strip() for name in controllers.split(",")))
        try:
            return self._operators.enter_context(LabOperator(self.lab, controllers, flags, _importing(env))).process
        except LabError as error:
            raise AssertionError(str(error)) from None

    def ready(self, manifest: Json, timeout: float = 30) -> Json:
        """Waits until an object is Ready in its latest generation, and returns it.

        No pod runs in the lab, so meanwhile the object's workloads are given the status of running ones.
        """
        __tracebackhide__ = True

        def ready() -> Json | None:
            obj = self.cluster.get(manifest)
            if problem := not_ready(obj):
                if obj:
                    workloads.pretend_running(self.cluster, obj)
                raise AssertionError(problem)
            return obj

        return eventually(ready, timeout)

    def replay(self, *histories: str | Path) -> None:
        """Fails unless these files or folders of histories replay. Default: the lab's open workflows."""
        __tracebackhide__ = True
        command = [sys.executable, "-P", "-m", "perdure", "replay", "--", *map(str, histories)]
        done = subprocess.run(command, env=self.lab.env, capture_output=True, text=True, check=False)
        if done.returncode or done.stdout.startswith("There are no"):
            raise AssertionError(done.stdout + done.stderr)

    def check_faults(
        self,
        controller: str,
        scenario: Json | Scenario,
        *,
        change: Json | None = None,
        outside: Callable[[str], object] | None = None,
        flags: Sequence[str | Path] = (),
        env: Mapping[str, str | Path] | None = None,
        sample: int | None = None,
    ) -> FaultReport:
        """Fails unless the controller survives every fault of the harness, such as a crash at each write.

        Given a manifest, it has that object created, patched with `change` and deleted, each time in a new namespace.
        That namespace's name replaces the word NAME in both. `outside` is given it too, and returns what the outside
        systems hold for it. `sample` tries only so many faults of each kind. Operators that `run` started are stopped.
        """
        __tracebackhide__ = True
        if isinstance(scenario, dict):
            scenario = Lifecycle(controller, scenario, change or {}, outside, [str(flag) for flag in flags])
        elif change or outside or flags:
            raise TypeError("`change`, `outside` and `flags` go with a manifest: a Scenario has its own")
        self._operators.close()
        return check_faults(self.lab, controller, scenario, sample=sample, env=_importing(env))


def _importing(env: Mapping[str, str | Path] | None) -> dict[str, str | Path]:
    return {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), **(env or {})}
