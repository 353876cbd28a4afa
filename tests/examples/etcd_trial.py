"""The slower tests of the etcd example, which `make trial` runs."""

from perdure.apis.builtin import JOB, POD
from perdure.testing import eventually
from perdure_demo.etcd import BAD, OLD
from tests.examples.etcd import PATIENCE


def test_a_bad_version_rolls_itself_back_and_backups_go_on(store):
    store.set(version=BAD, backups={"schedule": "0 3 * * *", "keep": 2})
    eventually(lambda: "CrashLoopBackOff" in store.says(), PATIENCE)
    (letter,) = store.stopped()
    store.kit.time_out(store.manifest, f"upgrade-{letter}")
    assert store.kit.ended(store.manifest, "upgrade", PATIENCE).outcome == "failed"
    assert (store.versions(), store.stopped(), store.harm()) == ([OLD] * 3, [letter], [])

    (first,), before = store.backups(), store.written()
    for _ in range(2):
        store.kit.skip(store.manifest, 86400, PATIENCE)
        assert store.kit.ended(store.manifest, "backup", PATIENCE).outcome == "succeeded"
    assert len(store.backups()) == 2 and first not in store.backups()
    assert all(before <= store.in_backup(name) for name in store.backups())


def test_a_restore_needs_no_quorum_writes_over_nothing_and_can_be_taken_back(store):
    before = store.written()
    store.kit.start(store.manifest, "backup")
    store.kit.ended(store.manifest, "backup", PATIENCE)
    (backup,), later = store.backups(), store.written()
    claims = store.claims()

    for data, why in (
        ({"backup": backup}, "is not written over"),
        ({"name": "x", "backup": "no"}, "no finished backup"),
    ):
        store.set(data=data)
        assert why in store.kit.ended(store.manifest, "restore", PATIENCE).cause
    assert (store.claims(), store.harm()) == (claims, [])

    for letter in "ab":
        store.pod(letter).crash()
    store.set(data={"name": "second", "backup": backup})
    store.kit.approve(store.manifest, "switch", PATIENCE)
    assert store.kit.ended(store.manifest, "restore", PATIENCE).outcome == "succeeded"
    eventually(lambda: len(store.cluster.list(POD, store.key.namespace)) == 3, PATIENCE)
    assert not store.cluster.list(JOB, store.key.namespace)
    assert not before & store.lost() and max(later) in store.lost()

    store.set(data={"name": "main", "backup": None})
    store.kit.approve(store.manifest, "switch", PATIENCE)
    assert store.kit.ended(store.manifest, "restore", PATIENCE).outcome == "succeeded"
    assert not later & store.lost()
