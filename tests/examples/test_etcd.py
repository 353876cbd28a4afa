"""The etcd example, with real members and a client that writes throughout. `make chaos ARGS=etcd` tries every fault."""

import base64

from perdure.testing import eventually
from perdure_demo.etcd import NEW, OLD
from tests.examples.etcd import PATIENCE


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
    store.set(version=NEW, upgrades={"soakSeconds": 0})
    store.kit.at(store.manifest, "finish", PATIENCE)
    assert store.versions() == [OLD, NEW, NEW]
    first, second = store.stopped()
    store.pod(first).crash()
    store.kit.abort(store.manifest, "upgrade")
    eventually(lambda: f"{store.pod(second).key.name} is not replaced until" in store.says(), PATIENCE)
    store.written()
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
