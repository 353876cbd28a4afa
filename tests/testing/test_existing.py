"""Fault runs of an object that needs others."""

from functools import partial

import pytest

from perdure.apis.builtin import NAMESPACE, SECRET
from perdure.testing import check_faults
from tests.support import manifest
from tests.testing.tenancy import Floor, Room

BOTH = "tests.testing.tenancy:floors,tests.testing.tenancy:rooms"
ROOM = manifest(Room.KIND, "hall", "up-NAME", spec={"floor": "NAME"})


def test_faults_strike_only_the_object_under_test(kit, monkeypatch):
    monkeypatch.setattr("perdure.testing.kit.check_faults", partial(check_faults, kinds=["lost-reply"]))
    existing = [manifest(SECRET, "key"), manifest(Floor.KIND, "NAME")]
    flags = ["--prefix", "up", "--colour=red"]
    report = kit.check_faults(BOTH, ROOM, change={"spec": {"door": "open"}}, existing=existing, flags=flags)
    struck = {outcome.fault.target.resource.partition("/")[0] for outcome in report.suffered}
    assert struck - {"events"} == {"rooms", "configmaps"}
    assert all(each["metadata"].get("deletionTimestamp") for each in kit.cluster.list(Floor.KIND))
    assert not any(operator.running for operator in kit.lab.operators)


def test_mistakes_are_named(kit):
    with pytest.raises(ValueError, match="all runs would share Namespace one"):
        kit.check_faults(BOTH, ROOM, existing=[manifest(NAMESPACE, "one", metadata={"labels": {"of": "NAME"}})])
    with pytest.raises(TypeError, match="list of manifests"):
        kit.check_faults(BOTH, ROOM, existing=["key.yaml"])
    with pytest.raises(ValueError, match="is a v1 Secret"):
        kit.check_faults(BOTH, manifest(SECRET, "key"))
