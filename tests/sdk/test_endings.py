"""Jobs that expire, and owners that are deleted in the foreground."""

import pytest

from perdure import annotations_of, dig, terminating, timestamp
from perdure.admin import roles
from perdure.admin.permissions import rules
from perdure.apis.builtin import CONFIG_MAP, JOB
from perdure.objects.kind import Key
from perdure.sdk.settings import Settings
from perdure.testing import eventually
from tests.sdk.gadgets import Gadget
from tests.sdk.keeper import container
from tests.sdk.manifests import config_map
from tests.sdk.things import Thing


def job(seconds=0, image="app:1"):
    pod = {"restartPolicy": "Never", "containers": [container(image=image)]}
    return {"kind": "Job", "spec": {"ttlSecondsAfterFinished": seconds, "template": {"spec": pod}}}


def finish(it, how="Complete"):
    now, first = timestamp(), {"Complete": "SuccessCriteriaMet", "Failed": "FailureTarget"}[how]
    conditions = [{"type": each, "status": "True", "lastTransitionTime": now} for each in (first, how)]
    status = {"conditions": conditions, "startTime": now, "completionTime": now if how == "Complete" else None}
    it.cluster.patch_status(JOB, "it", it.namespace, status)


def remove(it):
    """The lab has no controller that makes Jobs expire."""
    it.cluster.delete(JOB, "it", it.namespace)


def test_a_job_that_expired_runs_again_only_for_a_new_manifest(keeper):
    it = keeper(JOB, ready=True)
    assert it.attempt(job()).reason == "ChildNotReady"
    finish(it)
    it.want()
    remove(it)
    it.restart()
    assert it.settled()
    it.attempt(job(image="app:2"))
    finish(it, "Failed")
    assert it.attempt().reason == "ChildFailed"
    remove(it)
    assert (it.attempt().reason, it.get()) == ("ChildFailed", None)

    it.manifests = []
    it.want()
    it.attempt(job(image="app:2"))
    assert it.get()


@pytest.mark.parametrize(("seconds", "again"), [(0, False), (3600, True), (None, True)])
@pytest.mark.parametrize("seen", [True, False])
def test_a_job_that_has_gone_is_made_again_unless_it_can_have_expired(keeper, seconds, again, seen):
    it = keeper(JOB)
    it.want(job(seconds))
    finish(it)
    if seen:
        it.want()
    remove(it)
    assert bool(it.want()) == again
    it.restart()
    assert it.settled()


@pytest.mark.usefixtures("operator")
def test_the_watch_tells_how_a_job_went_and_a_replaced_owner_remembers(kit):
    it = Thing(kit, Gadget).set(awaited=[job()])
    it.says("Reconciling", "is not ready")
    uid, noted = it.child(JOB)["metadata"]["uid"], it.entry("gadget.children.jobs")
    remove(it)
    eventually(lambda: dig(it.child(JOB), "metadata", "uid") not in (None, uid))
    eventually(lambda: it.entry("gadget.children.jobs") not in (None, noted))
    it.annotate({"perdure.io/suspend": "true"})  # so that no pass sees it fail
    eventually(lambda: it.listed_phases() == ["Suspended"])
    finish(it, "Failed")
    remove(it)
    it.annotate({"perdure.io/suspend": None})
    it.says("Stalled", "has since expired")
    it.replace(awaited=[job()], first=[config_map()]).says("Stalled", "has since expired")
    assert it.child(JOB) is None and "perdure.io/gadget.children.jobs" in annotations_of(it.get())


def test_a_foreground_deletion_waits_for_the_children(keeper, cluster):
    it = keeper(CONFIG_MAP)
    it.want(config_map(), config_map("other"))
    it.edit("add", "/metadata/finalizers", ["example.com/hold"])
    cluster.request(
        "DELETE", cluster.path(cluster.kind_of(it.owner), "it", it.namespace), {"propagationPolicy": "Foreground"}
    )
    eventually(lambda: terminating(it.get()) and not it.get(name="other"))
    it.attempt()
    assert cluster.get(it.owner) and not it.get(name="other")
    it.edit("remove", "/metadata/finalizers")
    eventually(lambda: not cluster.get(it.owner))


def test_a_reference_blocks_from_the_first_write_that_the_roles_allow(keeper, cluster):
    def blocks():
        return it.get()["metadata"]["ownerReferences"][0].get("blockOwnerDeletion", False)

    def grant(needed):
        for each in roles.manifests(Key(namespace, namespace), {"": needed}):
            cluster.apply(each)

    namespace = cluster.namespace()
    (needed,) = rules({keeper(CONFIG_MAP).binding.controller: Settings()}).values()
    grant([rule for rule in needed if rule.resource != "leases/finalizers"])
    it = keeper(CONFIG_MAP, namespace=namespace, kubeconfig=cluster.kubeconfig_for(namespace, namespace))
    eventually(lambda: it.want(config_map(key="1")))
    assert it.want(config_map(key="2"))["data"] == {"key": "2"} and not blocks()
    grant(needed)
    assert it.settled()
    values = iter(range(3, 10_000))
    eventually(lambda: it.want(config_map(key=str(next(values)))) and blocks())
