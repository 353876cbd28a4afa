"""When a child counts as ready."""

import pytest

from perdure import Refused
from perdure.apis.builtin import CONFIG_MAP, DAEMON_SET, JOB, POD, SERVICE
from perdure.objects.readiness import lacks
from tests.sdk.gadgets import Gadget


def child(spec=None, **status):
    return {"metadata": {"name": "it", "generation": 2}, "spec": spec or {}, "status": status}


def conditions(name, status="True", **more):
    return child(conditions=[{"type": name, "status": status, **more}])


@pytest.mark.parametrize(
    ("kind", "obj", "lack"),
    [
        (CONFIG_MAP, {"metadata": {}}, ""),
        (SERVICE, child(), ""),
        (SERVICE, child({"type": "LoadBalancer"}), "it has no address"),
        (DAEMON_SET, child(), "its controller has not seen it yet"),
        (DAEMON_SET, child(observedGeneration=2, desiredNumberScheduled=1), "updatedNumberScheduled is 0, not 1"),
        (DAEMON_SET, child(observedGeneration=2, desiredNumberScheduled=0), ""),
        (JOB, child(), "it is not complete"),
        (POD, child(), "it has no Ready condition"),
        (Gadget.KIND, child(observedGeneration=-1), "its controller has not seen it yet"),
        (Gadget.KIND, conditions("Ready", observedGeneration=1), "it has no Ready condition"),
        (Gadget.KIND, conditions("Ready", "False", message="no disk"), "no disk"),
        (Gadget.KIND, conditions("Ready"), ""),
    ],
)
def test_readiness(kind, obj, lack):
    assert lacks(kind, obj) == lack


def test_a_child_that_has_given_up_stalls_its_owner():
    with pytest.raises(Refused, match="Job it has failed: BackoffLimitExceeded"):
        lacks(JOB, conditions("Failed", reason="BackoffLimitExceeded"))
