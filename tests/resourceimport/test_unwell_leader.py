"""A leader that is away, unwell or empty must not empty the member."""

from contextlib import ExitStack

from perdure import labels_of
from perdure.apis.antrea import RESOURCE_IMPORT, TIER
from perdure.apis.builtin import ENDPOINTS, SERVICE
from perdure.testing import eventually
from tests.resourceimport.looks import imported, logged, ports
from tests.resourceimport.objects import (
    LEADER_NAMESPACE,
    SERVICE_MARKER,
    endpoints_import,
    policy_import,
    service_import,
)
from tests.support import HANG_UP, manifest, refuse


def test_only_a_successful_answer_deletes_even_when_the_watch_saw_the_import_go(cluster, leader, proxy, operator, ns):
    refusals = (401, 403, 404, 500, 503, HANG_UP)
    imports = {refusal: leader.apply(endpoints_import(ns, f"s{refusal}")) for refusal in refusals}
    tier = cluster.create(manifest(TIER, ns, spec={"priority": 20}))
    leader.apply(policy_import(ns, tier=ns))
    before = eventually(lambda: len(found := imported(cluster)) == len(refusals) + 1 and found)

    with ExitStack() as stack:
        earlier = None
        for refusal, published in imports.items():
            rule = stack.enter_context(refuse(proxy, refusal))
            if earlier:
                earlier.lift()  # only now, or a request could get through between the two
            leader.delete(published)
            eventually(lambda refusal=refusal: logged(operator, f"{ns}/antrea-mc-s{refusal}", "in the leader cluster"))
            assert rule.hits
            earlier = rule
        cluster.delete(tier)
        eventually(lambda: logged(operator, f"{ns}-policy", "in the leader cluster"))
        assert imported(cluster) == before

    eventually(lambda: not imported(cluster))


def test_the_member_is_repaired_from_what_the_leader_last_said(cluster, leader, proxy, ns):
    leader.apply(service_import(ns))
    eventually(lambda: len(imported(cluster)) == 2)
    with proxy.drop_request():
        cluster.delete(SERVICE, "antrea-mc-web", ns)
        eventually(lambda: ports(cluster, ns) == [80])


def test_deletions_seen_on_the_watch_are_not_held_back(cluster, leader, ns):
    for number in range(6):
        leader.apply(service_import(ns, f"s{number}"))
    eventually(lambda: len(imported(cluster)) == 12)
    leader.request("DELETE", leader.path(RESOURCE_IMPORT, namespace=LEADER_NAMESPACE))
    eventually(lambda: not imported(cluster))


def test_a_start_without_the_leader_and_then_with_an_empty_one(cluster, leader, proxy, operator, ns):
    def leave(name):
        return cluster.create(manifest(ENDPOINTS, f"antrea-mc-{name}", ns, {"annotations": {SERVICE_MARKER: "true"}}))

    def held(name):
        return logged(operator, f"{ns}/{name}", "--allow-empty-leader")

    operator.stop()
    leader.request("DELETE", leader.path(RESOURCE_IMPORT, namespace=LEADER_NAMESPACE))
    leftovers = [leave(f"{number:02}") for number in range(11)]
    before = imported(cluster)
    with proxy.drop_request() as away:
        operator.start()
        eventually(lambda: len(away.hits) >= 3)
        assert imported(cluster) == before

    eventually(lambda: all(held(key.name) for key in before))
    assert imported(cluster) == before

    # The first import ends the hold only for its own object.
    leader.apply(endpoints_import(ns, "00"))
    eventually(lambda: "perdure.io/held" not in labels_of(cluster.get(leftovers[0])))
    assert imported(cluster) == before
    leader.delete(endpoints_import(ns, "00"))
    eventually(lambda: not cluster.get(leftovers[0]))
    assert len(imported(cluster)) == 10

    operator.stop()
    for number in range(11):
        leave(f"more-{number}")
    operator.env["PERDURE_ALLOW_EMPTY_LEADER"] = "true"
    try:
        operator.start()
        eventually(lambda: not imported(cluster))
    finally:
        operator.stop()
        del operator.env["PERDURE_ALLOW_EMPTY_LEADER"]
