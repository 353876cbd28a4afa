import random

import pytest
from pydantic import ValidationError

from activities.serviceexport import istio, rules, selection
from activities.serviceexport.names import Names
from activities.serviceexport.outcome import verdict
from activities.serviceexport.settings import ExportSettings
from activities.serviceexport.slices import Slice, slice_of
from perdure import Key, Problem
from perdure.apis.kubeslice import Selector, ServiceExportSpec
from perdure.kube.store import Store
from perdure.objects.index import AllOf
from perdure.objects.patches import difference, plain

NAMES = Names("shop", "cart", "east")
SEEDS = range(10)


def spec(**fields):
    usual = {"slice": "amber", "selector": {}, "ports": [{"name": "http", "containerPort": 8000}]}
    return ServiceExportSpec.model_validate(usual | fields)


def pod(name, labels=None, **status):
    return {"metadata": {"name": name, "namespace": "shop", "labels": labels}, "status": {"phase": "Running"} | status}


def listed(name, address, namespace="shop"):
    return {"podName": name, "podNamespace": namespace, "nsmIp": address}


def slice_with(*pods, gateway=False):
    config = {"externalGatewayConfig": {"ingress": {"enabled": gateway}}}
    return Slice({"status": {"appPods": pods, "sliceConfig": config}})


def endpoints(count):
    return [{"name": f"p{n:03}", "nsmIp": f"10.7.0.{n}", "dnsName": NAMES.pod_host(f"p{n:03}")} for n in range(count)]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"ports": []}, "spec.ports is empty"),
        ({"slice": "a" * 64}, "spec.slice must fit a label"),
        ({"slice": "amber\n"}, "spec.slice must fit a label"),
        ({"selector": {"matchExpressions": [{"key": "a", "operator": "in", "values": ["b"]}]}}, "operator 'in'"),
        ({"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "[0]: In needs values"),
        ({"selector": {"matchExpressions": [{"key": "a", "operator": "NotIn", "values": []}]}}, "NotIn needs values"),
        ({"selector": {"matchExpressions": [{"key": "a", "operator": "Exists", "values": [""]}]}}, "takes no values"),
    ],
)
def test_a_mistake_is_named(fields, said):
    (mistake,) = rules.mistakes(spec(**fields))
    assert said in mistake


@pytest.mark.parametrize(
    ("operator", "values", "selected"),
    [
        ("In", ["x", ""], ["x", ""]),
        ("NotIn", ["x"], ["y", "", None]),
        ("Exists", None, ["x", "y", ""]),
        ("DoesNotExist", None, [None]),
    ],
)
def test_operators(operator, values, selected):
    selector = Selector.model_validate({"matchExpressions": [{"key": "k", "operator": operator, "values": values}]})
    labelled = {value: {} if value is None else {"k": value} for value in ("x", "y", "", None)}
    assert [value for value, labels in labelled.items() if selection.matches(selector, labels)] == selected


@pytest.mark.parametrize("seed", SEEDS)
def test_the_indexes_find_each_selected_pod_once(seed):
    draw, found = random.Random(seed), 0

    def labels(most):
        return {key: draw.choice("xy") for key in draw.sample("abc", draw.randint(0, most))}

    def requirement():
        operator = draw.choice(["In", "NotIn", "Exists", "DoesNotExist"])
        values = draw.choices("xy", k=2) if operator.endswith("In") else None
        return {"key": draw.choice("abc"), "operator": operator, "values": values}

    for _ in range(300):
        given = {"matchLabels": labels(2), "matchExpressions": [requirement() for _ in range(draw.randint(0, 2))]}
        selector, own = Selector.model_validate(given), labels(3)
        if selection.matches(selector, own):
            found += 1
            terms = selection.PODS.of(pod("p", own))
            assert sum(terms >= set(search) for search in selection.searches("shop", selector)) == 1
            assert terms & selection.EXPORTS_BY_TERM.of(
                {"metadata": {"namespace": "shop"}, "spec": {"selector": given}}
            )
    assert found > 20


def test_a_search_finds_the_pods_that_have_all_its_terms():
    store, search = Store(), AllOf([("shop", "a", "x"), ("shop", "b", "x")])
    store.add_index(selection.PODS)
    pods = [pod(keys, dict.fromkeys(keys, "x")) for keys in ("abc", "a", "ab", "b", "ac")]
    for each in pods:
        store.put(Key.of(each), each)
    assert store.find(selection.PODS, search) == [pods[2], pods[0]]
    assert [each for each in pods if selection.PODS.files(each, search)] == [pods[0], pods[2]]
    assert store.find(selection.PODS, AllOf([*search, ("shop", "d", "x")])) == []


def test_only_a_running_pod_that_is_staying_is_filed():
    leaving = pod("p")
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert [bool(selection.PODS.of(each)) for each in (pod("p"), pod("p", phase="Failed"), leaving)] == [1, 0, 0]


def test_the_first_item_for_a_pod_gives_its_address():
    pods = listed("a", "9", "other"), listed("a", "1"), listed("a", "2"), listed("b", None), listed("b", "3")
    status = rules.observed(NAMES, spec(), slice_with(*pods), [pod("b"), pod("a"), pod("c")])
    assert status["pods"] == [{"name": "a", "nsmIp": "1", "podIp": "", "dnsName": "a.east.cart.shop.svc.slice.local"}]


def test_the_gateway_is_the_first_usable_one_and_is_kept_through_a_gap():
    unusable = listed("ingressgateway-a", "1"), listed("ingressgateway-b", "", "kubeslice-system"), {}
    usable = listed("x-ingressgateway-c", "3", "kubeslice-system"), listed("ingressgateway-d", "4", "kubeslice-system")
    status = rules.observed(NAMES, spec(), slice_with(*unusable, *usable, gateway=True), [])
    assert status["ingressGwPod"] == {"name": "x-ingressgateway-c", "nsmIp": "3"}
    for gap in (slice_with(*unusable, gateway=True), Slice({})):
        assert rules.status_changes(status, rules.observed(NAMES, spec(), gap, [])) == {}


def test_a_slice_is_arranged_once_for_each_version():
    first, second = ({"metadata": {"name": "amber"}, "status": {"appPods": [listed("a", ip)]}} for ip in "12")
    assert slice_of(first) is slice_of(first)
    assert slice_of(second).address("shop", "a") == "2"


def test_what_the_original_wrote_needs_no_write():
    export = spec(ports=[{"name": "", "containerPort": 53, "protocol": ""}], aliases=[])
    wanted = rules.observed(NAMES, export, slice_with(listed("a", "1"), listed("b", "2")), [pod("a"), pod("b")])
    status = {
        "dnsName": "cart.shop.svc.slice.local",
        "exposedPorts": "53/TCP",
        "availableEndpoints": 2,
        "pods": wanted["pods"][::-1],
        "ingressGwPod": {"name": ""},
    }
    assert rules.status_changes(status, wanted) == {}
    record = rules.record_spec(NAMES, export, status)
    assert [each["podName"] for each in record["serviceDiscoveryEndpoints"]] == ["a", "b"]
    theirs = plain(record) | {"serviceDiscoveryEndpoints": record["serviceDiscoveryEndpoints"][::-1], "aliases": []}
    assert rules.record_holds({"spec": theirs}, record)
    assert not rules.record_holds({"spec": theirs | {"aliases": ["stray"]}}, record)


@pytest.mark.parametrize(
    ("wanted", "more"),
    [
        ({"dnsName": "x"}, {}),
        ({"exposedPorts": "1/TCP"}, {"lastSync": None}),
        ({"aliases": ["b", "a"]}, {"lastSync": None}),
        ({"pods": endpoints(1)}, {"lastSync": None, "exportStatus": "PENDING"}),
        ({"ingressGwEnabled": True}, {"lastSync": None, "exportStatus": "PENDING"}),
    ],
)
def test_what_a_change_does_to_the_rest_of_the_status(wanted, more):
    assert rules.status_changes({"aliases": ["a", "b"]}, wanted) == wanted | more


def test_the_record_takes_the_first_port_and_the_route_the_last():
    newer = {"name": "http", "containerPort": 1, "servicePort": 80, "serviceProtocol": "http"}
    export = spec(ports=[newer, {"containerPort": 2, "protocol": "UDP"}])
    record = plain(rules.record_spec(NAMES, export, {"pods": endpoints(1)}))
    assert record["serviceDiscoveryPorts"] == [
        {"name": "http", "port": 1, "protocol": "TCP", "servicePort": 80, "serviceProtocol": "http"},
        {"port": 2, "protocol": "UDP"},
    ]
    assert record["serviceDiscoveryEndpoints"][0]["port"] == 1
    route = istio.route_for(NAMES, export, endpoints(1), None)["spec"]
    assert "http" not in route
    assert route["tcp"][0]["route"][0]["destination"]["port"] == {"number": 2}


@pytest.mark.parametrize("count", [1, 2, 3, 7, 99, 100, 101, 250])
def test_weights_are_even_and_add_up(count):
    route = istio.route_for(NAMES, spec(), endpoints(count), None)
    weights = [item["weight"] for item in route["spec"]["http"][0]["route"]]
    assert (len(weights), sum(weights)) == (count, 100)
    assert weights == sorted(weights, reverse=True)
    assert weights[0] - weights[-1] <= 1


@pytest.mark.parametrize("seed", SEEDS)
def test_tuned_weights_last_until_the_hosts_or_the_kind_change(seed):
    draw = random.Random(seed)
    pods = endpoints(draw.randint(2, 9))
    tuned = plain(istio.route_for(NAMES, spec(), pods, None))
    items = tuned["spec"]["http"][0]["route"]
    draw.shuffle(items)
    for item in items:
        item["weight"] = draw.randint(1, 99)
    del items[0]["weight"]  # Go leaves a zero out
    assert difference(tuned, istio.route_for(NAMES, spec(), pods, tuned)) == {}

    moved = istio.route_for(NAMES, spec(ports=[{"name": "http2", "containerPort": 9}]), pods, tuned)
    assert [item["weight"] for item in moved["spec"]["http"][0]["route"]] == [item.get("weight") for item in items]
    for export, now in ((spec(), pods[1:]), (spec(ports=[{"containerPort": 8000}]), pods)):
        assert istio.route_for(NAMES, export, now, tuned) == istio.route_for(NAMES, export, now, None)


def test_an_entry_belongs_to_its_first_host():
    (endpoint,) = endpoints(1)
    hosts = {"odd": [endpoint["dnsName"]], "twin": [endpoint["dnsName"]], "late": ["x", endpoint["dnsName"]], "no": []}
    entries = [{"metadata": {"name": name}, "spec": {"hosts": each}} for name, each in hosts.items()]
    used, spare = istio.assign([endpoint], entries)
    assert (used, list(spare)) == ({endpoint["dnsName"]: entries[0]}, ["twin", "late", "no"])


@pytest.mark.parametrize(
    ("step", "last_sync", "state"),
    [
        ("publish-record", 0, "ERROR"),
        ("publish-record", 1, None),
        ("program-istio", 1, "PENDING"),
        ("start-status", 0, None),
    ],
)
def test_what_a_failure_shows_as(step, last_sync, state):
    assert verdict(Problem(step, "failed", "", "no"), {"lastSync": last_sync})[0] == state


@pytest.mark.parametrize("bad", [{"cluster_name": "East 1"}, {"cluster_name": "a" * 64}, {"hub_namespace": "a/b"}])
def test_a_name_that_would_fail_every_export_is_refused_at_the_start(bad):
    with pytest.raises(ValidationError, match=next(iter(bad))):
        ExportSettings(**{"cluster_name": "east", "hub_namespace": "shops", "hub_kubeconfig": "hub"} | bad)
