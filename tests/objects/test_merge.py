"""The parts of the merge that need no server."""

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure import Exactly
from perdure.objects.layout import Layout
from perdure.objects.merge import Merge
from perdure.objects.shapes import abridged, outline, shape

KEYED = Layout(fields={"f": Layout(keys={"name": ""})})


def items(names):
    return {"f": [{"name": name} for name in names]}


@pytest.mark.parametrize(
    ("before", "want", "have", "sent"),
    [
        ([{"a": 1}], [{"a": 1}], [{"a": 1, "default": 2}], False),
        ([], [], None, False),
        ([{"a": 1}], [{"a": 2}], [{"a": 1, "default": 2}], True),
        ([{"a": 1, "b": 1}], [{"a": 1}], [{"a": 1, "b": 1}], True),
        (["a", "b"], ["a", "b"], ["b", "a"], True),
        (["a"], ["a"], ["a", "b"], True),
        ([{"emptyDir": {}}], [{"emptyDir": {}}], [{"hostPath": {"path": "/"}}], True),
        ([{"a": 1}], [{"a": 1, "b": None}], [{"a": 1, "b": 2}], False),
        ([{"a": 1}], [Exactly(a=1)], [{"a": 1, "b": 2}], True),
        ({"a": 1}, Exactly(a=1), {"a": 1, "b": 2}, True),
    ],
)
def test_a_list_is_sent_only_if_something_of_ours_differs(before, want, have, sent):
    assert Merge({"f": want}, {"f": have}, outline({"f": before})).result == {"f": want if sent else have}


@pytest.mark.parametrize(
    ("before", "have", "want", "result"),
    [("ab", "XaYb", "ba", "XbYa"), ("a", "aX", "b", "bX"), ("ab", "aXb", "cab", "caXb"), ("", "X", "ab", "Xab")],
)
def test_ours_keep_our_order_and_others_their_place(before, have, want, result):
    assert Merge(items(want), items(have), shape(items(before), KEYED), layout=KEYED).result == items(result)


def test_what_the_server_rewrote_is_accepted_until_either_side_changes():
    want, have = {"cpu": 0.5}, {"cpu": "500m"}
    marks = Merge(want, have).marks(accepting=True)
    assert Merge(want, have, accepted=marks).result == have
    assert Merge(want, {"cpu": "1"}, accepted=marks).result == want
    assert Merge({"cpu": 2}, have, accepted=marks).result == {"cpu": 2}


@pytest.mark.parametrize("stored", ["ba", "a", "abb"])
def test_what_a_webhook_does_to_our_items_is_accepted(stored):
    marks = Merge(items("ab"), items(stored), layout=KEYED).marks(accepting=True)
    assert Merge(items("ab"), items(stored), layout=KEYED, accepted=marks).result == items(stored)


def test_any_number_of_rewritten_values_is_noted_in_little_room():
    want = {str(number): 1 for number in range(5000)}
    (only,) = Merge(want, {}).marks(accepting=True)
    again = Merge(want, {}, accepted=[only])
    assert (again.result, again.unmet, again.marks()) == ({}, {}, [only])


keys = st.sampled_from(["a", "b", "a-long-key", "another-long-key"])


@given(st.recursive(st.just(1), lambda inner: st.dictionaries(keys, inner), max_leaves=12), st.integers(20, 100))
def test_an_abridged_shape_fits(whole, room):
    short = abridged(whole, room)
    assert len(orjson.dumps(short)) <= room + 1
    assert short == whole or len(orjson.dumps(whole)) > room
