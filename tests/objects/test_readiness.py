"""When a child counts as ready."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure import Refused, timestamp
from perdure.apis.builtin import (
    CONFIG_MAP,
    CRD,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    POD,
    POD_DISRUPTION_BUDGET,
    REPLICA_SET,
    SERVICE,
    STATEFUL_SET,
)
from perdure.objects.readiness import lacks, patience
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


def pods(count=3, **more):
    names = ("replicas", "readyReplicas", "availableReplicas", "updatedReplicas", "currentReplicas")
    return {"observedGeneration": 2, **dict.fromkeys((*names, "fullyLabeledReplicas"), count), **more}


def nodes(**more):
    names = ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable")
    return {"observedGeneration": 2, **dict.fromkeys((*names, "numberReady"), 3), **more}


def said(name, status="True", reason="", **more):
    return {"type": name, "status": status, "reason": reason, **more}


def partition(number):
    return {"replicas": 3, "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": number}}}


THREE, ON_DELETE = {"replicas": 3}, {"replicas": 3, "updateStrategy": {"type": "OnDelete"}}
READY, ROLLED_OUT = said("Ready"), said("Progressing", reason="NewReplicaSetAvailable")
UNSCHEDULABLE = {"phase": "Pending", "conditions": [said("PodScheduled", "False", "Unschedulable")]}
CRASHING = [{"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]


@pytest.mark.parametrize(
    ("kind", "spec", "status", "lack"),
    [
        (STATEFUL_SET, ON_DELETE, pods(updatedReplicas=0, readyReplicas=1), ""),
        (STATEFUL_SET, ON_DELETE, pods(observedGeneration=1), "has not seen it"),
        (STATEFUL_SET, partition(2), pods(updatedReplicas=1, currentRevision="a", updateRevision="b"), ""),
        (STATEFUL_SET, partition(5), pods(updatedReplicas=0), ""),
        (STATEFUL_SET, partition(1), pods(updatedReplicas=1), "updatedReplicas is 1, not 2"),
        (STATEFUL_SET, partition(2), pods(readyReplicas=2), "readyReplicas is 2, not 3"),
        (STATEFUL_SET, partition(0), pods(4), "replicas is 4, not 3"),
        (STATEFUL_SET, THREE, pods(currentRevision="a", updateRevision="b"), "revision b"),
        (STATEFUL_SET, THREE, pods(currentReplicas=2), "currentReplicas is 2"),
        (STATEFUL_SET, THREE, pods(currentRevision="b", updateRevision="b"), ""),
        (DEPLOYMENT, THREE, pods(conditions=[ROLLED_OUT, said("Available")]), ""),
        (DEPLOYMENT, THREE, pods(conditions=[ROLLED_OUT, said("Available", "False")]), "Available is False"),
        (DEPLOYMENT, THREE, pods(conditions=[said("Progressing", reason="ReplicaSetUpdated")]), "ReplicaSetUpdated"),
        (
            DEPLOYMENT,
            THREE,
            pods(observedGeneration=1, conditions=[said("Progressing", "False", "ProgressDeadlineExceeded")]),
            "has not seen it",
        ),
        (DEPLOYMENT, {"replicas": 0}, {}, "has not seen it"),
        (DAEMON_SET, ON_DELETE, nodes(updatedNumberScheduled=0), "only when someone deletes it"),
        (DAEMON_SET, {}, nodes(numberReady=2), "numberReady is 2"),
        (DAEMON_SET, {}, nodes(), ""),
        (REPLICA_SET, THREE, {}, "replicas is 0, not 3"),
        (REPLICA_SET, THREE, pods(conditions=[said("ReplicaFailure", reason="FailedCreate")]), "FailedCreate"),
        (REPLICA_SET, THREE, pods(), ""),
        (POD_DISRUPTION_BUDGET, {}, {"observedGeneration": 1}, "has not seen it"),
        (POD_DISRUPTION_BUDGET, {}, {"observedGeneration": 2, "conditions": [said("DisruptionAllowed", "False")]}, ""),
        (CRD, {}, {"conditions": [said("Established", "False", "Installing")]}, "not established"),
        (CRD, {}, {"conditions": [said("NamesAccepted"), said("Established")]}, ""),
        (POD, {}, {"phase": "Succeeded", "conditions": [said("Ready", "False")]}, ""),
        (Gadget.KIND, {}, {"conditions": [READY, said("Reconciling", reason="Upgrading")]}, "Upgrading"),
        (Gadget.KIND, {}, {"conditions": [READY, said("Stalled", observedGeneration=1)]}, "has not seen it"),
        (Gadget.KIND, {}, {"conditions": [READY, said("Reconciling", "False"), said("Stalled", "False")]}, ""),
    ],
)
def test_each_kind_is_judged_as_kstatus_does(kind, spec, status, lack):
    found = lacks(kind, child(spec, **status))
    assert lack in found and bool(found) == bool(lack)


@pytest.mark.parametrize(
    ("kind", "status", "why"),
    [
        (DEPLOYMENT, pods(conditions=[said("Progressing", "False", "ProgressDeadlineExceeded")]), "Deadline"),
        (CRD, {"conditions": [said("NamesAccepted", "False", "KindConflict")]}, "KindConflict"),
        (CRD, {"conditions": [said("Established", "False", "NotAccepted")]}, "NotAccepted"),
        (POD, {"phase": "Failed", "reason": "Evicted"}, "Evicted"),
        (POD, {"phase": "Running", "containerStatuses": CRASHING}, "container main is in CrashLoopBackOff"),
        (POD, UNSCHEDULABLE, "Unschedulable"),
        (Gadget.KIND, {"conditions": [said("Stalled", reason="NoQuota", observedGeneration="2")]}, "NoQuota"),
    ],
)
def test_each_way_of_giving_up_is_a_refusal(kind, status, why):
    with pytest.raises(Refused, match=why):
        lacks(kind, child(**status))


def test_a_new_pod_is_given_time_to_be_scheduled():
    pod = child(**UNSCHEDULABLE)
    pod["metadata"]["creationTimestamp"] = timestamp()
    assert lacks(POD, pod) == "Unschedulable"
    assert 0 < patience(pod) <= 15


def test_a_child_that_is_being_deleted_is_not_ready():
    assert lacks(CONFIG_MAP, {"metadata": {"deletionTimestamp": timestamp()}}) == "it is being deleted"


@pytest.mark.parametrize(
    ("seen", "ready"),
    [
        ("2", True),
        ("1", False),
        (2.0, True),
        (3, False),
        ("5f6d7c", True),
        ("58679465", True),
        (None, True),
        ([], True),
    ],
)
def test_an_observed_generation_counts_if_it_is_a_number_in_any_form(seen, ready):
    for obj in (child(observedGeneration=seen, conditions=[READY]), conditions("Ready", observedGeneration=seen)):
        assert (lacks(Gadget.KIND, obj) == "") is ready


_WORDS = st.sampled_from(["True", "False", "Running", "Pending", "Failed", "Unschedulable", "2", "9" * 5000])
_JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3) | st.floats() | _WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["state", "ingress"]), inner),
    max_leaves=3,
)
_TYPES = ["Ready", "Stalled", "Reconciling", "Progressing", "Established", "NamesAccepted", "PodScheduled", "Complete"]
_CONDITION = st.fixed_dictionaries(
    {},
    optional={"type": st.sampled_from(_TYPES) | _JUNK}
    | dict.fromkeys(("status", "reason", "message", "observedGeneration"), _JUNK),
)
_FIELDS = dict.fromkeys((*pods(), *nodes(), "phase", "containerStatuses", "loadBalancer", "updateRevision"), _JUNK)


@given(_JUNK | st.fixed_dictionaries({}, optional=_FIELDS | {"conditions": _JUNK | st.lists(_CONDITION, max_size=3)}))
def test_no_status_raises_anything_but_a_refusal(status):
    obj = {**child({"type": "LoadBalancer"}), "status": status}
    for kind in (DEPLOYMENT, STATEFUL_SET, DAEMON_SET, REPLICA_SET, POD, CRD, JOB, SERVICE, Gadget.KIND):
        with suppress(Refused):
            assert isinstance(lacks(kind, obj), str)
