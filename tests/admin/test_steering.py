"""`status`, `suspend`, `resume`, `reconcile` and `release`."""

import json
import sys

import pytest
import yaml

from perdure import annotations_of, finalizers_of
from perdure.apis.builtin import CONFIG_MAP, SERVICE
from perdure.testing import eventually
from tests.admin import gadgets
from tests.admin.gadgets import FINALIZER, Gadget
from tests.resourceimport import objects as imports
from tests.resourceimport import scenario as resourceimport


@pytest.fixture(scope="module", autouse=True)
def operator(workshop):
    return workshop.start()


def phases(run, *flags):
    return {each["name"]: each["phase"] for each in run("status", "-o", "json", *flags).json["items"]}


def test_status_lists_and_narrows(workshop, perdure, gadget, ns, monkeypatch):
    monkeypatch.setattr("perdure.runtime.temporal.listing._PAGE", 1)
    workshop.make("fine", ns)
    eventually(lambda: phases(gadget, "-n", ns) == {"fine": "Ready"})
    assert gadget("status", "--stuck", "-n", ns) == (0, "", f"None of 1 objects in the namespace {ns} is stuck.\n")
    workshop.make("odd", ns, colour="plaid")
    # Temporal knows of the controller, so it need not be named.
    eventually(lambda: phases(perdure, "-n", ns) == {"fine": "Ready", "odd": "Stalled"})
    outcome = gadget("status", "--stuck", "-A")
    header, *rows = outcome.out.splitlines()
    [row] = [each for each in rows if each.split()[0] == ns]
    assert outcome.code == 1
    assert header.split() == ["NAMESPACE", "NAME", "CONTROLLER", "PHASE", "STEP", "AGE", "MESSAGE"]
    assert row.split()[:5] == [ns, "gadget/odd", "gadget", "Stalled", "paint"]
    assert row.endswith("not a colour")
    assert yaml.safe_load(gadget("status", "-n", ns, "-o", "yaml").out) == gadget("status", "-n", ns, "-o", "json").json
    assert phases(gadget, "--cluster-id", "another", "-n", ns) == {"fine": "NoWorkflow", "odd": "NoWorkflow"}


def test_a_suspended_object_is_left_alone_and_its_deletion_waits(lab, env, workshop, gadget, ns):
    def seen():
        return [json.loads(line) for line in watch.log().splitlines() if line.startswith("{")]

    command = [sys.executable, "-m", "perdure", "status", "-w", "-n", ns, "-o", "json", "--controllers", gadgets.NAME]
    with lab.spawn("status-watch", command, env) as watch:
        workshop.make("lamp", ns)
        workshop.reaches("lamp", ns)
        assert gadget("suspend", "gadget/lamp", "-n", ns)[:2] == (0, f"Gadget {ns}/lamp suspended\n")
        assert "already" in gadget("suspend", "gadget/lamp", "-n", ns).out
        workshop.make("lamp", ns, colour="red")
        assert gadget("reconcile", "gadget/lamp", "-n", ns, "--wait")[:2] == (1, f"Gadget {ns}/lamp is Suspended\n")
        assert lab.cluster.get(CONFIG_MAP, "lamp", ns)["data"] == {"colour": "grey"}

        lab.cluster.delete(Gadget.KIND, "lamp", ns)
        eventually(lambda: "its deletion waits until it is resumed" in gadget("status", "--stuck", "-n", ns).out)
        eventually(lambda: any(each["deleting"] for each in seen()))
        assert gadget("resume", "gadget/lamp", "-n", ns).code == 0
        eventually(lambda: seen()[-1]["phase"] == "Gone")
    assert workshop.get("lamp", ns) is None
    assert lab.cluster.get(CONFIG_MAP, "lamp", ns) is None


def test_reconcile_waits_for_a_pass_that_sees_the_last_edit(cluster, workshop, gadget, ns):
    for colour in ("red", "green", "blue"):
        workshop.make("lamp", ns, colour=colour)
        assert gadget("reconcile", "gadget/lamp", "-n", ns, "--wait").code == 0
        assert cluster.get(CONFIG_MAP, "lamp", ns)["data"] == {"colour": colour}


def test_an_import_is_suspended_in_the_member_and_the_leader_is_not_written(lab, env, perdure, ns):
    flags, wanted = resourceimport.prepare(lab), imports.service_import(ns)
    name, audit = f"resourceimport/{wanted['metadata']['name']}", lab.remote().audit()
    with lab.operator("resourceimport", *flags, env=env):
        lab.remote().apply(wanted)
        assert perdure("reconcile", name, "--wait", *flags).code == 0
        assert (
            perdure("suspend", name, *flags).out
            == f"Service {ns}/antrea-mc-web suspended\nServiceImport {ns}/web suspended\n"
        )
        assert annotations_of(lab.cluster.get(SERVICE, "antrea-mc-web", ns))["perdure.io/suspend"] == "true"
        eventually(lambda: perdure("reconcile", name, "--wait", "-n", imports.LEADER_NAMESPACE).code == 1)

        lab.remote().delete(wanted)
        eventually(lambda: "suspended" in perdure("status", "-n", ns).out.lower())
        for target in ("service/antrea-mc-web", "serviceimport/web"):
            assert perdure("resume", target, "-n", ns).code == 0
        eventually(lambda: lab.cluster.get(SERVICE, "antrea-mc-web", ns) is None)
    assert audit.writes() == []


def test_release_waits_for_the_workers_and_deletes_nothing(cluster, workshop, operator, gadget, ns):
    workshop.make("lamp", ns)
    eventually(lambda: phases(gadget, "-n", ns) == {"lamp": "Ready"})  # which Temporal learns later than the cluster
    cluster.patch(Gadget.KIND, "lamp", ns, {"metadata": {"finalizers": [FINALIZER, "example.com/other"]}})
    refused = gadget("release")
    assert (refused.code, "workers are alive" in refused.err) == (2, True)
    assert FINALIZER in finalizers_of(workshop.get("lamp", ns))

    operator.kill()  # Temporal goes on listing it as a poller
    try:
        workshop.make("late", ns)
        eventually(lambda: phases(gadget, "-n", ns) == {"lamp": "Ready", "late": "NoWorkflow"})
        told = gadget("explain", "gadget/lamp", "-n", ns, "-o", "json").json
        assert (told["workerAlive"], told["phase"], len(told["objects"])) == (False, "Ready", 1)
        assert told["remedy"].startswith("No worker of gadget is alive")

        assert gadget("release", "--keep-finalizers").code == 0
        eventually(lambda: set(phases(gadget).values()) == {"NoWorkflow"})
        assert FINALIZER in finalizers_of(workshop.get("lamp", ns))
        assert gadget("release").code == 0
        assert [each for each in cluster.list(Gadget.KIND) if FINALIZER in finalizers_of(each)] == []
        assert finalizers_of(workshop.get("lamp", ns)) == ["example.com/other"]
        assert cluster.get(CONFIG_MAP, "lamp", ns)
    finally:
        operator.start()
