"""Which fields of a child's manifest are sent."""

import pytest

from perdure import Exactly
from perdure.objects.merge import changes, rewritten, shape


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
        ([{"a": 1}], [{"a": 1, "b": None}], [{"a": 1, "b": 2}], True),
        ([{"a": 1}], [Exactly(a=1)], [{"a": 1, "b": 2}], True),
        ({"a": 1}, Exactly(a=1), {"a": 1, "b": 2}, True),
    ],
)
def test_a_list_is_sent_only_if_something_of_ours_differs(before, want, have, sent):
    assert changes({"f": want}, {"f": have}, shape({"f": before})) == ({"f": want} if sent else {})


def test_what_the_server_rewrote_is_accepted_until_either_side_changes():
    want, have = {"cpu": 0.5}, {"cpu": "500m"}
    marks = [mark for _, mark in rewritten(want, have)]
    assert changes(want, have, shape(want), marks) == {}
    assert changes(want, {"cpu": "1"}, shape(want), marks) == want
    assert changes({"cpu": 2}, have, shape(want), marks) == {"cpu": 2}
