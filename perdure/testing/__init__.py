"""Helpers for testing controllers. The pytest fixtures `lab` and `cluster` come with the package."""

from perdure.testing.faults import FaultReport, FaultsFound, Scenario, check_faults
from perdure.testing.waiting import consistently, eventually

__all__ = ["FaultReport", "FaultsFound", "Scenario", "check_faults", "consistently", "eventually"]
