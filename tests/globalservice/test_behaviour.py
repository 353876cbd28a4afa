import secrets

import pytest

from perdure.apis.builtin import ENDPOINT_SLICE, EVENT, RESOURCE_QUOTA, SERVICE
from perdure.apis.hybridnet import REMOTE_ENDPOINT_SLICE
from perdure.testing import consistently, eventually
from tests.globalservice import scenario
from tests.globalservice.scenario import local_slice, mirrored, service, source
from tests.support import manifest
from tests.support.policies import DENIAL, denying


@pytest.fixture
def name(lab, operator):
    name = f"gs-{secrets.token_hex(4)}"
    scenario.create(lab, name)
    eventually(lambda: scenario.converged(lab, name, "create"))
    yield name
    scenario.cleanup(lab, name)


def warning(cluster, namespace, reason):
    return eventually(lambda: [event for event in cluster.list(EVENT, namespace) if event["reason"] == reason])[0]


def test_mirrors_follow_their_sources_and_go_on_opting_out(lab, name):
    for phase in ("change", "delete"):
        getattr(scenario, phase)(lab, name)
        eventually(lambda phase=phase: scenario.converged(lab, name, phase))
    assert list(scenario.snapshot(lab, name)) == ["NAME-local"]


def test_drift_is_repaired(lab, cluster, name):
    before = scenario.snapshot(lab, name)
    cluster.delete(ENDPOINT_SLICE, f"{name}-a", name)
    cluster.patch(ENDPOINT_SLICE, f"{name}-b", name, {"metadata": {"labels": {"extra": "1"}}, "endpoints": []})
    eventually(lambda: scenario.snapshot(lab, name) == before)


def test_a_local_slice_keeps_its_name_until_it_goes(cluster, name):
    cluster.apply(local_slice(name, "d"))
    cluster.apply(source(name, "d", ["10.1.0.4"]))
    event = warning(cluster, name, "EndpointSliceConflict")
    assert (event["type"], event["involvedObject"]["name"]) == ("Warning", "web")
    assert cluster.get(ENDPOINT_SLICE, f"{name}-d", name)["endpoints"][0]["addresses"] == ["10.0.0.1"]
    cluster.delete(ENDPOINT_SLICE, f"{name}-d", name)
    eventually(lambda: mirrored(cluster, name).get("d") == ["10.1.0.4"])


def test_a_refused_source_keeps_its_mirror_and_holds_up_no_other(cluster, name):
    cluster.apply(source(name, "a", ["not-an-address"]))
    assert "not-an-address" in warning(cluster, name, "EndpointSliceRejected")["message"]
    cluster.apply(source(name, "b", ["10.1.0.7"]))
    eventually(lambda: mirrored(cluster, name) == {"a": ["10.1.0.1"], "b": ["10.1.0.7"], "c": ["10.1.0.3"]})


@pytest.mark.parametrize(
    ("kind", "address", "port", "blamed"),
    [
        ("IPv6", "fd00::oops", "http", "fd00::oops"),
        ("IPv6", "::1", "http", "loopback"),
        ("FQDN", "not a name", "http", "not a name"),
        ("IPv6", "fd00::1", "Not_A_Name", "Not_A_Name"),
    ],
)
def test_a_refused_change_of_address_type_keeps_the_mirror(cluster, name, kind, address, port, blamed):
    changed = source(name, "a", [address])
    changed["spec"] |= {"addressType": kind, "ports": [{"name": port, "port": 80}]}
    cluster.apply(changed)
    assert blamed in warning(cluster, name, "EndpointSliceRejected")["message"]
    assert mirrored(cluster, name)["a"] == ["10.1.0.1"]


def to_ipv6(cluster, name):
    changed = source(name, "a", ["fd00::1"])
    changed["spec"]["addressType"] = "IPv6"
    cluster.apply(changed)


def limit_slices(cluster, name, most):
    """No quota controller runs in the lab, so this also writes what it would."""
    counted = "count/endpointslices.discovery.k8s.io"
    cluster.apply(manifest(RESOURCE_QUOTA, "slices", name, spec={"hard": {counted: most}}))
    used = len(cluster.list(ENDPOINT_SLICE, name))
    cluster.patch_status(RESOURCE_QUOTA, "slices", name, {"hard": {counted: most}, "used": {counted: used}})


@pytest.mark.parametrize(("reason", "event"), [("Invalid", "EndpointSliceRejected"), ("Forbidden", "ReconcileFailed")])
def test_a_change_of_address_type_that_a_policy_denies_keeps_the_mirror(cluster, name, reason, event):
    with denying(cluster, ENDPOINT_SLICE, name, local_slice(name, "sample"), reason):
        to_ipv6(cluster, name)
        assert DENIAL in warning(cluster, name, event)["message"]
        assert mirrored(cluster, name)["a"] == ["10.1.0.1"]


def test_a_quota_that_would_still_be_exceeded_keeps_the_mirror(cluster, name):
    limit_slices(cluster, name, 1)
    to_ipv6(cluster, name)
    assert "exceeded quota" in warning(cluster, name, "ReconcileFailed")["message"]
    assert mirrored(cluster, name)["a"] == ["10.1.0.1"]


def test_a_quota_that_the_old_mirror_fills_does_not_stop_its_replacement(cluster, name):
    limit_slices(cluster, name, len(cluster.list(ENDPOINT_SLICE, name)))
    to_ipv6(cluster, name)
    eventually(lambda: "a" not in mirrored(cluster, name))
    limit_slices(cluster, name, len(cluster.list(ENDPOINT_SLICE, name)) + 1)
    eventually(lambda: mirrored(cluster, name).get("a") == ["fd00::1"])


def test_a_local_slice_that_is_going_is_no_conflict(cluster, name):
    going = local_slice(name, "d")
    going["metadata"]["finalizers"] = ["example.com/hold"]
    cluster.apply(going)
    cluster.delete(ENDPOINT_SLICE, f"{name}-d", name)
    cluster.apply(source(name, "d", ["10.1.0.4"]))
    cluster.apply(source(name, "e", ["10.1.0.5"]))
    eventually(lambda: "e" in mirrored(cluster, name))
    cluster.patch(ENDPOINT_SLICE, f"{name}-d", name, {"metadata": {"finalizers": None}})
    eventually(lambda: mirrored(cluster, name).get("d") == ["10.1.0.4"])
    assert "EndpointSliceConflict" not in [event["reason"] for event in cluster.list(EVENT, name)]


def test_a_new_service_of_the_same_name_owns_the_mirrors(cluster, name):
    cluster.delete(SERVICE, "web", name)
    uid = cluster.apply(service(name))["metadata"]["uid"]

    def owners():
        slices = cluster.list(ENDPOINT_SLICE, name)
        return [owner["uid"] for each in slices for owner in each["metadata"].get("ownerReferences", ())]

    eventually(lambda: owners() == [uid] * 3)


def test_the_producers_status_churn_costs_no_request(cluster, name):
    audit = cluster.audit()
    for second in range(5):
        cluster.patch_status(
            REMOTE_ENDPOINT_SLICE, f"{name}-a", None, {"lastModifyTime": f"2026-01-01T00:00:0{second}Z"}
        )
    consistently(lambda: not audit.requests(name), 1)
