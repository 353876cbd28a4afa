"""What a new release of a controller does with the records and children of the old one."""

import itertools

import pytest

from perdure import annotations_of, dig
from perdure.apis.builtin import CLUSTER_ROLE, CONFIG_MAP, SECRET
from perdure.runtime.temporal.releases import Release
from perdure.testing import Kit, eventually
from tests.sdk.releases import NEW, OLD, Shop
from tests.sdk.things import Thing

NAMES = [each.partition(":")[2].partition("_")[0] for each in OLD]


def start(kit, controllers):
    return kit.run(",".join(controllers), f"--outside={kit.lab.dir / 'outside'}", "--cluster-id=lab")


@pytest.fixture(scope="module")
def shops(lab):
    """Made by the old release, and now served by the new one. `secret` is that which each had before."""
    with Kit(lab) as kit:
        with start(kit, OLD[:-2]):
            found = {name: Thing(kit, Shop, name, controller=name).set() for name in NAMES[:-2]}
            for it in found.values():
                it.ready()
                it.set(remark="no input").ready()
                it.secret = it.child(SECRET)
        start(kit, NEW[:-2])
        yield found


def identity(secret):
    return secret["metadata"]["uid"], secret["data"]


def test_the_record_of_a_removed_effect_holds_its_object_until_it_is_removed_by_hand(shops):
    it, key = shops["dropped"], "perdure.io/dropped.rent"
    assert it.says("Stalled", f"the record {key} is of an effect")["reason"] == "UnknownRecord"
    it.cluster.delete(it.manifest)
    it.says("Stalled", key)
    it.annotate({key: None})
    eventually(lambda: it.get() is None)
    assert it.outside.journal() == [("rent", "book")]


def test_a_renamed_effect_does_not_make_its_thing_twice(shops):
    shops["renamed"].says("Stalled", "lease: the record perdure.io/renamed.rent")
    assert shops["renamed"].outside.journal() == [("rent", "book")]


def test_an_effect_takes_over_the_record_of_its_former_name_without_a_call(shops):
    it = shops["declared"]
    eventually(lambda: it.entry("declared.lease"))
    assert "perdure.io/declared.rent" not in annotations_of(it.ready())
    it.delete()
    assert it.outside.journal() == [("rent", "book"), ("leave", "book")]


def test_an_undo_that_is_kept_alone_runs_only_on_deletion(shops):
    it = shops["retired"]
    it.set(item="pen").ready()
    assert it.outside.journal() == [("rent", "book")]
    it.delete()
    assert it.outside.journal("leave") == [("leave", "book")]


def test_a_release_that_gives_another_record_undoes_nothing_until_it_is_allowed_to(shops):
    it = shops["recorded"]
    it.says("Stalled", 'this release gives another record than "book"')
    it.set(size=2).says("Stalled", "perdure.io/replace-record to rent")
    assert it.outside.journal() == [("rent", "book")]
    it.annotate({"perdure.io/replace-record": "rent"})
    assert "perdure.io/replace-record" not in annotations_of(it.ready())
    assert it.outside.journal() == [("rent", "book"), ("leave", "book"), ("rent", "new book")]


def test_a_record_that_follows_a_label_is_replaced_without_asking(shops):
    it = shops["labelled"]
    for place in ("mall", None):
        it.cluster.patch(it.kind, it.name, it.namespace, {"metadata": {"labels": {"place": place}}})
        eventually(lambda place=place: it.outside.journal()[-1] == ("rent", place or "none"))


@pytest.mark.parametrize(("name", "step"), [("split", "keys"), ("joined", "all")])
def test_a_child_that_moves_to_a_later_or_an_earlier_step_is_kept(shops, name, step):
    it = shops[name]
    eventually(lambda: f'"step":"{step}"' in annotations_of(it.child(SECRET))["perdure.io/child"])
    it.set(size=2).ready()
    assert identity(it.child(SECRET)) == identity(it.secret)


def test_a_child_is_kept_while_another_step_cannot_tell_whether_it_wants_it(shops):
    it = shops["unsure"]
    it.set(size=2).says("Reconciling", "keys: it cannot tell yet")
    it.set(remark="now").ready()
    assert identity(it.child(SECRET)) == identity(it.secret)


def test_the_children_of_a_removed_step_go_even_if_their_kinds_are_no_longer_named(shops):
    stepless, kindless = shops["stepless"], shops["kindless"]
    assert stepless.secret and kindless.secret
    eventually(lambda: not stepless.child(SECRET) and not kindless.child(SECRET))
    eventually(lambda: not kindless.cluster.get(CLUSTER_ROLE, kindless.namespace))
    eventually(lambda: "Secret" not in annotations_of(kindless.ready())["perdure.io/kindless.children.kinds"])
    assert stepless.child(CONFIG_MAP) and kindless.child(CONFIG_MAP)


def test_an_old_replica_removes_nothing_that_the_new_release_makes(kit):
    start(kit, OLD[-2:])
    rolling, moving = (Thing(kit, Shop, name, controller=name).set() for name in NAMES[-2:])
    rolling.ready()
    moving.ready()
    new, edits = start(kit, NEW[-2:]), itertools.count(3)

    def edited_until(it, done):
        """A workflow that continues as new goes to either replica."""
        return eventually(lambda: done() or not it.set(size=next(edits)), 120)

    secret = edited_until(rolling, lambda: rolling.child(SECRET))
    edited_until(moving, lambda: ("rent", "new book") in moving.outside.journal())
    eventually(lambda: moving.entry("moving.rent")["state"] == "done")
    new.kill()  # Temporal still lists it, and the next passes fall to the old one
    rolling.set(size=2).ready()
    moving.set(size=2).says("Reconciling", "a newer release")
    assert identity(rolling.child(SECRET)) == identity(secret)
    assert dig(rolling.child(CONFIG_MAP), "data") == {"size": "2", "added": "by the new release"}
    assert moving.outside.journal("leave") == [("leave", "book")]


@pytest.mark.parametrize(
    ("others", "superseded"),
    [
        ([("other", -100, 0)], False),
        ([("other", 1, 2)], True),
        ([("same", 1, 2)], False),
        ([("same", -100, -10), ("other", -50, 0)], True),  # restarted in a rolling update
        ([("same", -100, -60), ("other", -50, -5)], False),  # rolled back
    ],
)
def test_which_release_is_the_newer(others, superseded):
    release = Release(None, "traits")
    name, _, since = release.identity.partition("(release ")[2].rstrip(")").partition(", since ")
    now = float(since)
    seen = {
        f"1@host (release {name if which == 'same' else which}, since {now + began})": now + last
        for which, began, last in others
    }
    assert release.superseded_among(seen | {"1@a-host-of-the-first-release": now}) is superseded
