import json
import threading
from dataclasses import replace

import pytest

from activities.apischeme.cloud import (
    AtName,
    BadConfiguration,
    Balancer,
    ChangedMeanwhile,
    Connector,
    NeedsPerson,
    NoBalancer,
    NoLongerWanted,
    Passing,
    Unanswered,
    Zone,
)
from activities.apischeme.cloud import gcp as provider
from tests.apischeme.clouds.cluster import GCP, NAME, service, wanted
from tests.apischeme.clouds.gcp_stub import rrset

IP, OTHER = "192.0.2.1", "192.0.2.2"
BALANCER = Balancer((IP,))
INNER = Zone("private", "inner", "fleet")


@pytest.fixture
def cloud(gcp):
    return connect(gcp)


def connect(gcp, **platform):
    return Connector().connect(replace(GCP, **platform), gcp.secret())


def test_balancers(gcp, cloud):
    assert cloud.find_balancer(service()) is NoBalancer.NOT_READY
    assert cloud.find_balancer(service({"ip": ""}, {"hostname": "lb.example"})) is NoBalancer.NOT_READY
    assert gcp.calls == []
    assert cloud.find_balancer(service({"ip": IP})) is NoBalancer.DELETED

    gcp.page_size = 2
    gcp.rules = [*(f"198.51.100.{i}" for i in range(5)), IP]
    assert cloud.find_balancer(service({"ip": IP}, {"ip": OTHER}, {"ip": IP})) == Balancer((IP, OTHER))
    assert cloud.find_balancer(service({"ip": OTHER}, {"ip": IP})) is NoBalancer.DELETED
    assert cloud.find_balancer(service({"ip": "2001:db8::"}, {"ip": IP})) == BALANCER
    with pytest.raises(NeedsPerson, match="no IPv4 address"):
        cloud.find_balancer(service({"ip": "2001:db8::"}))

    gcp.answer("forwardingRules", 200, json.dumps({"items": [{"IPAddresses": [OTHER, IP]}]}))
    assert cloud.find_balancer(service({"ip": IP})) == BALANCER


@pytest.mark.parametrize(
    ("status", "body", "error"),
    [
        (404, '{"error": {"errors": [{"reason": "notFound"}]}}', NeedsPerson),
        (403, '{"error": {"details": [{"reason": "RATE_LIMIT_EXCEEDED"}]}}', Passing),
        (302, "", NeedsPerson),
        (502, "<html>", Passing),
        (200, "<html>", Passing),
        (200, '{"warning": {"code": "PARTIAL_SUCCESS"}}', Passing),
        (200, '{"nextPageToken": "again"}', Passing),
        (0, "", Passing),
    ],
)
def test_a_failed_list_is_never_a_deleted_rule(gcp, cloud, status, body, error):
    gcp.sets("inner").append(rrset(NAME, "A", IP))
    gcp.answer("forwardingRules", status, body)
    with pytest.raises(error):
        cloud.find_balancer(service({"ip": IP}))
    with pytest.raises(error):
        cloud.is_abandoned(cloud.read(INNER, NAME).a, was_ready=True)


def test_publish_repair_and_delete_leave_other_types(gcp, cloud):
    gcp.page_size = 1
    others = [rrset(NAME, "TXT", "keep"), rrset(NAME, "AAAA", "2001:db8::1"), rrset("x." + NAME, "A", OTHER)]
    gcp.sets("inner").extend(others)
    for seen in cloud.survey(NAME).found:
        cloud.delete(seen, wanted)
        assert not cloud.is_right(seen.a, BALANCER)
        cloud.write(seen, BALANCER, wanted)
    assert (gcp.sets("inner"), gcp.sets("outer")) == ([*others, rrset(NAME, "A", IP)], [rrset(NAME, "A", IP)])
    assert len(gcp.called("changes")) == 2

    for drift in (rrset(NAME, "A", IP, ttl=300), rrset(NAME, "A", IP, OTHER), rrset(NAME, "A", OTHER)):
        gcp.sets("inner")[-1] = drift
        seen = cloud.read(INNER, NAME)
        assert not cloud.is_right(seen.a, BALANCER)
        cloud.write(seen, BALANCER, wanted)
        assert json.loads(gcp.called("changes")[-1].body)["deletions"] == [drift]
        assert cloud.is_right(cloud.read(INNER, NAME).a, BALANCER)

    for seen in cloud.survey(NAME).found:
        cloud.delete(seen, wanted)
    assert (gcp.sets("inner"), gcp.sets("outer")) == (others, [])


def test_addresses_are_compared_as_sets(gcp, cloud):
    gcp.sets("inner").append(rrset(NAME, "A", OTHER, IP))
    record = cloud.read(INNER, NAME).a
    assert cloud.is_right(record, Balancer((IP, OTHER)))
    assert record.points_at([IP, OTHER, "192.0.2.3"])
    assert not record.points_at([IP])


def test_what_blocks_a_name(gcp, cloud):
    gcp.sets("inner").append(rrset(NAME, "CNAME", "theirs.example."))
    gcp.sets("outer").append(rrset(NAME, "A", routingPolicy={"wrr": {"items": [{"weight": 1, "rrdatas": [IP]}]}}))
    assert [(seen.a, seen.blocker) for seen in cloud.survey(NAME).found] == [
        (None, "a CNAME record"),
        (None, "a record set with a routing policy"),
    ]


@pytest.mark.parametrize(
    ("ttl", "rules", "was_ready", "abandoned"),
    [(30, [], True, True), (30, [], False, False), (300, [], True, False), (30, ["192.0.2.9", OTHER], True, False)],
)
def test_abandoned(gcp, cloud, ttl, rules, was_ready, abandoned):
    gcp.rules, gcp.page_size = rules, 1
    gcp.sets("inner").append(rrset(NAME, "A", IP, OTHER, ttl=ttl))
    assert cloud.is_abandoned(cloud.read(INNER, NAME).a, was_ready=was_ready) is abandoned


@pytest.mark.parametrize(
    ("then", "now", "status"),
    [
        ([], [rrset(NAME, "A", OTHER)], 409),
        ([rrset(NAME, "A", OTHER)], [rrset(NAME, "A", OTHER, ttl=60)], 412),
        ([rrset(NAME, "A", OTHER)], [], 404),
    ],
)
def test_a_stale_change_does_not_land(gcp, cloud, then, now, status):
    gcp.sets("inner")[:] = then
    seen = cloud.read(INNER, NAME)
    gcp.sets("inner")[:] = now
    with pytest.raises(ChangedMeanwhile):
        cloud.write(seen, BALANCER, wanted)
    if then:
        with pytest.raises(ChangedMeanwhile):
            cloud.delete(seen, wanted)
    assert {call.status for call in gcp.called("changes")} == {status}
    assert gcp.sets("inner") == now
    cloud.write(cloud.read(INNER, NAME), BALANCER, wanted)
    assert gcp.sets("inner") == [rrset(NAME, "A", IP)]


@pytest.mark.parametrize(
    ("status", "reason", "error", "attempts"),
    [
        (429, "rateLimitExceeded", Passing, 3),
        (403, "rateLimitExceeded", Passing, 3),
        (500, "backendError", Unanswered, 1),  # It may still land, so it is not sent twice.
        (503, "backendError", Passing, 3),
        (401, "authError", NeedsPerson, 1),
        (403, "forbidden", NeedsPerson, 1),
        (403, "quotaExceeded", NeedsPerson, 1),
        (400, "invalid", NeedsPerson, 1),
    ],
)
def test_errors(gcp, cloud, status, reason, error, attempts):
    gcp.fail("changes", status, reason)
    gcp.fail("rrsets", status, reason)
    with pytest.raises(error) as caught:
        cloud.write(AtName(INNER, NAME), BALANCER, wanted)
    assert str(caught.value) == f"dns.changes.create in private zone inner: HTTP {status} {reason}"
    assert len(gcp.called("changes")) == attempts
    with pytest.raises(error):
        cloud.survey(NAME)


def test_a_throttled_change_is_sent_again_only_while_wanted(gcp, cloud, pauses):
    gcp.fail("changes", 429, "rateLimitExceeded", times=2)
    with pytest.raises(NoLongerWanted):
        cloud.write(AtName(INNER, NAME), BALANCER, lambda: not pauses)
    assert gcp.sets("inner") == []
    cloud.write(AtName(INNER, NAME), BALANCER, wanted)
    assert [call.status for call in gcp.called("changes")] == [429, 429, 200]


def test_a_silent_server_times_out(gcp, cloud, monkeypatch):
    monkeypatch.setattr(provider, "READ_TIMEOUT", 0.05)
    over = threading.Event()
    gcp.before("rrsets", over.wait, times=None)
    try:
        with pytest.raises(Passing, match="no answer"):
            cloud.survey(NAME)
    finally:
        over.set()


def test_unset_missing_and_repeated_zones(gcp):
    def survey(**zones):
        result = connect(gcp, **zones).survey(NAME)
        return [seen.zone.id for seen in result.found], result.missing

    assert survey(public_zone="") == (["inner"], ())
    assert survey(public_zone="projects/fleet/managedZones/inner") == (["inner"], ())
    assert survey(private_zone="gone") == (["outer"], ("the private zone gone does not exist in project fleet",))
    assert survey(private_zone="", public_zone="") == ([], ("DNS cluster names neither a private nor a public zone",))


def test_zone_ids_stay_text(gcp):
    gcp.add_zone("a b?c#d%2F", "fleet.example.", project="corp.example:host")
    cloud = connect(gcp, private_zone="", public_zone="projects/corp.example:host/managedZones/a b?c#d%2F")
    cloud.write(cloud.survey(NAME).found[0], BALANCER, wanted)
    assert gcp.sets("a b?c#d%2F", project="corp.example:host") == [rrset(NAME, "A", IP)]
    for bad in ("projects/fleet/inner", "..", "projects/./managedZones/inner"):
        with pytest.raises(BadConfiguration):
            connect(gcp, private_zone=bad).survey(NAME)


def test_endpoint_overrides(gcp, monkeypatch):
    variable = "CLOUDSDK_API_ENDPOINT_OVERRIDES_DNS"
    monkeypatch.setenv(variable, gcp.url + "/")
    assert len(connect(gcp).survey(NAME).found) == 2

    monkeypatch.setenv(variable, gcp.url + "/wrong/")
    with pytest.raises(NeedsPerson, match="HTTP 404"):  # Not a missing zone, which would let a deletion finish.
        connect(gcp).survey(NAME)

    monkeypatch.setenv(variable, "127.0.0.1:1")
    with pytest.raises(BadConfiguration, match=variable):
        connect(gcp)
