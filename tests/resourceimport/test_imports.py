"""What imports become in the member."""

import subprocess

import yaml

from perdure import Key, annotations_of, dig
from perdure.apis.antrea import RESOURCE_IMPORT, SERVICE_IMPORT
from perdure.apis.builtin import ENDPOINTS, EVENT, NAMESPACE, SERVICE
from perdure.testing import consistently, eventually
from tests.faults.scenarios import walk
from tests.resourceimport import scenario
from tests.resourceimport.looks import imported, logged, ports
from tests.resourceimport.objects import (
    LEADER_NAMESPACE,
    MEMBER_NAMESPACE,
    SERVICE_MARKER,
    endpoints_import,
    resource_import,
    service_import,
)
from tests.support import ROOT, manifest

EXAMPLES = ROOT / "examples" / "resourceimport"
HOLD, RELEASE = {"metadata": {"finalizers": ["example.com/hold"]}}, {"metadata": {"finalizers": None}}


def suspend(value):
    return {"metadata": {"annotations": {"perdure.io/suspend": value}}}


def test_the_scenario_gives_equal_instances_and_never_writes_the_leader(lab, leader):
    audit = leader.audit()
    seen = walk(lab, scenario, ("import-one", "import-two"))
    assert {phase: len(each["member"]) for phase, each in seen.items()} == {"create": 7, "change": 7, "delete": 2}
    assert audit.writes() == []


def test_the_example(cluster, leader):
    for where, file in ((cluster, "member.yaml"), (leader, "leader.yaml")):
        for document in yaml.safe_load_all((EXAMPLES / file).read_text()):
            where.apply(document)
    expected = {
        Key("shop", "antrea-mc-checkout", "Service"),
        Key("shop", "antrea-mc-checkout", "Endpoints"),
        Key("shop", "checkout", "ServiceImport"),
        Key("", "antrea-mc-isolate-payments", "ClusterNetworkPolicy"),
        Key(MEMBER_NAMESPACE, "west-clusterinfo", "ClusterInfoImport"),
    }
    eventually(lambda: imported(cluster).keys() == expected)


def test_the_first_name_decides_and_the_next_takes_over_in_place(cluster, leader, ns):
    leader.apply(service_import(ns, port=82, title=f"{ns}-b"))
    eventually(lambda: cluster.get(SERVICE_IMPORT, "web", ns))
    before = imported(cluster)
    first = leader.apply(service_import(ns, port=81, title=f"{ns}-a"))
    eventually(lambda: ports(cluster, ns) == [81])
    leader.apply(service_import(ns, port=83, title=f"{ns}-b"))
    leader.delete(first)
    eventually(lambda: ports(cluster, ns) == [83])
    assert imported(cluster) == before


def test_another_name_or_kind_removes_the_old_objects(cluster, leader, ns):
    leader.apply(service_import(ns, "old", title=ns))
    eventually(lambda: cluster.get(SERVICE_IMPORT, "old", ns))
    leader.apply(service_import(ns, "new", title=ns))
    eventually(lambda: {key.name for key in imported(cluster)} == {"new", "antrea-mc-new"})
    audit = cluster.audit()
    leader.apply(resource_import(ns, **endpoints_import(ns, "new")["spec"]))
    eventually(lambda: imported(cluster).keys() == {Key(ns, "antrea-mc-new", "Endpoints")})
    writes = [(each.verb, each.resource) for each in audit.writes(ns)]
    assert writes == [("delete", "serviceimports"), ("delete", "services"), ("create", "endpoints")]


def test_an_import_counts_until_it_is_gone(cluster, leader, ns):
    leader.apply(service_import(ns, title=ns))
    leader.patch(RESOURCE_IMPORT, ns, LEADER_NAMESPACE, HOLD)
    leader.delete(RESOURCE_IMPORT, ns, LEADER_NAMESPACE)
    try:
        leader.apply(service_import(ns, port=81, title=ns))
        eventually(lambda: ports(cluster, ns) == [81])
        cluster.delete(SERVICE, "antrea-mc-web", ns)
        eventually(lambda: ports(cluster, ns) == [81])
    finally:
        leader.patch(RESOURCE_IMPORT, ns, LEADER_NAMESPACE, RELEASE)


def test_an_import_waits_for_its_namespace_and_for_a_terminating_object(cluster, leader, operator, ns):
    late = f"{ns}-late"
    leader.apply(service_import(late))
    eventually(lambda: logged(operator, f"Namespace {late} does not exist"))
    cluster.create(manifest(NAMESPACE, late))
    eventually(lambda: cluster.get(SERVICE_IMPORT, "web", late))

    cluster.patch(SERVICE, "antrea-mc-web", late, HOLD)
    cluster.delete(SERVICE, "antrea-mc-web", late)
    eventually(lambda: logged(operator, f"{late}/antrea-mc-web is being deleted"))
    leader.apply(service_import(late, port=81))
    consistently(lambda: ports(cluster, late) == [80], seconds=1)
    cluster.patch(SERVICE, "antrea-mc-web", late, RELEASE)
    eventually(lambda: ports(cluster, late) == [81])


def test_bad_imports_are_logged_and_hold_up_nothing(cluster, leader, operator, ns):
    events = leader.list(EVENT, LEADER_NAMESPACE)
    cluster.create(manifest(SERVICE, "antrea-mc-taken", ns, spec={"ports": [{"port": 9000}]}))
    leader.apply(service_import(ns, "taken"))
    leader.apply(service_import(ns, "port", port=70000))
    leader.apply(service_import("", title=f"{ns}-nowhere"))
    leader.apply(service_import(ns, "good"))
    eventually(lambda: logged(operator, f"{ns}/antrea-mc-taken conflicts"))
    eventually(lambda: logged(operator, f"{ns}-port-service", "70000"))
    eventually(lambda: logged(operator, f"{ns}-nowhere", "spec.namespace is empty"))
    eventually(lambda: {key.name for key in imported(cluster)} == {"good", "antrea-mc-good"})
    assert leader.list(EVENT, LEADER_NAMESPACE) == events


def test_suspension_goes_on_the_target_and_holds_back_changes_and_the_sweep(cluster, leader, operator, ns):
    kept, withdrawn = leader.apply(service_import(ns, "kept")), leader.apply(service_import(ns, "withdrawn"))
    eventually(lambda: len(imported(cluster)) == 4)
    cluster.patch(SERVICE, "antrea-mc-kept", ns, suspend("true"))
    cluster.patch(SERVICE_IMPORT, "withdrawn", ns, suspend("true"))
    eventually(lambda: all(logged(operator, each["metadata"]["name"], "suspended") for each in (kept, withdrawn)))
    leader.apply(service_import(ns, "kept", port=81))
    leader.delete(withdrawn)
    consistently(lambda: ports(cluster, ns, "kept") == [80] and len(imported(cluster)) == 4, seconds=1)

    cluster.patch(SERVICE, "antrea-mc-kept", ns, suspend(None))
    cluster.patch(SERVICE_IMPORT, "withdrawn", ns, suspend(None))
    eventually(lambda: ports(cluster, ns, "kept") == [81] and len(imported(cluster)) == 2)


def test_what_needs_nothing_causes_no_request(lab, cluster, leader, ns):
    # The server drops an empty hostname, so what is stored never equals this payload.
    subsets = [{"addresses": [{"ip": "10.1.0.1", "hostname": ""}], "ports": [{"port": 80}]}]
    leader.apply(endpoints_import(ns, endpoints={"subsets": subsets}))
    leader.apply(service_import(ns, title=ns))
    eventually(lambda: len(imported(cluster)) == 3)
    leader.patch(RESOURCE_IMPORT, ns, LEADER_NAMESPACE, {"spec": {"serviceImport": None}})
    leader.apply(resource_import(f"{ns}-label", kind="LabelIdentity", labelIdentity={"id": 7, "label": "ns:a=b"}))

    def quiet():
        audits = cluster.audit(), leader.audit()
        leader.patch(RESOURCE_IMPORT, ns, LEADER_NAMESPACE, {"metadata": {"labels": {"seen": cluster.namespace()}}})
        cluster.patch(ENDPOINTS, "antrea-mc-web", ns, {"metadata": {"labels": {"seen": cluster.namespace()}}})
        return consistently(lambda: not any(audit.requests() for audit in audits), seconds=1)

    eventually(quiet)
    assert ports(cluster, ns) == [80]
    command = [lab.bin("temporal"), "workflow", "list", "--output", "jsonl"]
    listed = subprocess.run(command, env=lab.env, capture_output=True, text=True, check=True).stdout
    assert f"{ns}-web-endpoints" in listed
    assert f"{ns}-label" not in listed


def test_taking_over_adopts_in_place_and_sweeps_only_what_is_ours(cluster, leader, operator, ns):
    operator.stop()
    service = {"ports": [{"name": "http", "port": 79}], "sessionAffinity": "ClientIP"}
    for name, annotations in (("web", {SERVICE_MARKER: ""}), ("left", {SERVICE_MARKER: "true"}), ("users", None)):
        cluster.create(manifest(SERVICE, f"antrea-mc-{name}", ns, {"annotations": annotations}, spec=service))
        cluster.create(manifest(SERVICE_IMPORT, name, ns, spec={"type": "Headless", "ports": [], "ips": ["10.9.9.9"]}))
    cluster.create(manifest(ENDPOINTS, "antrea-mc-alone", ns, {"annotations": {SERVICE_MARKER: "true"}}))
    before, audit = cluster.get(SERVICE, "antrea-mc-web", ns), cluster.audit()
    leader.apply(service_import(ns))
    operator.start()

    eventually(
        lambda: imported(cluster).keys() == {Key(ns, "antrea-mc-web", "Service"), Key(ns, "web", "ServiceImport")}
    )
    after = cluster.get(SERVICE, "antrea-mc-web", ns)
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    assert annotations_of(after) == {SERVICE_MARKER: ""}
    assert after["spec"] == {
        **before["spec"],
        "ports": [{"name": "http", "port": 80, "protocol": "TCP", "targetPort": 80}],
    }
    assert dig(cluster.get(SERVICE_IMPORT, "web", ns), "spec", "ips") == [before["spec"]["clusterIP"]]
    deleted = [request.name for request in audit.writes(ns) if request.verb == "delete"]
    assert sorted(deleted) == ["antrea-mc-alone", "antrea-mc-left", "left"]
    assert deleted.index("left") < deleted.index("antrea-mc-left")
