"""An author's slip is shown, stops nothing else, and gives no Secret away."""

import base64
import itertools

import pytest

from perdure import dig, finalizers_of
from perdure.apis.builtin import CONFIG_MAP, SECRET
from perdure.testing import Kit, consistently, eventually
from tests.engine.slips import Slip, start
from tests.sdk.things import Thing
from tests.support import manifest, metrics_at

pytestmark = pytest.mark.usefixtures("operator")

PASSWORD = "p4Xw9Rk2Vb7Nq5Lz8Tc3"


@pytest.fixture(scope="module")
def operator(lab, metrics_address):
    with Kit(lab) as kit:
        yield start(kit, f"--metrics-bind-address={metrics_address}")


def with_login(kit, **values):
    it = Thing(kit, Slip)
    kit.cluster.create(manifest(SECRET, "login", it.namespace, stringData=values))
    return it


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        ("next", "StopIteration"),
        ("next-to-thread", "StopIteration"),
        ("exit", "SystemExit(3)"),
        ("cancelled", "CancelledError"),
        ("unprintable", "Unprintable"),
    ],
)
def test_any_exception_is_an_ordinary_failure(kit, slip, said):
    it = Thing(kit, Slip).set(slip=slip)
    assert it.says("Reconciling", said)["reason"] == "Retrying"
    it.delete()


@pytest.mark.parametrize(
    ("given", "written"),
    [("Quota exceeded", "QuotaExceeded"), ("429", "Other429"), ("配额", "Other"), ("x" * 2000, "X" + "x" * 196)],
)
def test_a_condition_is_written_whatever_its_reason_and_message(kit, given, written):
    it = Thing(kit, Slip).set(slip="reason", text=given)
    assert it.says("Reconciling", "no room")["reason"] == written
    it.delete()


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        ("random-value", "data.rendered of ConfigMap"),
        ("random-key", "a key in data"),
        ("random-name", "metadata.name of a ConfigMap"),
    ],
)
def test_a_manifest_that_differs_each_time_is_stalled_after_a_few_writes(kit, slip, said):
    it, audit = Thing(kit, Slip), kit.cluster.audit()

    def writes():
        return sum(each.resource == "configmaps" for each in audit.writes(it.namespace))

    assert it.set(slip=slip).says("Stalled", said)["reason"] == "NeverSettles"
    consistently(lambda: writes() <= 10, 1)
    it.set().ready()
    assert not kit.cluster.list(CONFIG_MAP, it.namespace)


def test_a_step_that_polls_an_outside_system_is_not_taken_for_restless(kit):
    it = Thing(kit, Slip).set(slip="poll")
    eventually(lambda: len(it.outside.journal("poll")) > 4)
    it.says("Reconciling", "still copying")
    it.delete()


def test_a_step_that_follows_a_busy_input_is_not_taken_for_restless(kit):
    it = with_login(kit, count="0").set(slip="copy")
    for count in map(str, range(12)):
        kit.cluster.patch(SECRET, "login", it.namespace, {"stringData": {"count": count}})
        eventually(
            lambda count=count: dig(it.child(SECRET), "data", "count") == base64.b64encode(count.encode()).decode()
        )
    it.ready()


def test_the_cache_holds_the_named_secret_and_the_children_and_no_other(kit, metrics_address):
    def cached():
        lines = (line for line in metrics_at(metrics_address).splitlines() if line.startswith("perdure_watch_objects"))
        return sum(float(line.split()[-1]) for line in lines if 'watch="secrets' in line)

    before, it = cached(), with_login(kit, user="someone")
    kit.cluster.create(manifest(SECRET, "unrelated", it.namespace, stringData={"user": "someone else"}))
    it.set(slip="copy").ready()
    eventually(lambda: cached() == before + 2)
    kit.cluster.delete(SECRET, "it", it.namespace)
    eventually(lambda: it.child(SECRET))
    assert cached() <= before + 2


def test_a_secret_garbles_no_other_objects_messages(kit, operator):
    reader = with_login(kit, user="postgres", password=PASSWORD).set(slip="read")
    reader.says("Reconciling", "{'password': '[redacted]', 'user': '[redacted]'}")
    other = Thing(kit, Slip, "other", reader.namespace).set(slip="say")
    other.says("Reconciling", "postgres is down")
    assert PASSWORD not in operator.log() and PASSWORD.encode() not in reader.history()
    reader.delete()
    other.delete()


def test_an_error_that_a_step_puts_in_the_status_is_masked_and_what_it_means_to_show_is_not(kit):
    status = with_login(kit, host="db.shop.example", password=PASSWORD).set(slip="quote").ready()["status"]
    assert status["lastError"] == "cannot log in as {'host': '[redacted]', 'password': '[redacted]'}"
    assert status["host"] == "db.shop.example"


@pytest.mark.parametrize(("value", "saved"), [("orders", True), ("customer_accounts", False), ("hunter22", False)])
def test_progress_that_may_be_a_coincidence_does_not_stall_its_step(kit, value, saved):
    it = with_login(kit, user=value)
    it.outside.put("hold")
    it.set(slip="progress", text="user")
    eventually(lambda: it.outside.journal("begin"))
    (eventually if saved else consistently)(lambda: (value in str(it.heartbeats())) is saved)
    it.outside.take("hold")
    it.ready()
    assert saved or value.encode() not in it.history()


def test_progress_with_a_generated_password_is_refused(kit):
    it = with_login(kit, password=PASSWORD).set(slip="progress", text="password")
    it.says("Stalled", "hold no Secret's value")
    assert PASSWORD.encode() not in it.history()


def test_a_history_stays_short_while_a_long_step_is_woken_and_a_deletion_still_arrives(kit):
    it = Thing(kit, Slip)
    it.outside.put("hold")
    it.set()
    eventually(lambda: it.outside.journal("begin"))
    before = it.run_length()
    for count in range(60):
        it.set(text=str(count))  # an edit is never held back for the pass at work
        it.run_length()
    assert it.run_length() < before + 40
    kit.cluster.delete(it.manifest)
    it.says("Reconciling", "an earlier call of step provide is still running")
    it.outside.take("hold")
    eventually(lambda: it.get() is None)
    assert it.outside.journal() == [("begin",), ("end",), ("undo",)]


def test_a_history_stays_short_while_a_slow_local_step_is_woken(kit):
    it = Thing(kit, Slip)
    it.outside.put("hold")
    it.set(slip="linger")
    eventually(lambda: it.outside.journal("linger"))
    count = itertools.count()
    consistently(lambda: it.annotate({"tick": str(next(count))}) or True, 3)
    it.outside.take("hold")
    it.ready()
    assert it.history().count(b"wake") < 10 < next(count)


def test_an_object_that_is_replaced_during_a_long_call_gets_its_record_and_finalizer_back_at_once(kit):
    it = Thing(kit, Slip)
    it.outside.put("hold")
    it.set()
    eventually(lambda: it.outside.journal("begin"))
    it.replace()
    eventually(lambda: finalizers_of(it.get()) and it.entry("slip.provide"))
    it.outside.take("hold")
    it.ready()
    it.delete()
    assert it.outside.journal() == [("begin",), ("end",), ("undo",)]


def test_an_async_effect_that_blocks_for_a_while_finishes(kit, operator):
    it = Thing(kit, Slip).set(slip="block", seconds=3.5)
    it.ready()
    assert "tests.engine.slips.provide blocks the event loop" in operator.log()


def test_a_step_that_blocks_too_long_to_finish_is_named_and_rests(kit):
    it = Thing(kit, Slip).set(slip="dawdle", seconds=3.5)
    assert it.says("Reconciling", "tests.engine.slips.dawdle blocks the event loop")["reason"] == "BlocksEventLoop"
    it.set().ready()
