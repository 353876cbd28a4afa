import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from perdure import dig
from perdure.apis.builtin import CRD, POD
from perdure.apis.istio import SERVICE_ENTRY, VIRTUAL_SERVICE
from perdure.apis.kubeslice import SERVICE_EXPORT, SERVICE_EXPORT_CONFIG, SLICE
from perdure.lab import ApiError
from perdure.testing import consistently, eventually
from perdure_demo import stand_ins
from tests.faults.scenarios import walk
from tests.serviceexport import scenario
from tests.serviceexport.shop import CLUSTER, FINALIZER, PROJECT, SYSTEM
from tests.support import HANG_UP, ROOT, manifest, metrics_at, refuse

PODS = {"cart-a": "10.7.0.10", "cart-b": "10.7.0.11"}
EXAMPLES = ROOT / "examples" / "serviceexport"


def gauges(address, shop):
    """The shop's series, as {(gauge, export): sample}."""
    return {
        (sample.name.removeprefix("kubeslice_serviceexport_"), sample.labels["slice_service"]): sample
        for family in text_string_to_metric_families(metrics_at(address))
        for sample in family.samples
        if sample.labels.get("slice_namespace") == shop.namespace
    }


def weights(shop, kind):
    return [item["weight"] for rule in dig(shop.route(), "spec", kind) or () for item in rule["route"]]


def test_the_scenario_ends_alike_for_two_instances(lab, operator):
    seen = walk(lab, scenario, ("one", "two"), patience=30)
    entries = [entry["metadata"]["name"] for entry in seen["create"]["entries"]]
    assert entries == ["cart-a-NAME-ingress", "cart-b-cart-NAME-ingress"]
    assert seen["create"]["record"]["spec"]["serviceDiscoveryEndpoints"] == [
        {
            "podName": "cart-NAME-ingress",
            "cluster": CLUSTER,
            "nsmIp": "10.7.0.2",
            "dnsName": "cart-ingress.east.NAME.svc.slice.local",
            "port": 8080,
        }
    ]
    assert all(seen["delete"]["bystanders"])
    assert seen["delete"]["bystanders"] == seen["create"]["bystanders"]


def test_the_example(lab, shops):
    bakery, kubectl = shops("bakery"), [lab.bin("kubectl"), "apply"]
    subprocess.run([*kubectl, "-f", EXAMPLES], env=lab.env, check=True)
    statuses = ["--server-side", "--subresource=status", "-f", EXAMPLES / "stand-ins.yaml"]
    subprocess.run([*kubectl, *statuses], env=lab.env, check=True)
    bakery.reaches("READY", "orders", availableEndpoints=2, exposedPorts="8000/TCP")
    published = bakery.record("orders")["spec"]["serviceDiscoveryEndpoints"]
    assert [each["nsmIp"] for each in published] == ["10.7.0.10", "10.7.0.11"]
    lab.cluster.delete(SLICE, "amber", SYSTEM)


def test_both_gauges_follow_the_exports(shop, metrics_address):
    def values():
        return {key: sample.value for key, sample in gauges(metrics_address, shop).items()}

    shop.open(PODS)
    shop.export(aliases=["a.example", "b.example", "c.example"])
    shop.export("empty", selector={"matchLabels": {"app": "none"}})
    shop.export("early", slice="missing", aliases=["d.example"])
    eventually(lambda: "ServiceExportSliceFetchFailed" in shop.events("early"))
    empty = {("endpoints", "empty"): 0, ("aliases", "empty"): 0}
    eventually(lambda: values() == {("endpoints", "cart"): 2, ("aliases", "cart"): 3, **empty})
    for gauge in ("endpoints", "aliases"):
        assert gauges(metrics_address, shop)[gauge, "cart"].labels == {
            "slice": shop.namespace,
            "slice_namespace": shop.namespace,
            "slice_service": "cart",
            "slice_cluster": CLUSTER,
            "slice_reporting_controller": "workerOperator",
            "slice_project": PROJECT,
        }

    shop.export(aliases=["a.example"])
    shop.cluster.delete(POD, "cart-b", shop.namespace)
    eventually(lambda: values() == {("endpoints", "cart"): 1, ("aliases", "cart"): 1, **empty})
    shop.unexport()
    eventually(lambda: values() == empty)


def test_events_are_kubeslices(shop):
    shop.open(PODS).set_slice(applicationNamespaces=[])
    shop.export()
    eventually(lambda: "ServiceExportInitialStatusUpdated" in shop.events())
    shop.set_slice(applicationNamespaces=[shop.namespace])
    shop.reaches("READY")
    shop.export(aliases=["cart.example"])
    synced = "SyncServiceExportStatusSuccessfully"
    eventually(lambda: dig(shop.events(), synced, "count") == 2)
    uid = shop.get()["metadata"]["uid"]
    shop.unexport()
    deleted = eventually(lambda: shop.events().get("ServiceExportDeleted"))

    # The operator runs with ServiceExportStatusPending disabled.
    assert set(shop.events()) == {"ServiceExportInitialStatusUpdated", synced, "ServiceExportDeleted"}
    assert (deleted["action"], deleted["type"]) == ("DeleteServiceExport", "Warning")
    assert (deleted["involvedObject"]["uid"], deleted["source"]) == (uid, {"component": "sliceController"})
    assert deleted["metadata"]["annotations"] == {"release": "v1alpha1"}
    assert deleted["metadata"]["labels"] == {
        "sliceName": shop.namespace,
        "sliceCluster": CLUSTER,
        "sliceProject": PROJECT,
        "sliceNamespace": SYSTEM,
        "reportingControllerName": "worker",
        "eventTitle": "ServiceExportDeleted",
    }


@pytest.mark.parametrize("answer", [HANG_UP, 401, 403, 503])
def test_a_failing_hub_loses_nothing_and_is_caught_up_with(shop, proxy, answer):
    shop.open(PODS, gateway=True)
    for name in ("cart", "doomed", "settled"):
        shop.export(name)
    for name in ("cart", "doomed", "settled"):
        shop.reaches("READY", name)

    with refuse(proxy, answer) as refused:
        proxy.cut()
        audit = shop.cluster.audit()
        shop.unexport("doomed")
        shop.export(aliases=["cart.example"])
        shop.export("new")
        shop.reaches("ERROR", lastSync=None, aliases=["cart.example"])
        shop.reaches("ERROR", "new", availableEndpoints=2)
        eventually(lambda: "SyncServiceExportStatusFailed" in shop.events())
        assert shop.get("doomed")["metadata"]["finalizers"] == [FINALIZER]
        assert shop.status("settled")["exportStatus"] == "READY"
        assert [write for write in audit.writes() if write.verb == "delete"] == []
        assert {call.name for call in refused.hits if call.verb == "delete"} <= {shop.record_name("doomed")}

    assert shop.reaches("READY")["lastSync"]
    assert shop.record()["spec"]["aliases"] == ["cart.example"]
    shop.reaches("READY", "new")
    eventually(lambda: not shop.get("doomed"))
    assert not (shop.record("doomed") or shop.route("doomed") or shop.entries("doomed"))


def test_a_start_without_istio_and_without_the_hub(lab, shops, operator, proxy, metrics_address):
    direct, routed = shops().open(PODS), shops().open(PODS, gateway=True)
    direct.export("settled", aliases=["cart.example"])
    direct.reaches("READY", "settled")
    eventually(lambda: "SyncServiceExportStatusSuccessfully" in direct.events("settled"))
    operator.stop()
    for kind in (SERVICE_ENTRY, VIRTUAL_SERVICE):
        lab.cluster.delete(CRD, kind.resource)
    eventually(lambda: not any(lab.cluster.get(CRD, kind.resource) for kind in (SERVICE_ENTRY, VIRTUAL_SERVICE)))
    audits = lab.cluster.audit(), lab.remote().audit()
    try:
        with proxy.drop_request():
            operator.start()
            direct.export()
            direct.reaches("ERROR", availableEndpoints=2)
            assert gauges(metrics_address, direct)["aliases", "settled"].value == 1
        direct.reaches("READY")
        direct.unexport()
        eventually(lambda: not direct.get())

        routed.export()
        eventually(lambda: routed.status().get("lastSync"))
        consistently(lambda: routed.status()["exportStatus"] == "PENDING", 0.5)
    finally:
        lab.cluster.install(stand_ins.ISTIO)
    routed.reaches("READY")
    assert (len(routed.entries()), weights(routed, "http")) == (2, [50, 50])
    lab.cluster.delete(routed.route())
    eventually(routed.route)
    assert [write for audit in audits for write in audit.writes() if write.name.startswith("settled")] == []


def test_two_exports_with_one_record_name(shops):
    first = shops()
    second = shops(f"x-{first.namespace}")
    first.open(PODS, gateway=True).export("cart-x")
    first.reaches("READY", "cart-x")
    held = first.record("cart-x"), first.route("cart-x")

    second.open(PODS, gateway=True).export()
    second.reaches("ERROR")
    eventually(lambda: "SyncServiceExportStatusFailed" in second.events())
    second.unexport()
    eventually(lambda: not second.get())
    assert (second.record(), second.route()) == held

    second.export()
    second.reaches("ERROR")
    first.unexport("cart-x")
    second.reaches("READY")
    eventually(lambda: not first.get("cart-x"))
    assert second.record()["spec"]["serviceNamespace"] == second.namespace
    assert f"cart.{second.namespace}.svc.slice.local" in second.route()["spec"]["hosts"]


def test_a_new_export_waits_for_its_namesakes_record_to_go(shop):
    def hold(finalizers):
        shop.hub.patch(SERVICE_EXPORT_CONFIG, shop.record_name(), PROJECT, {"metadata": {"finalizers": finalizers}})

    shop.open(PODS).export()
    shop.reaches("READY")
    hold(["example.com/hub"])
    shop.unexport()
    eventually(lambda: not shop.get())
    shop.export(aliases=["cart.example"])
    shop.reaches("PENDING", availableEndpoints=2)
    consistently(lambda: "aliases" not in shop.record()["spec"] and shop.status()["exportStatus"] == "PENDING", 0.5)
    hold(None)
    shop.reaches("READY")
    assert shop.record()["spec"]["aliases"] == ["cart.example"]


def test_istio_objects_are_repaired_and_outlast_a_gap_in_the_slice(shop):
    cluster, name = shop.cluster, f"cart-a-{shop.namespace}-ingress"
    shop.open(PODS, gateway=True).export()
    shop.reaches("READY")
    wanted, route = shop.entries()[name], shop.route()

    cluster.patch(SERVICE_ENTRY, name, SYSTEM, {"metadata": {"labels": {"team": "a"}}, "spec": {"hosts": ["stray"]}})
    eventually(lambda: dig(shop.entries(), name, "spec") == wanted["spec"])
    assert shop.entries()[name]["metadata"]["labels"] == wanted["metadata"]["labels"] | {"team": "a"}

    for item, weight in zip(route["spec"]["http"][0]["route"], (90, 10), strict=True):
        item["weight"] = weight
    cluster.patch(VIRTUAL_SERVICE, route["metadata"]["name"], SYSTEM, {"spec": route["spec"] | {"gateways": ["x"]}})
    eventually(lambda: shop.route()["spec"] == route["spec"])
    shop.export(ports=[{"name": "raw", "containerPort": 9000}])
    eventually(lambda: weights(shop, "tcp") == [50, 50] and not weights(shop, "http"))

    published = shop.record(), shop.route(), shop.entries()
    shop.set_slice(appPods=[])
    shop.reaches("PENDING", availableEndpoints=None)
    cluster.delete(SLICE, shop.namespace, SYSTEM)
    eventually(lambda: "ServiceExportSliceFetchFailed" in shop.events())
    assert (shop.record(), shop.route(), shop.entries()) == published
    shop.unexport()
    eventually(lambda: not shop.get())
    assert not (shop.record() or shop.route() or shop.entries())


def test_a_bad_export_says_why(shop):
    long = "n" * 64
    shop.open(PODS, gateway=True)
    shop.cluster.apply(manifest(SERVICE_EXPORT, "bare", shop.namespace))
    shop.export("odd", slice="no such\nslice")
    shop.export("vague", selector={"matchExpressions": [{"key": "app", "operator": "Like"}]})
    shop.export(long)
    for name, said in {"bare": "no spec", "odd": "spec.slice", "vague": "'Like'", long: "63 characters"}.items():
        shop.reaches("ERROR", name)
        assert said in eventually(lambda name=name: shop.events(name).get("ServiceExportInvalid"))["message"]
    first = shop.events("vague")["ServiceExportInvalid"]
    shop.export("vague", selector={"matchExpressions": [{"key": "app", "operator": "Unlike"}]})
    eventually(lambda: "'Unlike'" in shop.events("vague")["ServiceExportInvalid"]["message"])
    second = shop.events("vague")["ServiceExportInvalid"]
    assert second["metadata"]["uid"] == first["metadata"]["uid"]
    assert second["count"] > first["count"]


@pytest.fixture
def lock(cluster, operator):
    """The API server refuses to delete an object with these labels, or to change its status."""
    header = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "locked-exports"}}
    labels = {"example.com/locked": "true"}
    rules = [
        {"apiGroups": [kind.group], "apiVersions": ["*"], "resources": [resource], "operations": [operation]}
        for kind, resource, operation in (
            (SERVICE_EXPORT, "serviceexports/status", "UPDATE"),
            (VIRTUAL_SERVICE, "virtualservices", "DELETE"),
        )
    ]
    scope = {"resourceRules": rules, "objectSelector": {"matchLabels": labels}}
    specs = {
        "ValidatingAdmissionPolicy": {"matchConstraints": scope, "validations": [{"expression": "false"}]},
        "ValidatingAdmissionPolicyBinding": {"policyName": "locked-exports", "validationActions": ["Deny"]},
    }
    made = [cluster.apply(header | {"kind": kind, "spec": spec}) for kind, spec in specs.items()]
    probe = cluster.apply(manifest(VIRTUAL_SERVICE, "locked", "default", {"labels": labels}))

    def enforced():
        try:
            cluster.request("DELETE", cluster.path(VIRTUAL_SERVICE, "locked", "default"), {"dryRun": ["All"]})
        except ApiError as error:
            return "locked-exports" in str(error)

    eventually(enforced)
    yield labels
    cluster.patch(VIRTUAL_SERVICE, "locked", "default", {"metadata": {"labels": None}})
    for each in (*made, probe):
        cluster.delete(each)


def test_a_refused_write_is_reported_and_retried(shop, lock):
    def label(kind, name, namespace, labels):
        shop.cluster.patch(kind, name, namespace, {"metadata": {"labels": labels}})

    unlock, route = dict.fromkeys(lock), f"cart-{shop.namespace}"
    shop.open(PODS, gateway=True)
    shop.cluster.apply(manifest(SERVICE_EXPORT, "cart", shop.namespace, {"labels": lock}), manager="other")
    eventually(lambda: "SliceServiceExportInitialStatusUpdateFailed" in shop.events())
    label(SERVICE_EXPORT, "cart", shop.namespace, unlock)
    shop.export()
    shop.reaches("READY")

    label(SERVICE_EXPORT, "cart", shop.namespace, lock)
    shop.export(ports=[{"containerPort": 9000}])
    eventually(lambda: "ServiceExportUpdatePortsFailed" in shop.events())

    label(VIRTUAL_SERVICE, route, SYSTEM, lock)
    shop.unexport()
    eventually(lambda: "ServiceExportDeleteFailed" in shop.events())
    assert shop.get()["metadata"]["finalizers"] == [FINALIZER]
    label(VIRTUAL_SERVICE, route, SYSTEM, unlock)
    eventually(lambda: not shop.get())
    assert not shop.route()
