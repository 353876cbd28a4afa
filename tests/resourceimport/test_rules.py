import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from activities.resourceimport import manifests
from activities.resourceimport.claims import BY_TARGET, claimants, claims, filed_under, marked, partner
from activities.resourceimport.settings import ImportSettings
from perdure import Key
from perdure.apis.antrea import CLUSTER_NETWORK_POLICY
from perdure.apis.builtin import SERVICE
from perdure.objects.patches import difference, patched
from tests.resourceimport.objects import (
    POLICY_MARKER,
    SERVICE_MARKER,
    cluster_info_import,
    endpoints_import,
    policy_import,
    resource_import,
    service_import,
)
from tests.support import manifest

FLAGS = {"leader_kubeconfig": "leader", "leader_namespace": "l", "cluster_name": "east", "member_namespace": "m"}
EAST = ImportSettings(**FLAGS)
WEB = Key("shop", "antrea-mc-web", "Service")


@pytest.mark.parametrize(
    ("given_import", "expected"),
    [
        (service_import("shop"), [WEB, Key("shop", "web", "ServiceImport")]),
        (endpoints_import("shop", clusterID=[]), [Key("shop", "antrea-mc-web", "Endpoints")]),
        (endpoints_import("shop", clusterID=["west", "east"]), [Key("shop", "antrea-mc-web", "Endpoints")]),
        (endpoints_import("shop", endpoints=None), [Key("shop", "antrea-mc-web", "Endpoints")]),
        (endpoints_import("shop", clusterID=["west", "eastern"]), []),
        (policy_import("deny"), [Key("", "antrea-mc-deny", "ClusterNetworkPolicy")]),
        (cluster_info_import("any"), [Key("m", "any-clusterinfo", "ClusterInfoImport")]),
        (cluster_info_import("any", cluster="east"), []),
        (resource_import("bare", kind="ClusterInfo"), [Key("m", "bare", "ClusterInfoImport")]),
        (service_import("shop", kind="Service"), []),
        (resource_import("label", kind="LabelIdentity"), []),
        ({"metadata": {"name": "no-spec"}}, []),
    ],
)
def test_what_an_import_claims(given_import, expected):
    assert claims(given_import, EAST) == expected


names = st.sampled_from(["", "web", "antrea-mc-web", "a-b"])
specs = st.fixed_dictionaries(
    {"kind": st.sampled_from(["ServiceImport", "Endpoints", "AntreaClusterNetworkPolicy", "ClusterInfo", "Other"])},
    optional={"namespace": names, "name": names, "clusterID": st.lists(st.sampled_from(["east", "west"]), max_size=2)},
)


@given(st.dictionaries(st.text("ab-", min_size=1, max_size=3), specs, max_size=8))
def test_the_index_finds_every_claimant_and_partners_are_claimed_together(published):
    imports = [resource_import(title, **spec) for title, spec in published.items()]
    for target in {target for each in imports for target in claims(each, EAST)}:
        everyone = claimants(imports, target, EAST)
        indexed = [each for each in reversed(imports) if filed_under(target) in BY_TARGET.of(each)]
        assert claimants(indexed, target, EAST) == everyone
        assert everyone[0].name == min(key.name for key in everyone)
        if other := partner(target):
            assert partner(other) == target
            assert claimants(imports, other, EAST) == everyone


@pytest.mark.parametrize("value", ["true", "false", ""])
def test_a_marker_counts_whatever_its_value_but_only_on_its_own_kind(value):
    assert marked(SERVICE, manifest(SERVICE, "a", metadata={"annotations": {SERVICE_MARKER: value}}))
    assert not marked(SERVICE, manifest(SERVICE, "a", metadata={"annotations": {POLICY_MARKER: value}}))
    assert not marked(CLUSTER_NETWORK_POLICY, manifest(SERVICE, "a", metadata={"annotations": {SERVICE_MARKER: value}}))


def test_a_service_takes_only_the_ports_and_gets_the_servers_defaults():
    ports = [{"name": "", "port": 80, "appProtocol": "http"}, {"name": "dns", "port": 53, "protocol": "UDP"}]
    assert manifests.service(WEB, {"type": "Headless", "sessionAffinity": "ClientIP", "ports": ports})["spec"] == {
        "type": "ClusterIP",
        "ports": [
            {"port": 80, "protocol": "TCP", "targetPort": 80},
            {"name": "dns", "port": 53, "protocol": "UDP", "targetPort": 53},
        ],
    }


def test_a_service_import_has_the_members_address_and_never_the_leaders():
    payload = {"type": "ClusterSetIP", "ips": ["10.9.9.9"], "sessionAffinity": "ClientIP"}
    spec = manifests.service_import(WEB, payload, {"spec": {"clusterIP": "10.0.0.7"}})["spec"]
    assert spec == {**payload, "ips": ["10.0.0.7"]}
    assert manifests.service_import(WEB, payload, {"spec": {"type": "ExternalName"}})["spec"]["ips"] is None


def test_endpoints_keep_all_that_the_payload_says():
    subset = {"notReadyAddresses": [{"ip": "10.1.0.1", "hostname": "a"}], "ports": [{"port": 80, "appProtocol": "h2c"}]}
    wanted = {**subset, "ports": [{"port": 80, "appProtocol": "h2c", "protocol": "TCP"}]}
    assert manifests.endpoints(WEB, {"subsets": [subset]})["subsets"] == [wanted]
    assert manifests.endpoints(WEB, {})["subsets"] is None


selectors = st.fixed_dictionaries({}, optional={"matchLabels": st.dictionaries(st.sampled_from("ab"), st.just("x"))})
peers = st.lists(st.fixed_dictionaries({}, optional={"podSelector": selectors}), min_size=1, max_size=2)
policies = st.fixed_dictionaries({"priority": st.sampled_from([1, 7.5])}, optional={"appliedTo": peers, "tier": names})


@given(policies, policies)
def test_one_write_replaces_a_policys_whole_spec_even_where_only_an_empty_selector_differs(before, after):
    wanted = {"spec": manifests.policy(WEB, after)["spec"]}
    stored = patched({"spec": before}, difference({"spec": before}, wanted))
    assert stored == {"spec": after}
    assert not difference(stored, wanted)


@pytest.mark.parametrize("field", ["leader_namespace", "member_namespace", "cluster_name"])
def test_an_empty_setting_is_refused_since_an_empty_namespace_would_mean_all(field):
    with pytest.raises(ValidationError, match=field):
        ImportSettings(**{**FLAGS, field: ""})
