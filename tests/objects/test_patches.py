import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure import Exactly
from perdure.objects.patches import difference, patched

keys = st.sampled_from("abc")
values = st.recursive(
    st.integers(0, 2) | st.lists(st.integers(0, 2), min_size=1), lambda inner: st.dictionaries(keys, inner)
)
objects = st.dictionaries(keys, values)


@given(objects, objects)
def test_one_patch_is_enough(current, wanted):
    assert difference(patched(current, difference(current, wanted)), wanted) == {}


@given(objects, objects)
def test_an_exact_mapping_replaces_the_stored_one(current, wanted):
    assert patched({"spec": current}, difference({"spec": current}, {"spec": Exactly(wanted)})) == {"spec": wanted}


@pytest.mark.parametrize("value", [{"a": [1]}, [{"a": 1}], {}, []])
def test_exactly_is_the_mapping_or_the_list_that_it_was_given(value):
    for each in (Exactly(value), copy.deepcopy(Exactly(value))):
        assert each == value and isinstance(each, type(value)) and isinstance(each, Exactly)


def test_exactly_refuses_anything_else():
    with pytest.raises(TypeError, match="takes a mapping or a list, and was given str"):
        Exactly("text")
