"""Policies, and what they report on the leader."""

import re

import pytest

from perdure import dig
from perdure.apis.antrea import CLUSTER_NETWORK_POLICY, TIER
from perdure.apis.builtin import CRD, VALIDATING_ADMISSION_POLICY, VALIDATING_ADMISSION_POLICY_BINDING
from perdure.lab import LabError
from perdure.testing import eventually
from tests.resourceimport.looks import reports
from tests.resourceimport.objects import LEADER_NAMESPACE, policy_import, policy_spec
from tests.support import manifest

REFUSED_PRIORITY, UNDELETABLE_PRIORITY = 13, 14


def reported(leader, resource_import, message):
    return eventually(lambda: [event for event in reports(leader, resource_import) if event["message"] == message])


def priority(cluster, name):
    return dig(cluster.get(CLUSTER_NETWORK_POLICY, f"antrea-mc-{name}"), "spec", "priority")


@pytest.fixture
def admission(cluster, ns):
    """Stands in for Antrea's validating webhook."""
    group, version, plural = "crd.antrea.io", "v1beta1", CLUSTER_NETWORK_POLICY.plural
    match = {"apiGroups": [group], "apiVersions": [version], "resources": [plural], "operations": ["*"]}
    allowed = (
        f"object == null ? oldObject.spec.priority != {UNDELETABLE_PRIORITY}"
        f" : object.spec.priority != {REFUSED_PRIORITY}"
    )
    spec = {"matchConstraints": {"resourceRules": [match]}, "validations": [{"expression": allowed}]}
    rule = cluster.create(manifest(VALIDATING_ADMISSION_POLICY, ns, spec=spec))
    binding = cluster.create(
        manifest(VALIDATING_ADMISSION_POLICY_BINDING, ns, spec={"policyName": ns, "validationActions": ["Deny"]})
    )

    def enforced():
        probe = manifest(CLUSTER_NETWORK_POLICY, ns, spec=policy_spec(REFUSED_PRIORITY))
        try:
            cluster.request("POST", cluster.path(CLUSTER_NETWORK_POLICY), probe, query={"dryRun": "All"})
        except LabError:
            return True
        return False

    eventually(enforced)
    yield
    cluster.delete(binding)
    cluster.delete(rule)


def test_a_policy_follows_its_tier_and_every_report_is_a_new_event(cluster, leader, ns):
    audit = leader.audit()
    published = leader.apply(policy_import(ns, tier=""))
    (event,) = reported(leader, published, "ACNP Tier  does not exist in importing cluster east")
    assert re.fullmatch(rf"{ns}-policy\.[0-9a-f]{{16}}", event["metadata"]["name"])
    assert (event["type"], event["reason"], event["action"]) == ("Warning", "ACNPImportFailed", "synced")
    assert event["reportingComponent"] == "resourceimport-controller"
    assert event["reportingInstance"] == "antrea-mc-controller"
    assert event["involvedObject"] == {
        "apiVersion": "multicluster.crd.antrea.io/v1alpha1",
        "kind": "ResourceImport",
        "namespace": LEADER_NAMESPACE,
        "name": f"{ns}-policy",
        "uid": published["metadata"]["uid"],
    }

    missing = f"ACNP Tier {ns} does not exist in importing cluster east"
    leader.apply(policy_import(ns, tier=ns))
    reported(leader, published, missing)
    leader.apply(policy_import(ns, tier=ns, priority=6))
    eventually(lambda: len(reported(leader, published, missing)) == 2)
    tier = cluster.create(manifest(TIER, ns, spec={"priority": 20}))
    eventually(lambda: priority(cluster, ns) == 6)
    cluster.delete(tier)
    eventually(lambda: priority(cluster, ns) is None)
    assert {(request.verb, request.resource) for request in audit.writes()} == {("create", "events")}


def test_a_users_policy_is_reported_and_the_import_goes_on_when_it_has_gone(cluster, leader, ns):
    users = cluster.create(manifest(CLUSTER_NETWORK_POLICY, f"antrea-mc-{ns}", spec=policy_spec(9)))
    published = leader.apply(policy_import(ns))
    message = "Unable to import Antrea ClusterNetworkPolicy which conflicts with existing one in cluster east"
    reported(leader, published, message)
    assert cluster.get(users) == users
    cluster.delete(users)
    eventually(lambda: priority(cluster, ns) == 5)


def test_each_refusal_by_the_member_is_reported_and_the_old_policy_stays(cluster, leader, admission, ns):
    published = leader.apply(policy_import(ns, priority=REFUSED_PRIORITY))
    reported(leader, published, "Failed to create imported Antrea ClusterNetworkPolicy in cluster east")
    leader.apply(policy_import(ns, priority=UNDELETABLE_PRIORITY))
    eventually(lambda: priority(cluster, ns) == UNDELETABLE_PRIORITY)

    leader.apply(policy_import(ns, priority=REFUSED_PRIORITY))
    reported(leader, published, "Failed to update imported Antrea ClusterNetworkPolicy in cluster east")
    leader.apply(policy_import(ns, tier="nowhere"))
    message = "Failed to delete imported Antrea ClusterNetworkPolicy that no longer has a valid Tier for cluster east"
    reported(leader, published, message)
    assert priority(cluster, ns) == UNDELETABLE_PRIORITY

    leader.apply(policy_import(ns))
    eventually(lambda: priority(cluster, ns) == 5)


def test_a_tier_that_cannot_be_read_is_not_a_missing_tier(cluster, leader, ns):
    def serve_tiers(served):
        (version,) = cluster.get(CRD, TIER.resource)["spec"]["versions"]
        cluster.patch(CRD, TIER.resource, None, {"spec": {"versions": [{**version, "served": served}]}})
        eventually(lambda: answers() == served)

    def answers():
        try:
            return bool(cluster.list(TIER))
        except LabError:
            return False

    published = leader.apply(policy_import(ns))
    eventually(lambda: priority(cluster, ns))
    serve_tiers(False)
    try:
        leader.apply(policy_import(ns, tier="nowhere"))
        reported(leader, published, "Failed to get Tier nowhere in member cluster east")
        assert priority(cluster, ns) == 5
    finally:
        serve_tiers(True)
    eventually(lambda: priority(cluster, ns) is None)
