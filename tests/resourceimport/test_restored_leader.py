"""A leader that gets its imports back one at a time must not empty the member."""

import pytest

from perdure import annotations_of, labels_of
from perdure.apis.antrea import RESOURCE_IMPORT, SERVICE_IMPORT
from perdure.apis.builtin import ENDPOINTS, EVENT, SERVICE
from perdure.testing import eventually
from tests.resourceimport.looks import imported
from tests.resourceimport.objects import LEADER_NAMESPACE, endpoints_import, resource_import, service_import

HELD, IMPORT_UID = "perdure.io/held", "perdure.io/import-uid"


def objects(cluster, ns):
    return [obj for kind in (SERVICE, SERVICE_IMPORT, ENDPOINTS) for obj in cluster.list(kind, ns)]


def held(cluster, ns):
    return {
        obj["metadata"]["name"].removeprefix("antrea-mc-") for obj in objects(cluster, ns) if HELD in labels_of(obj)
    }


def publish(cluster, leader, imports, count):
    for each in imports:
        leader.apply(each)
    return eventually(lambda: len(found := imported(cluster)) == count and found)


def restore(cluster, leader, ns, manifest):
    """Waits until the member knows the import again."""
    uid = leader.apply(manifest)["metadata"]["uid"]
    eventually(lambda: uid in [annotations_of(obj).get(IMPORT_UID) for obj in objects(cluster, ns)])


def wipe(leader):
    leader.request("DELETE", leader.path(RESOURCE_IMPORT, namespace=LEADER_NAMESPACE))


def test_one_import_at_a_time_and_across_a_restart(cluster, leader, operator, ns):
    imports = [service_import(ns, f"s{number}") for number in range(7)]
    before = publish(cluster, leader, imports, 14)
    operator.stop()
    wipe(leader)
    operator.start()
    for each in imports[:3]:
        restore(cluster, leader, ns, each)
    operator.kill()
    leader.apply(imports[3])
    operator.start()
    restore(cluster, leader, ns, imports[4])
    eventually(lambda: held(cluster, ns) == {"s5", "s6"})
    assert imported(cluster) == before
    told = {event["involvedObject"]["name"] for event in cluster.list(EVENT, ns) if event["reason"] == "LeaderChanged"}
    assert told >= {"antrea-mc-s5", "antrea-mc-s6"}

    # What is back is an ordinary import again, and the rest stays held.
    leader.delete(imports[0])
    eventually(lambda: len(imported(cluster)) == 12)
    assert held(cluster, ns) == {"s5", "s6"}
    for kind in (SERVICE, SERVICE_IMPORT):
        for obj in cluster.list(kind, ns, labels={HELD: "true"}):
            cluster.delete(obj)


@pytest.mark.parametrize(("first", "services"), [("old", 2), ("new", 6), ("unrelated", 6)])
def test_a_restore_that_began_while_the_operator_was_down(cluster, leader, operator, ns, first, services):
    imports = [service_import(ns, f"s{number}") for number in range(services)]
    before = publish(cluster, leader, imports, 2 * services)
    operator.stop()
    wipe(leader)
    label = resource_import(f"{ns}-label", kind="LabelIdentity", labelIdentity={"id": 7, "label": "ns:env=prod"})
    leader.apply({"old": imports[0], "new": endpoints_import(ns, "new"), "unrelated": label}[first])
    operator.start()
    eventually(lambda: len(held(cluster, ns)) == services - (first == "old"), 30)
    for each in reversed(imports):
        restore(cluster, leader, ns, each)
    eventually(lambda: not held(cluster, ns))
    assert imported(cluster).items() >= before.items()


def test_deletions_that_were_missed_are_followed_however_many_and_down_to_the_last(cluster, leader, operator, ns):
    imports = [service_import(ns, f"s{number}") for number in range(7)]
    publish(cluster, leader, imports, 14)
    for gone, left in ((imports[:-1], 2), (imports[-1:], 0)):
        operator.stop()
        for each in gone:
            leader.delete(each)
        operator.start()
        eventually(lambda left=left: len(imported(cluster)) == left)
