"""A seeded sample of `make chaos`: one fault of each kind for each controller, and two for a procedure."""

import pytest

from perdure.testing.faults.report import KINDS
from tests.faults.chaos import reports
from tests.faults.procedures import PROCEDURES
from tests.faults.scenarios import CONTROLLERS


@pytest.mark.timeout(600)
def test_every_controller_survives_a_sample_of_faults(lab):
    found = reports(lab, CONTROLLERS, sample=1, seed=1)
    assert not any(report.failures for report in found), "\n".join(map(str, found))
    assert all(report.suffered for report in found)
    assert {outcome.fault.kind for report in found for outcome in report.suffered} == set(KINDS) - {"temporal-lost"}


def test_a_procedure_survives_a_sample_of_faults_in_its_rollback(lab):
    report = PROCEDURES["rollback"](lab, kinds=["temporal-lost"], only="end of undo (switch|backup)")
    assert report.endings == ["upgrade-1 (inputs) failed: switch: the version is bad"]
    assert [str(outcome.fault) for outcome in report.suffered] == [
        "temporal-lost in change: upgrade: end of undo switch, start of withdraw a",
        "temporal-lost in change: upgrade: end of undo backup, end of the run",
    ]
