"""The etcd example, with real members and a client that writes throughout. `make chaos ARGS=etcd` tries every fault."""

import base64
import re

import pytest

from examples.etcd.resource import Etcd, EtcdV1
from perdure.lab import ApiError
from perdure.objects.amounts import QUANTITY_PATTERN
from perdure.testing import check_versions, consistently, eventually
from perdure_demo.etcd import NEW, OLD
from tests.examples.etcd import PATIENCE
from tests.support import manifest


def test_an_upgrade_outlives_the_operator_and_stops_no_leader(store, etcd_operator):
    before = store.written()
    store.set(version=NEW)
    eventually(store.stopped, PATIENCE)
    etcd_operator.kill()
    etcd_operator.start()
    assert store.kit.ended(store.manifest, "upgrade", PATIENCE, hurry=True).outcome == "succeeded"
    assert (store.versions(), sorted(store.stopped()), store.harm()) == ([NEW] * 3, ["a", "b", "c"], [])
    for letter in "abc":
        log = store.node.lab.processes[f"{store.key.namespace}.store-main-{letter}-0"].log()
        assert "skipped leadership transfer for stopping non-leader member" in log
    (backup,) = store.backups()
    assert before <= store.in_backup(backup)


def test_a_rollback_takes_no_member_down_while_another_is(store):
    store.set(version=NEW, upgrades={"soak": "0s"})
    store.kit.at(store.manifest, "finish", PATIENCE)
    assert store.versions() == [OLD, NEW, NEW]
    first, second = store.stopped()
    store.report(first, ready=False)  # healthy, but the Service sends it no clients
    store.kit.abort(store.manifest, "upgrade")
    eventually(lambda: f"{store.pod(second).key.name} is not replaced until" in store.says(), PATIENCE)
    store.pod(first).crash()
    eventually(lambda: "waiting" in store.container(first)["state"], PATIENCE)
    store.report(first, ready=True)  # down, but its node has not said so
    consistently(lambda: store.stopped() == [first, second, first], 3)
    store.written()
    store.report(first, ready=False)
    store.pod(first).recover()
    assert store.kit.ended(store.manifest, "upgrade", PATIENCE).outcome == "aborted"
    assert (store.versions(), store.stopped(), store.harm()) == ([OLD] * 3, [first, second] * 2 + [first], [])


def test_the_checks_notice_a_lost_write_and_a_lost_quorum(store):
    key = base64.b64encode(min(store.written()).encode()).decode()
    assert store.harm() == []
    store.node.ask(store.pod("a").key, "/v3/kv/deleterange", {"key": key})
    for letter in "ab":
        store.pod(letter).crash()
    for letter in "ab":
        store.pod(letter).recover()
    assert store.harm() == ["1 acknowledged writes are lost", "quorum was lost, with 1 serving"]


def test_both_versions_are_served_and_a_name_that_cannot_work_is_refused(etcd_operator, cluster, ns):
    check_versions(Etcd, where=lambda it: re.fullmatch(QUANTITY_PATTERN, it.spec.storage))
    spec = {"image": "etcd", "version": NEW, "upgrades": {"soakSeconds": 90}}
    suspended = {"annotations": {"perdure.io/suspend": "true"}}
    cluster.create(manifest(EtcdV1.KIND, "old", ns, suspended, spec=spec))
    assert cluster.get(Etcd.KIND, "old", ns)["spec"]["upgrades"] == {"soak": "1m30s", "timeout": "10m"}
    with pytest.raises(ApiError, match="storage cannot be changed"):
        cluster.patch(EtcdV1.KIND, "old", ns, {"spec": {"storage": "1Gi"}})
    with pytest.raises(ApiError, match="at most 52 characters"):
        cluster.create(manifest(EtcdV1.KIND, "x" * 46, ns, spec=spec))
    cluster.delete(Etcd.KIND, "old", ns)
