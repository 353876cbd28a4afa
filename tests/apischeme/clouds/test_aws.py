import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from activities.apischeme.cloud import (
    AtName,
    Balancer,
    ChangedMeanwhile,
    Connector,
    NeedsPerson,
    NoBalancer,
    NoLongerWanted,
    Passing,
    Unanswered,
    Zone,
    ZoneGone,
    aws_credentials,
    status_targets,
)
from tests.apischeme.clouds.aws_stub import ALIAS_ZONE, CHANGE, alias, plain
from tests.apischeme.clouds.cluster import AWS, NAME, UID, service, wanted

LB = "a0f1e2d3c4b5a69788796a5b4c3d2e1f"
HOST = f"{LB}-17.us-east-1.elb.amazonaws.com"
BALANCER = Balancer((HOST,), ALIAS_ZONE)


@pytest.fixture
def cloud(aws):
    return Connector().connect(AWS, aws.secret())


@pytest.fixture
def zone(aws):
    return Zone("private", aws.private)


def test_balancers(aws, cloud):
    assert cloud.find_balancer(service()) is NoBalancer.NOT_READY
    assert cloud.find_balancer(service({"hostname": HOST})) is NoBalancer.DELETED
    for v2 in (False, True):
        host = aws.add_balancer(UID, v2=v2)
        assert cloud.find_balancer(service()) == Balancer((host,), ALIAS_ZONE)


@pytest.mark.parametrize("operation", ["DescribeLoadBalancers", "DescribeLoadBalancersV2"])
def test_a_failed_look_up_is_never_a_deleted_balancer(aws, cloud, zone, operation):
    aws.sets(zone.id).append(alias(NAME, HOST))
    record = cloud.read(zone, NAME).a
    for fault, error in [
        (lambda: aws.fail(operation, 403, "AccessDenied"), NeedsPerson),
        (lambda: aws.fail(operation, 503, "ServiceUnavailable"), Passing),
        (lambda: aws.answer(operation, 404, "<html>no</html>"), NeedsPerson),
        (lambda: aws.answer(operation, 200, "<html>hello</html>"), Passing),
        (lambda: aws.answer(operation, 200, "hello"), Passing),
        (lambda: aws.answer(operation, 200, "<R><DescribeLoadBalancersResult/></R>"), Passing),
        (lambda: aws.hang_up(operation), Passing),
    ]:
        fault()
        with pytest.raises(error):
            cloud.find_balancer(service({"hostname": HOST}))
        with pytest.raises(error):
            cloud.is_abandoned(record, was_ready=True)
        aws.heal()


def test_publish_and_delete(aws, cloud):
    text = plain(NAME, "TXT", '"keep"')
    aws.sets(aws.public).append(text)
    survey = cloud.survey(NAME)
    assert [(seen.zone.id, seen.a, seen.blocker) for seen in survey.found] == [
        (aws.private, None, None),
        (aws.public, None, None),
    ]
    for seen in survey.found:
        cloud.delete(seen, wanted)
    assert aws.called(CHANGE) == []

    for seen in survey.found:
        cloud.write(seen, BALANCER, wanted)
    assert (aws.sets(aws.private), aws.sets(aws.public)) == ([alias(NAME, HOST)], [text, alias(NAME, HOST)])
    assert b"<Comment>RH API Endpoint</Comment>" in aws.called(CHANGE)[0].body

    for seen in cloud.survey(NAME).found:
        cloud.delete(seen, wanted)
    assert (aws.sets(aws.private), aws.sets(aws.public)) == ([], [text])


def test_which_records_are_right(aws, cloud, zone):
    assert not cloud.is_right(None, BALANCER)
    for stored, right, ours in [
        (alias(NAME, HOST), True, True),
        (alias(NAME, "dualstack." + HOST.upper()), True, True),
        (alias(NAME, HOST, EvaluateTargetHealth=True), False, True),
        (alias(NAME, HOST, HostedZoneId="ZOTHER"), False, True),
        (alias(NAME, "other." + HOST), False, False),
        (plain(NAME, "A", "192.0.2.1"), False, False),
    ]:
        aws.sets(zone.id)[:] = [stored]
        record = cloud.read(zone, NAME).a
        assert cloud.is_right(record, BALANCER) is right, stored
        assert record.points_at(status_targets(service({"hostname": HOST.upper()}))) is ours, stored


def test_which_records_are_abandoned(aws, cloud, zone):
    def abandoned(stored):
        aws.sets(zone.id)[:] = [stored]
        return cloud.is_abandoned(cloud.read(zone, NAME).a, was_ready=False)

    for host in (HOST, f"dualstack.internal-{HOST}", f"{LB}.elb.us-east-1.amazonaws.com"):
        assert abandoned(alias(NAME, host)), host
    for host in (HOST.replace("us-east-1", "us-west-2"), f"{LB}0-1.us-east-1.elb.amazonaws.com", "b" + HOST[1:]):
        assert not abandoned(alias(NAME, host)), host
    assert not abandoned(plain(NAME, "A", "192.0.2.1"))
    for v2 in (False, True):
        assert not abandoned(alias(NAME, aws.add_balancer(UID, v2=v2)))


def test_delete_repeats_every_stored_value(aws, cloud, zone):
    odd = alias(NAME, "dualstack." + HOST, EvaluateTargetHealth=True) | {"HealthCheckId": "check"}
    for stored in (odd, plain(NAME, "A", "192.0.2.1", "192.0.2.2")):
        aws.sets(zone.id).append(stored)
        cloud.delete(cloud.read(zone, NAME), wanted)
        assert aws.sets(zone.id) == []


def test_a_change_that_no_longer_fits_is_not_success(aws, cloud, zone):
    aws.sets(zone.id).append(alias(NAME, HOST))
    seen = cloud.read(zone, NAME)
    for now in ([alias(NAME, "theirs.example")], []):
        aws.sets(zone.id)[:] = now
        with pytest.raises(ChangedMeanwhile, match="values do not match"):
            cloud.delete(seen, wanted)
        assert aws.sets(zone.id) == now
    aws.sets(zone.id).append(plain(NAME, "CNAME", "theirs.example."))
    with pytest.raises(ChangedMeanwhile, match="conflicting"):
        cloud.write(seen, BALANCER, wanted)
    assert cloud.read(zone, NAME).blocker == "a CNAME record"


def test_records_are_paged_until_the_name_changes(aws, cloud, zone):
    aws.page_size = 2
    weighted = [plain(NAME, "AAAA", "2001:db8::1", SetIdentifier=f"w{i}", Weight=1) for i in range(4)]
    neighbours = [alias(f"{label}.blue.fleet.example.", "theirs.example") for label in ("api", "x.rh-api", *"stuvw")]
    aws.sets(zone.id).extend([alias(NAME, HOST), *weighted, *neighbours])
    seen = cloud.read(zone, NAME)
    assert (seen.a.targets, seen.blocker) == ({HOST}, "a record set with a routing policy")
    assert [call.query.get("identifier") for call in aws.called("ListResourceRecordSets")] == [None, "w1", "w3"]
    assert cloud.read(zone, "r.blue.fleet.example.").a is None


def test_a_weighted_set_is_not_a_simple_one(aws, cloud, zone):
    aws.sets(zone.id).append(alias(NAME, HOST) | {"SetIdentifier": "one", "Weight": 1})
    assert cloud.read(zone, NAME) == AtName(zone, NAME, None, "a record set with a routing policy")


def test_zones_of_one_name_are_told_apart_across_pages(aws, cloud):
    aws.page_size = 2
    namesakes = [aws.add_zone("blue.fleet.example.") for _ in range(4)]
    for i in range(9):
        aws.add_zone(f"zz{i}.example.")
    assert cloud.zones() == ([Zone("private", aws.private), Zone("public", aws.public)], [])
    assert len(aws.called("ListHostedZonesByName")) == 4

    aws.add_zone("blue.fleet.example.", private=True)
    with pytest.raises(NeedsPerson, match=r"6 hosted zones are named .* spec\.privateZone\.id"):
        cloud.zones()
    for configured in (max(namesakes), f"/hostedzone/{max(namesakes)}"):
        told = Connector().connect(replace(AWS, private_zone=configured), aws.secret())
        assert told.zones()[0][0].id == max(namesakes)


def test_a_sole_zone_is_used_whatever_its_kind(aws):
    aws.zones[aws.private]["private"] = False
    assert Connector().connect(replace(AWS, private_zone="ZOTHER"), aws.secret()).zones()[0][0].id == aws.private


def test_a_missing_zone_leaves_the_other(aws, cloud, zone):
    del aws.zones[aws.private]
    aws.add_zone("green.fleet.example.", private=True)
    survey = cloud.survey(NAME)
    assert [seen.zone.id for seen in survey.found] == [aws.public]
    assert survey.missing == ("the private zone blue.fleet.example. does not exist",)
    with pytest.raises(ZoneGone):
        cloud.write(AtName(zone, NAME), BALANCER, wanted)


def test_a_zone_replaced_during_a_survey_is_looked_up_again(aws, cloud):
    aws.before("ListResourceRecordSets", lambda: aws.zones.update(ZNEW=aws.zones.pop(aws.private)))
    survey = cloud.survey(NAME)
    assert ([seen.zone.id for seen in survey.found], survey.missing) == (["ZNEW", aws.public], ())


def test_an_unreadable_listing_is_not_an_empty_one(aws, cloud):
    for operation in ("ListHostedZonesByName", "ListResourceRecordSets"):
        aws.answer(operation, 200, "<html>hello</html>")
        with pytest.raises(Passing, match="unreadable"):
            cloud.survey(NAME)
        aws.heal()


@pytest.mark.parametrize("code", ["Throttling", "PriorRequestNotComplete"])
def test_throttling_is_backed_off_with_jitter(aws, cloud, zone, pauses, code):
    aws.fail(CHANGE, 400, code, times=2)
    cloud.write(AtName(zone, NAME), BALANCER, wanted)
    assert aws.sets(zone.id) == [alias(NAME, HOST)]

    aws.fail(CHANGE, 400, code)
    with pytest.raises(Passing) as caught:
        cloud.write(AtName(zone, NAME), BALANCER, wanted)
    assert str(caught.value) == f"route53:ChangeResourceRecordSets in private zone {zone.id}: {code}"
    assert len(aws.called(CHANGE)) == 6
    assert len(set(pauses)) == 4


def test_what_needs_a_person_is_not_retried(aws, cloud):
    for status, code in [(403, "AccessDenied"), (403, "ExpiredToken"), (400, "InvalidInput")]:
        aws.fail(None, status, code, times=1)
        with pytest.raises(NeedsPerson, match=f"^route53:ListHostedZonesByName: {code}"):
            cloud.zones()
    assert len(aws.calls) == 3


def test_a_silent_server_times_out(aws, monkeypatch):
    monkeypatch.setattr(aws_credentials, "READ_TIMEOUT", 0.05)
    over = threading.Event()
    aws.before(None, over.wait, times=None)
    try:
        with pytest.raises(Passing, match="no answer"):
            Connector().connect(AWS, aws.secret()).zones()
    finally:
        over.set()


def test_a_change_withdrawn_during_back_off_is_not_sent_again(aws, cloud, zone, pauses):
    aws.fail(CHANGE, 400, "Throttling", times=1)
    with pytest.raises(NoLongerWanted):
        cloud.write(AtName(zone, NAME), BALANCER, lambda: not pauses)
    assert (len(aws.called(CHANGE)), aws.sets(zone.id)) == (1, [])


def test_a_write_without_an_answer_is_not_sent_again(aws, cloud, zone):
    for fault in (lambda: aws.hang_up(CHANGE, times=1), lambda: aws.answer(CHANGE, 503, "<html/>", times=1)):
        fault()
        with pytest.raises(Unanswered):
            cloud.write(AtName(zone, NAME), BALANCER, wanted)
    assert len(aws.called(CHANGE)) == 2


def test_changes_to_a_zone_take_turns_even_across_a_rotation(aws, cloud, zone):
    rotated = Connector().connect(AWS, aws.secret("AKIDSECOND"))
    arrived, release = threading.Event(), threading.Event()
    aws.before(CHANGE, lambda: (arrived.set(), release.wait(10)))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(cloud.write, AtName(zone, NAME), BALANCER, wanted)
        assert arrived.wait(10)
        late = Balancer(("late.example",), ALIAS_ZONE)
        second = pool.submit(rotated.write, AtName(zone, NAME), late, lambda: not release.is_set())
        rotated.write(AtName(Zone("public", aws.public), NAME), BALANCER, wanted)  # Another zone does not wait.
        release.set()
        first.result()
        with pytest.raises(NoLongerWanted):
            second.result()
    assert len(aws.called(CHANGE)) == 2
    assert aws.sets(zone.id) == [alias(NAME, HOST)]
