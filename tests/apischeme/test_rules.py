"""The decisions that need no server."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from activities.apischeme.claims import holder_of
from activities.apischeme.ledger import is_damaged, ledger_of, names_of, with_ledger
from activities.apischeme.rules import faults, is_labelled_for, resync_is_due, service_for
from activities.apischeme.settings import APISchemeSettings
from activities.apischeme.status import NO_BALANCER, NO_CLIENT, conditions_for, message_for
from perdure import Key, Problem
from perdure.objects.patches import difference, patched, plain
from tests.apischeme.openshift import CANNOT, FINALIZER, HELD_UP, LEDGER, OFFICE, VPN


def scheme(name, *, namespace="home", dns_name="api", ledger=None, finalizer=True, year=2020):
    metadata = {
        "name": name,
        "namespace": namespace,
        "creationTimestamp": year and f"{year}-01-01T00:00:00Z",
        "finalizers": [FINALIZER] * finalizer,
        "annotations": {} if ledger is None else {LEDGER: ledger if isinstance(ledger, str) else json.dumps(ledger)},
    }
    return {"metadata": metadata, "spec": {"managementAPIServerIngress": {"dnsName": dns_name}}}


def service(**labels):
    return {"metadata": {"name": "api", "labels": labels}}


@pytest.mark.parametrize("name", ["a", "rh-api", "a1", "a" * 40])
def test_valid_names(name):
    assert list(faults("n" * 63, name)) == []


@pytest.mark.parametrize("name", ["", "1a", "a-", "A", "a.b", "a" * 41, "api\n", "é", "*"])
def test_invalid_names(name):
    [fault] = faults("rh-api", name)
    assert fault.startswith(f"dnsName {name!r} is not valid")
    assert names_of(scheme("x", dns_name=name)) == []


def test_the_schemes_name_must_fit_a_label():
    [fault] = faults("n" * 64, "api")
    assert "63 characters" in fault


@pytest.mark.parametrize(
    ("labels", "ours"),
    [
        ({"app": "cloud-ingress-operator-api", "apischeme_cr": "earlier"}, True),
        ({"app": "billing", "apischeme_cr": "mine"}, True),
        ({"app": "cloud-ingress-operator-other", "apischeme_cr": "earlier"}, False),
        ({}, False),
    ],
)
def test_either_label_marks_a_service(labels, ours):
    assert is_labelled_for(service(**labels), "mine") is ours


ports = st.fixed_dictionaries(
    {
        "port": st.sampled_from([443, 6443]),
        "protocol": st.sampled_from(["TCP", "UDP"]),
        "nodePort": st.integers(30000, 30009),
    },
    optional={"name": st.just("web")},
)
ranges = st.lists(st.sampled_from([OFFICE, VPN]), unique=True)


@given(
    st.lists(ports, min_size=1, max_size=3),
    ranges,
    ranges,
    st.dictionaries(st.sampled_from(["app", "x"]), st.just("y")),
)
def test_one_patch_repairs_a_service_and_keeps_what_is_not_ours(stored_ports, had, allowed, labels):
    spec = {"ports": stored_ports, "selector": labels, "loadBalancerSourceRanges": had, "clusterIP": "10.0.0.1"}
    current = {"metadata": {"labels": labels, "annotations": {"note": "keep"}}, "spec": spec}
    repaired = patched(current, difference(current, service_for("mine", "api", allowed, current)))
    assert difference(repaired, service_for("mine", "api", allowed, repaired)) == {}

    [port] = repaired["spec"]["ports"]
    exact = [each for each in stored_ports if (each["port"], each["protocol"]) == (6443, "TCP")]
    assert port.pop("nodePort") in [each["nodePort"] for each in exact or stored_ports]
    assert port == {"protocol": "TCP", "port": 6443, "targetPort": 6443}
    assert repaired["spec"]["selector"] == {"apiserver": "true", "app": "openshift-kube-apiserver"}
    assert (repaired["spec"]["loadBalancerSourceRanges"], repaired["spec"]["clusterIP"]) == (allowed, "10.0.0.1")
    assert repaired["metadata"]["labels"].get("x") == labels.get("x")
    assert repaired["metadata"]["annotations"]["note"] == "keep"


@pytest.mark.parametrize(
    ("stamp", "due"),
    [
        ("2030-01-01T11:50:01Z", False),
        ("2030-01-01T12:00:05Z", False),
        ("2030-01-01T11:50:00Z", True),
        ("2999-01-01T00:00:00Z", True),
        ("2030-01-01T11:59:00", True),
        ("soon", True),
        (None, True),
    ],
)
def test_a_resync_is_asked_for_every_ten_minutes(stamp, due):
    stamped = {"metadata": {"annotations": plain({"perdure.io/resync": stamp})}}
    assert resync_is_due(stamped, datetime(2030, 1, 1, 12, tzinfo=UTC)) is due


@pytest.mark.parametrize(
    ("text", "readable"),
    [
        ("{oops", {}),
        ("[]", {}),
        ("null", {}),
        pytest.param("[" * 100_000, {}, id="deep"),
        ('{"a": "host", "b": [1], "c": ["host"]}', {"c": ["host"]}),
        ('{"../api": [], "c": []}', {"c": []}),
    ],
)
def test_a_damaged_ledger_is_noticed_and_its_sound_entries_are_read(text, readable):
    assert is_damaged(scheme("x", ledger=text))
    assert ledger_of(scheme("x", ledger=text)) == readable


@given(st.dictionaries(st.sampled_from(["a", "rh-api"]), st.lists(st.text(max_size=5), max_size=2)))
def test_a_ledger_reads_back_as_written(ledger):
    stored = patched(scheme("x", ledger={"old": []}), with_ledger(ledger))
    assert (ledger_of(stored), is_damaged(stored)) == (ledger, False)


@pytest.mark.parametrize(
    ("winner", "loser", "label"),
    [
        (scheme("b", dns_name="new", ledger={"api": []}, finalizer=False, year=2021), scheme("a"), "a"),
        (scheme("b", year=2021), scheme("a", finalizer=False), "a"),
        (scheme("b", year=2021), scheme("a"), "b"),
        (scheme("b"), scheme("a", year=2021), "neither"),
        (scheme("b"), scheme("a", year=None), "neither"),
        (scheme("b", namespace="a"), scheme("a", namespace="b"), "neither"),
        (scheme("a"), scheme("b"), "neither"),
        (scheme("a", namespace="z"), scheme("a", year=2021), "a"),
    ],
)
def test_who_holds_a_name(winner, loser, label):
    for schemes in ([winner, loser], [loser, winner]):
        assert holder_of("api", schemes, service(apischeme_cr=label)) == Key.of(winner)


def test_asking_for_a_name_is_not_holding_it():
    assert holder_of("api", [scheme("a", finalizer=False), scheme("b", dns_name="other")], None) is None


@given(st.lists(st.sampled_from([("Ready", "up"), ("Error", "one"), ("Error", "two")]), min_size=1, max_size=8))
def test_conditions_move_only_when_something_does(outcomes):
    conditions = []
    for now, (state, message) in enumerate(outcomes):
        before = {each["type"]: each for each in conditions}
        conditions = conditions_for(conditions, state, message, str(now))
        assert [each["type"] for each in conditions] == list({**before, state: None})
        for each in conditions:
            old = before.get(each["type"], {})
            expected = ("True", message) if each["type"] == state else ("False", old["message"])
            assert (each["status"], each["message"]) == expected
            assert (each["lastTransitionTime"] == str(now)) == (each["status"] != old.get("status"))
            assert (each["lastProbeTime"] == str(now)) == (expected != (old.get("status"), old.get("message")))


def test_of_an_inherited_list_the_last_of_each_type_stays():
    kinds = ["Error", "Ready", "Other", "Error", "Ready"]
    inherited = [
        {"type": kind, "status": "True", "reason": "Success", "message": str(number), "lastTransitionTime": "then"}
        for number, kind in enumerate(kinds)
    ]
    error, ready, other = conditions_for(inherited, "Ready", "4", "now")
    assert (error["status"], error["message"], error["lastTransitionTime"]) == ("False", "3", "now")
    assert (ready, other) == (inherited[4], inherited[2])


@pytest.mark.parametrize(
    ("reason", "deleting", "prefix"),
    [(NO_BALANCER, False, ""), (NO_CLIENT, False, ""), ("", False, CANNOT), (NO_CLIENT, True, HELD_UP)],
)
def test_messages(reason, deleting, prefix):
    assert message_for(Problem("step", "failed", reason, "why"), deleting=deleting) == f"{prefix}why"


def test_served_namespaces():
    assert APISchemeSettings().serves("any")
    limited = APISchemeSettings(apischeme_namespaces="a, b")
    assert [limited.serves(name) for name in ("a", "b", "c")] == [True, True, False]
    with pytest.raises(ValidationError, match="'a b' is not the name of a namespace"):
        APISchemeSettings(apischeme_namespaces="a b")
