"""Effects on a cloud that chooses its own ids, drifts, throttles and fails."""

import itertools

import pytest

from perdure import annotations_of
from perdure.apis.builtin import EVENT
from perdure.testing import Kit, eventually
from tests.effects import cloud
from tests.sdk.things import Thing

pytestmark = pytest.mark.usefixtures("operator")

ADOPT = "perdure.io/adopt"


@pytest.fixture(scope="module")
def operator(lab):
    with Kit(lab) as kit:
        yield cloud.start(kit, "plain", "slow", "observed", "paced")


def volume(kit, name="plain", namespace=None, annotations=None):
    it = Thing(kit, cloud.Volume, name, namespace, controller=name.partition("-")[0])
    it.manifest["metadata"]["annotations"] = annotations or {}
    return it


def volumes(it):
    return cloud.volumes(it.kit.lab.dir / "outside", it.namespace)


def ids(it, verb="create"):
    return [each[2] for each in it.outside.journal(verb)]


def times(*things):
    return sorted(each[-1] for it in things for each in it.outside.journal("create"))


def events(it, reason):
    return [each["message"] for each in it.cluster.list(EVENT, it.namespace) if each["reason"] == reason]


def test_an_id_reaches_later_calls_and_undo_and_a_new_record_starts_without_one(kit):
    it = volume(kit).set()
    status = it.ready()["status"]
    it.set(size=2).ready()
    assert (volumes(it), status["client"]) == ({status["volume"]: "2"}, "a client")
    second = it.set(zone="b").ready()["status"]["volume"]
    it.delete()
    assert (ids(it), ids(it, "destroy"), volumes(it)) == (["", status["volume"], ""], [status["volume"], second], {})


@pytest.mark.parametrize("name", ["plain", "slow"])
def test_the_id_of_a_call_that_a_deletion_has_overtaken_is_not_lost(kit, name):
    it = volume(kit, name)
    if name == "plain":
        it.outside.put("hold")
    it.set(seconds=6)
    eventually(lambda: it.outside.journal("create"))
    kit.cluster.delete(it.manifest)
    if name == "plain":
        it.says("Reconciling", "an earlier call")
        it.outside.take("hold")
    eventually(lambda: it.get() is None)
    assert ids(it, "destroy") != [""] and volumes(it) == {}


@pytest.mark.parametrize(("spec", "annotations"), [({"keep": True}, {}), ({}, {"perdure.io/retain": "True "})])
def test_what_is_retained_stays_on_a_new_record_and_on_deletion(kit, spec, annotations):
    it = volume(kit, annotations=annotations).set(**spec)
    first = it.ready()["status"]["volume"]
    second = it.set(zone="b", **spec).ready()["status"]["volume"]
    it.delete()
    assert set(volumes(it)) == {first, second} and not it.outside.journal("destroy")
    assert sorted(first in message for message in events(it, "Retained")) == [False, True]


def test_an_adopted_id_counts_once_and_not_for_a_copy(kit):
    it = volume(kit, annotations={ADOPT: " other.step=x,\nprovide = a=b,c "}).set()
    copy = volume(kit, "plain-copy", it.namespace, dict(annotations_of(it.ready()))).set()
    copy.ready()
    it.set(zone="b").ready()
    assert (ids(it), ids(copy), ids(it, "destroy")) == (["a=b,c", ""], [""], ["a=b,c"])


@pytest.mark.parametrize(("text", "said"), [("vol-1", "must be STEP=EXTERNAL-ID"), ("provid=1", "names provid,")])
def test_a_slip_in_an_adoption_makes_nothing(kit, text, said):
    it = volume(kit, annotations={ADOPT: text}).set()
    it.says("Stalled", said)
    it.annotate({ADOPT: "provide=vol-1"})
    it.ready()
    assert ids(it) == ["vol-1"]


def test_a_restored_object_keeps_its_thing_and_a_copy_in_another_namespace_does_not(kit):
    it = volume(kit).set(keep=True)
    backup = dict(annotations_of(it.ready()))
    (original,) = volumes(it)
    it.delete()
    restored, elsewhere = volume(kit, namespace=it.namespace, annotations=backup), volume(kit, annotations=backup)
    for each in (restored, elsewhere):
        each.set().ready()
        each.delete()
    assert (ids(restored), ids(restored, "destroy")) == (["", original], [original])
    assert ids(elsewhere) == [""] and original not in ids(elsewhere, "destroy")


def test_drift_is_repaired_with_a_new_key_even_while_edits_keep_coming(kit):
    it = volume(kit, "observed").set()
    name, count = it.ready()["status"]["volume"], itertools.count()
    eventually(lambda: len(it.outside.journal("observe")) > 1)
    assert len(ids(it)) == 1
    (kit.lab.dir / "outside" / it.namespace / "volumes" / name).unlink()
    eventually(lambda: it.set(seconds=next(count)).ready() and volumes(it))
    assert ids(it) == ["", name] and len({each[3] for each in it.outside.journal("create")}) == 2
    it.delete()


@pytest.mark.parametrize("trouble", ["blind", "throttle-observe"])
def test_an_object_that_cannot_be_observed_stays_ready(kit, trouble):
    it = volume(kit, "observed").set()
    before = it.ready()["status"]
    it.outside.put(trouble)
    asked = len(it.outside.journal("observe"))
    eventually(lambda: len(it.outside.journal("observe")) > asked + 2)
    assert it.get()["status"] == before and len(ids(it)) == 1
    assert bool(events(it, "ObserveFailed")) is (trouble == "blind")
    it.outside.take(trouble)
    it.delete()


def test_no_edit_and_no_restart_cuts_a_throttle_short(kit, operator):
    it = volume(kit)
    it.outside.put("throttle")
    assert it.set().says("Reconciling", "has asked for")["reason"] == "Throttled"
    operator.kill()
    it.set(size=2)
    operator.start()
    it.ready()
    assert times(it)[1] - times(it)[0] >= 3


def test_a_throttle_holds_all_who_share_a_limit_and_calls_are_then_spread(kit):
    first = volume(kit, "paced")
    first.outside.put("throttle")
    first.set().says("Reconciling", "has asked for")
    others = [volume(kit, f"paced-{number}", first.namespace).set() for number in range(12)]
    for it in (first, *others):
        it.ready()
    throttled, *later = times(first, *others)
    assert later[0] - throttled >= 3
    assert len(later) == 13 and later[-1] - later[0] >= 12 / 4 * 0.8


def test_a_back_off_survives_new_request_ids_and_a_restart(kit, operator):
    it = volume(kit)
    it.outside.put("fail")
    it.set()
    eventually(lambda: times(it) and times(it)[-1] - times(it)[0] > 5)
    eventually(lambda: it.listed_phases() == ["Retrying"])
    before = times(it)
    operator.stop()
    operator.start()
    eventually(lambda: len(times(it)) > len(before), 60)
    assert len(before) <= 7 and times(it)[len(before)] - before[-1] >= 0.7 * (before[-1] - before[0])
    it.outside.take("fail")
    it.set(size=2).ready()


def test_a_lifespan_is_left_at_shutdown_and_its_error_ends_the_start_with_one_line(kit, operator):
    outside = kit.lab.dir / "outside"
    (outside / "closed").unlink(missing_ok=True)
    operator.stop()
    assert (outside / "closed").exists()
    (outside / "no-credentials").touch()
    operator.start()
    assert operator.wait() != 0
    (outside / "no-credentials").unlink()
    assert (
        operator.log(1).strip()
        == "perdure: the lifespan of controller plain has failed: OSError: there are no credentials"
    )
