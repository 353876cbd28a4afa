"""Several controllers on one kind share Ready."""

import subprocess
import sys

import pytest

from perdure import dig, timestamp
from perdure.objects.fields import condition_of, conditions_of
from perdure.testing import Kit, consistently, eventually
from tests.sdk.partners import Deal
from tests.sdk.things import Thing


def start(kit, namespace, *names):
    controllers = ",".join(f"tests.sdk.partners:{name}" for name in names)
    return kit.run(controllers, f"--cluster-id={namespace}", env={"DEALS": namespace})


def types(it):
    return sorted(each["type"] for each in conditions_of(it.get()))


def status_writes(audit, namespace):
    """Of two that write at the same moment, one meets a conflict and tries again."""
    return sum(each.resource == "deals/status" and each.status != 409 for each in audit.writes(namespace))


def unsigned(generation, message=""):
    """A status as the first release wrote it."""
    said = {"reason": "Waiting" if message else "Succeeded", "message": message or "Every step is done."}
    said |= {"observedGeneration": generation, "lastTransitionTime": timestamp()}
    busy = [{"type": "Reconciling", "status": "True", **said}] if message else []
    conditions = [{"type": "Ready", "status": str(not message), **said}, *busy]
    return {"conditions": conditions, "observedGeneration": generation}


def test_controllers_in_two_processes_from_joining_to_uninstalling(kit, cluster, ns):
    cluster.install([Deal.crd()])
    old, waiting, renamed = (Thing(kit, Deal, name, ns) for name in ("old", "waiting", "renamed"))
    old.set(absent=["seller"]), waiting.set(waits=["buyer"]), renamed.set(absent=["seller"])
    for it, message in ((old, ""), (waiting, "ask-buyer: not yet"), (renamed, "former-step: not yet")):
        cluster.patch_status(Deal.KIND, it.name, ns, unsigned(1, message))
    before = old.get()["status"], waiting.get()["status"]
    start(kit, ns, "buyer")
    done = Thing(kit, Deal, "done", ns).set()
    assert done.ready()["status"]["reportedBy"] == "buyer"
    assert types(done) == ["Ready"]
    eventually(lambda: "perdure.io/buyer" in types(renamed))
    assert (old.get()["status"], waiting.get()["status"]) == before

    audit = cluster.audit()
    with start(kit, ns, "seller"):
        waiting.says("Reconciling", "ask-buyer: not yet (controller buyer)")
        eventually(lambda: types(done) == ["Ready", "perdure.io/buyer", "perdure.io/seller"])
        renamed.ready()  # nobody has answered for that step
        assert types(renamed) == ["Ready"]
        assert condition_of(waiting.get(), "Ready")["status"] == "False"
        assert status_writes(audit, ns) == 2 + 1 + 1  # waiting, done, renamed
        waiting.set().ready()

    for it in (done, waiting):
        it.set(remark="only one sees this").says("Reconciling", "no report on this generation yet (controller seller)")
    assert done.get()["status"]["observedGeneration"] == 1
    kept = [each for each in conditions_of(waiting.get()) if each["type"] != "perdure.io/seller"]
    cluster.patch_status(Deal.KIND, waiting.name, ns, {"conditions": kept})
    waiting.ready()

    command = [
        sys.executable,
        "-m",
        "perdure",
        "release",
        "--controllers=tests.sdk.partners:seller",
        f"--cluster-id={ns}",
    ]
    env = {**kit.lab.env, "DEALS": ns, "PYTHONPATH": ":".join(sys.path)}
    subprocess.run(command, env=env, check=True, timeout=60)
    assert done.ready()["status"]["reportedBy"] == "buyer"
    assert types(done) == types(waiting) == ["Ready"]


@pytest.fixture(scope="module")
def together(lab):
    with Kit(lab) as kit:
        start(kit, namespace := lab.cluster.namespace(), "buyer", "seller", "broker")
        yield lambda name: Thing(kit, Deal, name, namespace)


def test_in_one_process_even_the_first_report_waits_for_the_other(together, cluster):
    it = together("new")
    audit = cluster.audit()
    it.set(waits=["buyer"])
    consistently(lambda: condition_of(it.get(), "Ready").get("status") != "True", 1)
    eventually(lambda: condition_of(it.get(), "Ready")["message"] == "ask-buyer: not yet (controller buyer)")
    consistently(lambda: status_writes(audit, it.namespace) <= 2, 1)


def test_a_refusal_stalls_the_object_and_the_last_to_finish_makes_it_ready(together):
    it = together("refused").set(waits=["buyer"], refuses=["seller"])
    stalled = it.says("Stalled", "ask-seller: no (controller seller); ask-buyer: not yet (controller buyer)")
    assert (stalled["reason"], "Reconciling" in types(it)) == ("Declined", False)
    it.set().ready()
    assert types(it) == ["Ready", "perdure.io/buyer", "perdure.io/seller"]


def test_a_controller_whose_watch_the_object_leaves_is_not_waited_for(together, cluster):
    it = together("brokered").set(waits=["broker"])
    cluster.patch(Deal.KIND, it.name, it.namespace, {"metadata": {"labels": {"brokered": "yes"}}})
    it.says("Reconciling", "ask-broker: not yet (controller broker)")
    cluster.patch(Deal.KIND, it.name, it.namespace, {"metadata": {"labels": None}})
    it.ready()
    assert "perdure.io/broker" not in types(it)


def test_a_controller_that_an_object_no_longer_concerns_is_not_waited_for(together, cluster):
    it = together("handed-over").set(absent=["seller"])
    it.ready()
    it.set(absent=["buyer"]).says("Ready", "Every step is done.")  # the buyer still holds its finalizer
    cluster.patch(Deal.KIND, it.name, it.namespace, {"metadata": {"finalizers": ["perdure.io/seller"]}})
    eventually(lambda: dig(it.get(), "status", "reportedBy") == "seller")
    it.set(absent=["buyer"], remark="later").ready()
    assert types(it) == ["Ready"]


def test_a_deletion_shows_only_whom_it_still_waits_for(together):
    it = together("deleted").set()
    it.ready()
    it.set(waits=["buyer", "seller"]).cluster.delete(it.manifest)
    it.says("Reconciling", "end-buyer: not yet (controller buyer); end-seller: not yet (controller seller)")
    it.set(waits=["seller"])
    eventually(lambda: condition_of(it.get(), "Ready")["message"] == "end-seller: not yet")
    it.set()
    eventually(lambda: it.get() is None)
