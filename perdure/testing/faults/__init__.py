"""Runs a scenario once for each fault that it could suffer, and compares every run with an undisturbed one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from perdure.testing.faults.report import KINDS, FaultKind, FaultReport, FaultsFound
from perdure.testing.faults.scenario import Scenario

if TYPE_CHECKING:
    from perdure.lab import Lab

__all__ = ["FaultReport", "FaultsFound", "Scenario", "check_faults"]


def check_faults(
    lab: Lab,
    controller: str,
    scenario: Scenario,
    *,
    kinds: Sequence[FaultKind] = KINDS,
    sample: int | None = None,
    seed: int = 0,
    timeout: float = 30,
    env: Mapping[str, str | Path] | None = None,
) -> FaultReport:
    """Raises `FaultsFound`, an `AssertionError`, unless `controller` survives every fault in `scenario`.

    `controller` is a name or `module:name`, as for `perdure run`. It is started here, with `env`, and must not be
    running already. `sample` tries only that many faults of each kind, chosen by `seed`. `timeout` is how many seconds
    a run may stay wrong after its fault while its workflows have nothing to do.
    """
    __tracebackhide__ = True
    from perdure.testing.faults.harness import try_faults  # pytest imports this package in every project

    if not kinds or set(kinds) - set(KINDS):
        raise ValueError(f"kinds must be a list with some of {', '.join(KINDS)}, and is {kinds!r}")
    if sample is not None and sample < 1:
        raise ValueError(f"sample must be at least 1, or None for every fault, and is {sample}")
    report = try_faults(lab, controller, scenario, kinds, sample, seed, timeout, env or {})
    if report.failures or not report.suffered:
        raise FaultsFound(report)
    return report
