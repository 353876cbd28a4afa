from perdure.testing.faults.report import Fault, FaultReport, Outcome, Target, table


def test_a_run_that_failed_before_its_fault_struck_counts_against_the_controller():
    fault = Fault("crash-before", "create", Target("local", "create", "services"))
    outcomes = [Outcome(fault, True), Outcome(fault, False), Outcome(fault, False, "it never converged")]
    rows = table([FaultReport("a", outcomes), FaultReport("b", outcomes[:2])]).splitlines()
    assert [row.split()[-1] for row in rows] == ["all", "1/2", "1/1", "2/3"]
