"""The operator on moto, with an hour between checks: whatever happens here was woken by a watch."""

import os
import re

import pytest
import yaml

from perdure import dig, finalizers_of, labels_of
from perdure.apis.builtin import SERVICE
from perdure.apis.openshift import DNS
from perdure.testing import eventually
from tests.apischeme import openshift, scenario
from tests.apischeme.clouds.loopback import OFFLINE
from tests.apischeme.openshift import (
    CANNOT,
    FINALIZER,
    HOME,
    LEDGER,
    NO_CLIENT,
    NOT_READY,
    OFFICE,
    READY,
    REVISION,
    SERVICES,
    VPN,
    Scheme,
)
from tests.faults.scenarios import walk
from tests.support import ROOT, manifest, metrics_at

EXAMPLES = ROOT / "examples" / "apischeme"


@pytest.fixture(scope="module")
def launch(lab, metrics_address, tmp_path_factory):
    scenario.prepare(lab)
    without_gcp = tmp_path_factory.mktemp("without-gcp")
    (without_gcp / "sitecustomize.py").write_text("import sys\nsys.modules['google.auth'] = None\n")
    flags = ["--dns-check-interval", "1h", "--apischeme-namespaces", f"{HOME},default"]
    env = OFFLINE | {"AWS_ENDPOINT_URL": lab.aws(), "PYTHONPATH": os.pathsep.join(map(str, (without_gcp, ROOT)))}
    return [*flags, "--metrics-bind-address", metrics_address], env


def publish(lab, scheme):
    host = scenario.provide_balancer(lab, eventually(scheme.service))
    eventually(scheme.says(READY))
    return host


def test_the_scenario_ends_alike_for_two_instances(lab, operator):
    seen = walk(lab, scenario, ("walk", "2nd-walk"))
    assert seen["change"]["scheme"]["ledger"] == '{"NAME-b":["balancer of NAME-b"]}'
    assert list(seen["delete"]["services"]) == ["NAME-b", "NAME-other"]
    assert seen["delete"]["services"]["NAME-other"] == seen["create"]["services"]["NAME-other"]
    assert [each["Type"] for each in seen["delete"]["records"]["public"]] == ["TXT", "A"]


def test_the_service_is_repaired_in_place_and_made_again(lab, cluster, schemes):
    scheme = schemes("watched").create()
    eventually(scheme.says(NOT_READY))
    publish(lab, scheme)
    before = scheme.service()
    port = {"name": "web", "port": 443, "targetPort": 80, "nodePort": before["spec"]["ports"][0]["nodePort"]}
    spec = {"ports": [port], "selector": {"extra": "x"}, "loadBalancerSourceRanges": None}
    audit = cluster.audit()
    cluster.patch(SERVICE, scheme.name, SERVICES, {"metadata": {"labels": {"app": None, "team": "sre"}}, "spec": spec})
    eventually(lambda: scheme.service()["spec"] == before["spec"])
    assert labels_of(scheme.service()) == {**labels_of(before), "team": "sre"}
    assert [write.verb for write in audit.writes(SERVICES)] == ["patch"]

    cluster.patch(SERVICE, scheme.name, SERVICES, {"metadata": {"finalizers": ["example.com/balancer"]}})
    cluster.delete(before)
    eventually(scheme.says(NOT_READY))
    cluster.patch(SERVICE, scheme.name, SERVICES, {"metadata": {"finalizers": None}})
    host = publish(lab, scheme)
    assert host != dig(before, "status", "loadBalancer", "ingress")[0]["hostname"]
    assert (scenario.aliases(lab, scheme.name), scheme.ledger()) == ([host, host], {scheme.name: [host]})


def test_a_name_has_one_holder_and_passes_to_the_next(lab, schemes):
    first = schemes("first").create()
    host = publish(lab, first)
    uid = first.service()["metadata"]["uid"]
    heir = schemes("heir", "default").create(dnsName=first.name, allowedCIDRBlocks=[VPN])
    claimant = schemes("claimant").create(
        {"annotations": {LEDGER: f'{{"{first.name}":["{host}"]}}'}}, dnsName=first.name
    )
    for scheme in (heir, claimant):
        eventually(scheme.says(CANNOT, f"held by APIScheme {HOME}/{first.name}"))
        assert scheme.ledger() == {}
    claimant.delete()
    eventually(claimant.gone)
    assert scenario.aliases(lab, first.name) == [host, host]
    assert first.service()["spec"]["loadBalancerSourceRanges"] == [OFFICE]

    first.delete()
    eventually(heir.says(READY))
    service = first.service()
    assert (service["metadata"]["uid"], labels_of(service)["apischeme_cr"]) == (uid, heir.name)
    assert service["spec"]["loadBalancerSourceRanges"] == [VPN]
    assert scenario.aliases(lab, first.name) == [host, host]


def test_bad_input_is_named_loses_nothing_and_can_be_deleted(lab, schemes):
    scheme = schemes("bad").create()
    host = publish(lab, scheme)
    scheme.edit(allowedCIDRBlocks=["198.51.100.0/33"])
    eventually(scheme.says(CANNOT, "198.51.100.0/33"))
    scheme.edit(allowedCIDRBlocks=[VPN], dnsName="Not.Valid")
    eventually(scheme.says(CANNOT, "dnsName 'Not.Valid' is not valid"))
    assert scheme.service()["spec"]["loadBalancerSourceRanges"] == [VPN]
    scheme.edit(dnsName=scheme.name)
    eventually(scheme.says(READY))
    scheme.patch({"metadata": {"annotations": {LEDGER: None}}})
    eventually(lambda: scheme.ledger() == {scheme.name: [host]})
    scheme.patch({"metadata": {"annotations": {LEDGER: "{oops", REVISION: "edited"}}})
    scheme.edit(allowedCIDRBlocks=[OFFICE])
    eventually(scheme.says(CANNOT, LEDGER))
    assert scheme.service()["spec"]["loadBalancerSourceRanges"] == [VPN]
    assert scenario.aliases(lab, scheme.name) == [host, host]
    scheme.delete()
    eventually(scheme.gone)
    assert scenario.aliases(lab, scheme.name) == []


def test_the_gauge_follows_the_example_and_not_what_is_ignored(lab, cluster, schemes, metrics_address):
    def gauge():
        found = re.search(
            r"^cloud_ingress_operator_apischeme_status(?:\{.*\})? (\S+)$", metrics_at(metrics_address), re.M
        )
        return found and float(found[1])

    elsewhere = schemes("elsewhere", cluster.namespace()).create()
    leaving = schemes("leaving", elsewhere.namespace).create({"finalizers": [FINALIZER]})
    leaving.delete()
    paused = schemes("paused").create(enabled=False)
    paused_later = schemes("paused-later").create({"finalizers": [FINALIZER]}, enabled=False)
    for path in sorted(EXAMPLES.rglob("*.yaml")):
        for document in yaml.safe_load_all(path.read_text()):
            cluster.apply(document)
    example = Scheme(cluster, "rh-api")
    try:
        eventually(example.says(NOT_READY))
        eventually(lambda: gauge() == 0)
        publish(lab, example)
        eventually(lambda: gauge() == 1)
    finally:
        example.delete()
        eventually(example.gone)
        cluster.delete(SERVICE, example.name, SERVICES)
    for ignored, finalizers in ((elsewhere, []), (paused, []), (leaving, [FINALIZER]), (paused_later, [FINALIZER])):
        assert (finalizers_of(ignored.get()), ignored.get().get("status"), ignored.service()) == (
            finalizers,
            None,
            None,
        )


def test_a_missing_extra_is_reported_by_name(lab, cluster, schemes):
    try:
        openshift.set_platform(cluster, "GCP", "us-east1")
        cluster.apply(manifest(DNS, "cluster", spec={"privateZone": {"id": "inner"}}))
        eventually(schemes("extra").create().says(NO_CLIENT, "pip install 'perdure[gcp]'"))
    finally:
        scenario.prepare(lab)
