"""What one workflow does with its object."""

import base64
import json
import time
from collections import defaultdict

from perdure.apis.builtin import CONFIG_MAP, EVENT
from perdure.testing import consistently, eventually
from perdure.testing.proxy import Proxy
from tests.support.widgets import Widget


def test_a_settled_object_costs_no_request_and_no_history(running):
    running.settle("calm", data={"a": "1"})
    idle = eventually(lambda: running.phase("calm") == "Ready" and running.idle("calm"))
    audit = running.cluster.audit()
    running.cluster.patch_status(Widget.KIND, "calm", running.namespace, {"somebodyElses": "note"})
    running.cluster.patch(CONFIG_MAP, "calm", running.namespace, {"metadata": {"labels": {"theirs": "1"}}})
    consistently(lambda: running.idle("calm") == idle and not audit.requests(running.namespace), 2.5)


def test_a_repair_is_one_update_one_local_activity_and_one_write(running):
    running.settle("drift", data={"a": "1"})
    running.idle("drift")
    audit, before = running.cluster.audit(), running.state("drift").number
    running.cluster.patch_status(Widget.KIND, "drift", running.namespace, {"observedGeneration": 0})
    eventually(lambda: running.get("drift")["status"]["observedGeneration"] == 1)
    running.idle("drift")
    assert running.state("drift").number == before + 1
    assert [(each.verb, each.resource) for each in audit.requests(running.namespace)] == [("patch", "widgets/status")]
    kinds = [event.WhichOneof("attributes") for event in running.history("drift").events[-6:]]
    assert kinds.count("marker_recorded_event_attributes") == 1
    assert kinds.count("workflow_execution_update_accepted_event_attributes") == 1


def test_quick_edits_are_coalesced_and_the_history_stays_short(running):
    for number in range(300):
        running.apply("busy", data={"n": str(number)})
    eventually(lambda: running.ready("busy"))
    assert running.data("busy") == {"n": "299"}
    assert running.idle("busy")[1] < 60
    assert running.state("busy").number < 300


def test_an_object_that_does_not_fit_its_model_says_so_and_can_go(running):
    running.settle("misfit", data={"a": "1"})
    running.apply("misfit", low=2, high=1)
    assert "low is above high" in eventually(lambda: running.condition("misfit", "Stalled"))["message"]
    assert eventually(lambda: running.events("InvalidObject"))[0]["involvedObject"]["name"] == "misfit"
    running.settle("neighbour")
    running.delete("misfit")
    eventually(lambda: not running.get("misfit") and not running.run("misfit"))
    assert running.child("misfit") is None


def test_a_failing_step_is_reported_and_retried_without_history(running):
    running.break_outside("flaky")
    running.apply("flaky", publish="x")
    assert "is down" in eventually(lambda: running.condition("flaky", "Reconciling"))["message"]
    attempts = defaultdict(set)

    def three_attempts_at_one_length():
        run = running.run("flaky")
        for pending in run.raw_description.pending_activities:
            attempts[run.run_id, run.history_length].add(pending.attempt)
        return any(len(seen) >= 3 for seen in attempts.values())

    eventually(three_attempts_at_one_length)
    assert running.phase("flaky") == "Retrying"
    running.break_outside("flaky", "access is denied")
    eventually(lambda: "denied" in running.condition("flaky")["message"])
    running.mend_outside("flaky")
    eventually(lambda: running.ready("flaky"))
    assert running.published("flaky") == "x"


def test_an_edit_does_not_wait_behind_a_retry(running):
    running.break_outside("stuck")
    running.apply("stuck", publish="x", data={"a": "1"})
    eventually(lambda: running.attempt("stuck") >= 2)
    running.apply("stuck", publish="x", data={"a": "2"})
    eventually(lambda: running.data("stuck") == {"a": "2"})
    running.delete("stuck")
    eventually(lambda: running.condition("stuck").get("message", "").startswith("unpublish"))
    assert running.child("stuck")
    running.mend_outside("stuck")
    eventually(lambda: not running.get("stuck") and not running.child("stuck"))


def test_a_step_that_keeps_failing_does_not_end_the_checks_of_the_others(rig):
    with Proxy(rig.cluster) as proxy, proxy.answer(500, verb="create", resource="configmaps"):
        rig.start("--kubeconfig", proxy.kubeconfig, "--check-interval", "2s", release="second")
        rig.apply("checked", publish="x")
        eventually(lambda: rig.phase("checked") == "Retrying" and rig.attempt("checked"))
        for _ in range(3):  # the echo of the status could explain one repair
            (rig.outside / "checked").write_text("drift")
            eventually(lambda: rig.published("checked") == "x")
        assert rig.child("checked") is None


def test_a_step_can_wait_for_a_time(running):
    running.apply("early", notBefore=(due := time.time() + 2))
    eventually(lambda: running.child("early"))
    assert time.time() >= due


def test_suspension_holds_edits_and_the_deletion(running):
    running.settle("paused", data={"a": "1"})
    running.patch("paused", annotations={"perdure.io/suspend": "true"})
    eventually(lambda: running.phase("paused") == "Suspended")
    running.apply("paused", data={"a": "2"})
    running.delete("paused")
    eventually(lambda: running.state("paused").standing.deleting)
    assert (running.phase("paused"), running.data("paused")) == ("Suspended", {"a": "1"})
    running.patch("paused", annotations={"perdure.io/suspend": None})
    eventually(lambda: not running.get("paused") and not running.child("paused"))


def test_a_rival_that_keeps_reverting_is_named_and_given_way_to(running):
    running.settle("contested", data={"a": "ours"})
    theirs = {"metadata": {"name": "contested", "namespace": running.namespace}, "data": {"a": "theirs"}}

    def revert():
        running.cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", **theirs}, manager="the-original")
        return running.events("Contested")

    event = eventually(revert)[0]
    assert event["type"] == "Warning"
    assert "'the-original' keeps reverting data.a" in event["message"]
    revert()
    eventually(lambda: running.condition("contested").get("reason") == "Contested")
    eventually(lambda: running.data("contested") == {"a": "ours"} and running.ready("contested"))


def test_a_secrets_value_is_in_no_history_log_event_or_status(running):
    password = "planted-5c1f0e-password"
    meta = {"name": "login", "namespace": running.namespace}
    running.cluster.apply(
        {"apiVersion": "v1", "kind": "Secret", "metadata": meta, "stringData": {"password": password}}
    )
    running.apply("leaky", secret="login")
    eventually(lambda: running.attempt("leaky") >= 2)
    places = [
        b"".join(event.SerializeToString() for event in running.history("leaky").events).decode(errors="replace"),
        str(running.run("leaky").raw_description),
        running.operators[0].log(),
        json.dumps(running.get("leaky")),
    ]
    assert all("the password '[redacted]'" in place.replace("\\'", "'") for place in places)
    for place in [*places, json.dumps(running.cluster.list(EVENT, running.namespace))]:
        assert password not in place
        assert base64.b64encode(password.encode()).decode() not in place
    running.delete("leaky")
