"""Runs a scenario once for each fault that it could suffer, and compares every run with an undisturbed one."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from perdure.testing.faults.plan import Options, Plan
from perdure.testing.faults.report import FaultReport, FaultsFound
from perdure.testing.faults.scenario import Scenario

if TYPE_CHECKING:
    from perdure.lab import Lab

__all__ = ["FaultReport", "FaultsFound", "Scenario", "check_faults"]


def check_faults(
    lab: Lab,
    controller: str,
    scenario: Scenario,
    *,
    env: Mapping[str, str | Path] | None = None,
    **options: Unpack[Options],
) -> FaultReport:
    """Raises `FaultsFound`, an `AssertionError`, unless `controller` survives every fault in `scenario`.

    `controller` is a name or `module:name`, as for `perdure run`. It is started here, with `env`, and must not be
    running already. If it has procedures, the lab's Temporal loses its database. `Plan` describes the `options`.
    """
    __tracebackhide__ = True
    from perdure.testing.faults.harness import try_faults  # pytest imports this package in every project

    report = try_faults(lab, controller, scenario, Plan(**options), env or {})
    if report.failures or not report.suffered:
        raise FaultsFound(report)
    return report
