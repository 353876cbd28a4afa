"""For every controller, what `diff` predicts is what then happens."""

import json
import re
import secrets

import pytest

import worker
from perdure.apis.builtin import NAMESPACE
from perdure.engine.differences import UNKNOWN
from perdure.testing import eventually
from tests.apischeme import openshift
from tests.apischeme import scenario as apischeme
from tests.globalservice import scenario as globalservice
from tests.resourceimport import objects as imports
from tests.resourceimport import scenario as resourceimport
from tests.serviceexport import scenario as serviceexport
from tests.serviceexport.shop import Shop
from tests.sesame import scenario as sesame
from tests.sesame.objects import sesame as sesame_manifest
from tests.support import manifest, ready_operator

SCENARIOS = {
    "apischeme": apischeme,
    "globalservice": globalservice,
    "resourceimport": resourceimport,
    "serviceexport": serviceexport,
    "sesame": sesame,
}
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:]+Z|\d{10}")


@pytest.fixture(scope="module")
def flags(lab, env):
    found = [flag for each in SCENARIOS.values() for flag in each.prepare(lab)]
    with ready_operator(lab, ",".join(SCENARIOS), *found, env=env):
        yield found


@pytest.fixture
def name():
    return f"diff-{secrets.token_hex(3)}"


def fits(predicted, real):
    """The real object also has the server's defaults, other times, and what the server chose."""
    if isinstance(predicted, dict):
        return isinstance(real, dict) and all(fits(value, real.get(key)) for key, value in predicted.items())
    if isinstance(predicted, list) and predicted:
        if isinstance(predicted[0], dict) and "lastTransitionTime" in predicted[0]:
            # A wait that the preview looked past can leave a condition behind, as false.
            types = {each["type"] for each in predicted}
            real = [each for each in real or () if each["type"] in types or each["status"] != "False"]
        return isinstance(real, list) and len(predicted) == len(real) and all(map(fits, predicted, real))
    if predicted == UNKNOWN or "(the new load balancer)" in str(predicted) or TIME.fullmatch(str(predicted)):
        return bool(real)
    return predicted == real or not (predicted or real)


@pytest.fixture
def comes_true(lab, flags, perdure, file, name):
    """Previews manifests, applies them, and compares. Returns the predicted changes' summaries."""
    used = set()

    def where(cluster_name):
        return lab.cluster if cluster_name == "local" else lab.remote()

    def children(controller):
        kinds = [kind for kind, watch in controller.watched.items() if watch.writes]
        found = [(kind, obj) for kind in kinds for obj in where(kind.cluster).list(kind) if name in json.dumps(obj)]
        return {(kind.name, obj["metadata"].get("namespace", ""), obj["metadata"]["name"]): obj for kind, obj in found}

    def verbs(before, after):
        for place in before.keys() | after.keys():
            old, new = (each[place]["metadata"] if place in each else None for each in (before, after))
            if not (old and new):
                yield place, "delete" if old else "create"
            elif old["resourceVersion"] != new["resourceVersion"]:
                yield place, "update" if old["uid"] == new["uid"] else "replace"

    def check(controller, *manifests, meanwhile=lambda: None):
        used.add(controller.name)
        path, before = file(*manifests), children(controller)
        audits = [cluster.audit() for cluster in (lab.cluster, lab.remote())]
        outcome = perdure("diff", "-f", path, "-o", "json", *flags)
        assert outcome.code == 1, outcome
        assert [request for audit in audits for request in audit.writes() if name in request.uri] == []
        assert children(controller) == before

        changes = outcome.json["changes"]
        objects = {(c["kind"], c["namespace"], c["name"]): c for c in changes if c["verb"] != "act"}
        own = {(each["kind"], each["metadata"].get("namespace", ""), each["metadata"]["name"]) for each in manifests}
        for each in manifests:
            where(controller.cluster if each["kind"] == controller.kind.name else "local").apply(each)

        def happened():
            meanwhile()
            real = {place: verb for place, verb in verbs(before, children(controller)) if place not in own}
            assert real == {place: change["verb"] for place, change in objects.items() if place not in own}
            for change in objects.values():
                if change["after"]:
                    assert fits(change["after"], where(change["cluster"]).get(change["after"])), change["summary"]
            return True

        eventually(happened)
        eventually(lambda: perdure("diff", "-f", path, *flags).code == 0)
        happened()
        return [change["summary"] for change in changes]

    yield check
    for each in used:
        SCENARIOS[each].cleanup(lab, name)


def test_sesame(comes_true, name):
    controller = worker.sesame()
    created = comes_true(controller, sesame_manifest(name))
    assert {f"create Namespace {name}", f"create Deployment {name}/sesame"} < set(created)
    changed = comes_true(controller, sesame_manifest(name, replicas=3, envoy={"type": "ClusterIPService"}))
    assert f"update Deployment {name}/sesame (spec.replicas)" in changed


def test_globalservice_by_its_service_and_by_its_sources(comes_true, name):
    controller, source = worker.globalservice(), globalservice.source
    namespace = manifest(NAMESPACE, name)
    sources = [source(name, "a", ["10.1.0.1"]), source(name, "b", ["10.1.0.2"])]
    assert comes_true(controller, namespace, *sources, globalservice.service(name)) == [
        f"create EndpointSlice {name}/{name}-{suffix}" for suffix in "ab"
    ]
    assert comes_true(controller, source(name, "a", ["10.1.0.9"]), source(name, "b", ["fd00::2"])) == [
        f"update EndpointSlice {name}/{name}-a (endpoints)",
        f"replace EndpointSlice {name}/{name}-b",
    ]
    opted_out = globalservice.service(name)
    del opted_out["metadata"]["annotations"]
    assert comes_true(controller, opted_out) == [f"delete EndpointSlice {name}/{name}-{suffix}" for suffix in "ab"]


def test_resourceimport_with_its_sweeps(comes_true, name):
    controller, namespace = worker.resourceimport(), manifest(NAMESPACE, name)
    assert sorted(comes_true(controller, namespace, imports.service_import(name), imports.policy_import(name))) == [
        f"create ClusterNetworkPolicy antrea-mc-{name}",
        f"create Service {name}/antrea-mc-web",
        f"create ServiceImport {name}/web",
    ]
    assert sorted(comes_true(controller, imports.service_import(name, clusterID=["elsewhere"]))) == [
        f"delete Service {name}/antrea-mc-web",
        f"delete ServiceImport {name}/web",
    ]


def test_serviceexport_on_the_hub_too(lab, comes_true, name):
    shop = Shop(lab, f"shop-{name}").open({"cart-a": "10.7.0.10", "cart-b": "10.7.0.11"}, gateway=True)

    def export(app):
        spec = {"slice": shop.namespace, "selector": {"matchLabels": {"app": app}}}
        spec["ports"] = [{"name": "http", "containerPort": 8000}]
        return manifest(worker.serviceexport().kind, "cart", shop.namespace, spec=spec)

    created = comes_true(worker.serviceexport(), export("cart"))
    assert f"create ServiceExportConfig kubeslice-shops/{shop.record_name()} in the hub cluster" in created
    emptied = comes_true(worker.serviceexport(), export("nothing"))
    assert sum(each.startswith("delete ServiceEntry") for each in emptied) == 2


def test_apischeme_with_its_dns_records(lab, comes_true, name):
    scheme, (first, second, _) = openshift.Scheme(lab.cluster, name), apischeme.names_of(name)

    def records(dns_name):
        ingress = {"enabled": True, "dnsName": dns_name, "allowedCIDRBlocks": [openshift.OFFICE]}
        wanted = manifest(worker.apischeme().kind, name, openshift.HOME)

        def play_the_cloud():
            if service := scheme.service(dns_name):
                apischeme.provide_balancer(lab, service)

        spec = {"spec": {"managementAPIServerIngress": ingress}}
        told = comes_true(worker.apischeme(), wanted | spec, meanwhile=play_the_cloud)
        return [
            found.groups() for each in told if (found := re.match(r"(\w+) A record ([\w-]+)\S* in the (\w+)", each))
        ]

    assert records(first) == [("create", first, zone) for zone in ("private", "public")]
    assert (len(apischeme.aliases(lab, first)), apischeme.aliases(lab, second)) == (2, [])
    assert records(second) == [
        (verb, dns_name, zone) for verb, dns_name in (("create", second), ("delete", first)) for zone in apischeme.ZONES
    ]
    assert (apischeme.aliases(lab, first), len(apischeme.aliases(lab, second))) == ([], 2)
