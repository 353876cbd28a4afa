"""Every open workflow ends up in the documented filters, whenever the search attributes came to be registered."""

import subprocess

import pytest

from perdure.durable import names
from perdure.testing import consistently, eventually
from tests.runtime.temporal.gate import Gate
from tests.support import ask_temporal


@pytest.fixture
def gate(rig):
    """Temporal has no search attributes, and does not let the operator add any."""
    rig.lab.wipe_temporal()
    with Gate(rig.lab.temporal_address, barred=["OperatorService"]) as gate:
        yield gate


def found(rig, phase):
    query = (
        f"ExecutionStatus = 'Running' AND PerdureController = 'widget' AND PerdureCluster = '{rig.namespace}'"
        f" AND PerdureNamespace = '{rig.namespace}' AND PerdurePhase = '{phase}'"
    )

    async def ask(client):
        return sorted([run.id.rpartition("/")[2] async for run in client.list_workflows(query)])

    return ask_temporal(rig.lab, ask)


def attribute(rig, verb, *flags):
    command = [rig.lab.bin("temporal"), "operator", "search-attribute", verb, *flags]
    subprocess.run(command, env=rig.lab.env, check=True, capture_output=True)


def test_registration_is_retried_and_open_workflows_catch_up_once(rig, gate):
    operator = rig.start("--temporal-address", gate.address, "--audit-interval", "1s")
    rig.settle("idle", data={"a": "1"})
    rig.break_outside("failing")
    rig.apply("failing", publish="x")
    eventually(lambda: rig.attempt("failing") >= 2)
    rig.idle("idle")
    passes = rig.state("idle").number
    assert names.PHASE not in rig.run("idle").typed_search_attributes

    gate.barred = []
    eventually(lambda: names.PHASE in rig.run("idle").typed_search_attributes, 15)
    eventually(lambda: (found(rig, "Ready"), found(rig, "Retrying")) == (["idle"], ["failing"]))
    assert rig.state("idle").number == passes
    assert operator.log().count("cannot register") == 1
    rig.mend_outside("failing")
    eventually(lambda: found(rig, "Ready") == ["failing", "idle"])

    before = rig.idle("idle")
    operator.stop()
    gate.calls.clear()
    operator.start()
    eventually(lambda: gate.calls.count("CountWorkflowExecutions") >= 2, 60)
    assert rig.idle("idle") == before

    edits = 0
    while rig.idle("idle")[0] == before[0]:  # the new worker replays the run, which then continues as new
        rig.settle("idle", publish=str(edits := edits + 1))
    eventually(lambda: found(rig, "Ready") == ["failing", "idle"])


def test_attributes_that_someone_else_registers_are_used_once_all_are_right(rig, gate):
    rig.start("--temporal-address", gate.address, "--audit-interval", "1s")
    rig.settle("early", data={"a": "1"})
    before = rig.idle("early")
    right = [flag for key in names.SEARCH_ATTRIBUTES[:-1] for flag in ("--name", key.name, "--type", "Keyword")]
    gate.calls.clear()
    attribute(rig, "create", *right, "--name", "PerdurePhase", "--type", "Int")
    eventually(lambda: "SignalWithStartWorkflowExecution" in gate.calls)
    consistently(lambda: rig.idle("early") == before, 1)
    rig.settle("later", data={"a": "1"})

    attribute(rig, "remove", "--name", "PerdurePhase", "--yes")
    attribute(rig, "create", "--name", "PerdurePhase", "--type", "Keyword")
    eventually(lambda: found(rig, "Ready") == ["early", "later"])
