"""What API servers, and the networks in front of them, do to a watch."""

import shutil

import pytest

from perdure.apis.builtin import CONFIG_MAP, CRD
from perdure.testing import consistently, eventually
from perdure.testing.proxy import Proxy
from tests.support.rig import Rig
from tests.support.widgets import Widget


@pytest.fixture(scope="module")
def proxy(cluster):
    with Proxy(cluster) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def behind(lab, proxy):
    with Rig(lab) as rig:
        rig.start("--kubeconfig", proxy.kubeconfig, "--watch-timeout", "2s")
        yield rig


def test_a_watch_that_goes_silent_without_closing_is_replaced(behind, proxy):
    eventually(lambda: any(call.open for call in proxy.requests(verb="watch", resource="widgets")))
    with proxy.silence(resource="widgets", times=1) as silence:
        eventually(lambda: silence.hits)
        behind.settle("unheard")


def test_events_lost_before_a_410_are_made_up_for(behind, proxy):
    behind.settle("missed", data={"a": "1"})
    with proxy.skip(resource="configmaps") as skip:
        behind.cluster.delete(CONFIG_MAP, "missed", behind.namespace)
        eventually(lambda: skip.events)
    eventually(lambda: behind.data("missed") == {"a": "1"})


@pytest.mark.parametrize("verb", ["watch", "create"])
def test_a_429_is_waited_out_as_told(behind, proxy, verb):
    name = f"throttled-{verb}"
    with proxy.answer(429, headers={"Retry-After": "1"}, times=1, verb=verb, resource="configmaps") as rule:
        behind.settle(name)
        refused = eventually(lambda: rule.hits)[0]
    calls = eventually(lambda: proxy.requests(verb=verb, resource="configmaps", when=lambda c: c.began > refused.began))
    assert calls[0].began - refused.began >= 1
    assert not any(each.problems for each in behind.state(name).passes)


def test_a_list_whose_continue_token_expires_starts_again(behind, proxy):
    behind.settle("paged", data={"a": "1"})
    uid = behind.child("paged")["metadata"]["uid"]
    page = {"metadata": {"resourceVersion": "1", "continue": "token"}, "items": []}
    with (
        proxy.answer(410, times=1, verb="list", resource="configmaps", when=lambda c: "continue" in c.query) as expiry,
        proxy.answer(200, page, times=1, verb="list", resource="configmaps"),
    ):
        creations = len(proxy.requests(verb="create", resource="configmaps"))
        eventually(lambda: proxy.expire(resource="configmaps"))
        eventually(lambda: expiry.hits)
    behind.settle("paged", data={"a": "2"})
    assert behind.child("paged")["metadata"]["uid"] == uid
    assert len(proxy.requests(verb="create", resource="configmaps")) == creations


def test_a_deleted_parent_that_lingers_in_the_cache_gets_no_new_child(behind, proxy):
    behind.settle("lingering")
    behind.idle("lingering")
    with proxy.silence(resource="widgets"):
        behind.delete("lingering")
        behind.patch("lingering", finalizers=[])
        behind.cluster.delete(CONFIG_MAP, "lingering", behind.namespace)
        eventually(lambda: not behind.run("lingering"))
    assert len(proxy.requests(verb="create", resource="configmaps", name="lingering")) == 1


def test_a_parent_that_is_deleted_without_its_children_does_not_take_them_back(behind, proxy):
    behind.settle("orphaning", owned=True)
    path = behind.cluster.path(Widget.KIND, "orphaning", behind.namespace)

    def adoptions():
        return proxy.requests(verb="patch", resource="configmaps", name="orphaning")

    with proxy.silence(resource="widgets"):
        behind.cluster.request("DELETE", path, {"propagationPolicy": "Orphan"})
        eventually(lambda: adoptions() or not behind.get("orphaning"))
    assert adoptions() == []


def test_a_failed_read_is_not_taken_for_absence(rig, proxy):
    with rig.start():
        rig.settle("guarded")
    rig.delete("guarded")
    with proxy.answer(403, verb="list", resource="configmaps", namespace=rig.namespace):
        operator = rig.start("--kubeconfig", proxy.kubeconfig, wait=False)
        eventually(lambda: "cannot list configmaps" in rig.condition("guarded").get("message", ""))
        assert "cannot list configmaps" in operator.probe("readyz")[1]
        consistently(lambda: rig.get("guarded") and operator.probe("healthz")[0] == 200, 1)
    eventually(lambda: not rig.get("guarded") and not rig.child("guarded"))


def test_a_crd_that_comes_after_the_start_and_is_then_installed_again(lab):
    with Rig(lab, lab.remote()) as rig:

        def remove():
            rig.cluster.delete(CRD, Widget.KIND.resource)
            eventually(lambda: not rig.cluster.get(CRD, Widget.KIND.resource), 60)

        remove()
        operator = rig.start("--kubeconfig", rig.cluster.kubeconfig, wait=False)
        eventually(lambda: "is its CRD installed?" in operator.probe("readyz")[1])
        rig.cluster.install([Widget.crd()])
        rig.settle("first")
        remove()
        assert rig.child("first") is None
        rig.cluster.install([Widget.crd()])
        rig.settle("second")
        eventually(lambda: operator.probe("readyz")[0] == 200)
        rig.delete("second")
        eventually(lambda: not rig.get("second"))


def test_a_cluster_that_is_restored_from_an_older_backup_is_followed(rig):
    lab, data, backup = rig.lab, rig.lab.dir / "etcd", rig.outside / "backup"
    servers = [each for name, each in lab.processes.items() if name.endswith("-apiserver") and each.running]

    def while_stopped(work):
        for each in servers:
            each.kill()
        lab.etcd.stop()
        try:
            work()
        finally:
            for each in (lab.etcd, *servers):
                each.start()

    def restore():
        shutil.rmtree(data)
        backup.rename(data)

    rig.start()
    rig.settle("old", data={"a": "1"})
    while_stopped(lambda: shutil.copytree(data, backup))
    for number in range(300):  # so that the restored server is far behind what the watches and the workflow have seen
        rig.apply("old", data={"a": f"lost-{number}"})
    eventually(lambda: rig.ready("old"))
    while_stopped(restore)
    rig.settle("old", data={"a": "2"})
    rig.settle("new")
    assert rig.data("old") == {"a": "2"}
