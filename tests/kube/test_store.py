import gc
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure import Index, Key
from perdure.apis.builtin import CONFIG_MAP
from perdure.kube.store import Store

KEY = Key("", "a")


@given(st.lists(st.tuples(st.sampled_from("abc"), st.none() | st.lists(st.integers(0, 2)))))
def test_an_index_finds_what_a_scan_would(changes):
    store, index = Store(), Index(CONFIG_MAP, lambda obj: obj["tags"])
    store.add_index(index)
    for name, tags in changes:
        store.put(Key("", name), None if tags is None else {"metadata": {"name": name}, "tags": tags})
    for tag in range(3):
        assert store.find(index, tag) == [obj for _, obj in sorted(store.objects.items()) if tag in obj["tags"]]


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    "value", [2**70, 0.1, "\U0001f600\x00", ("a", 1), {"a"}, date(2026, 1, 1), nested(400), "x" * 9000]
)
def test_whatever_a_trim_returns_comes_back_equal(value):
    store = Store()
    store.put(KEY, {"value": value})
    assert store.objects.snapshot() == [store.objects[KEY]] == [{"value": value}]
    assert store.put(KEY, None) == {"value": value}
    assert not store.objects


def test_cached_objects_are_no_work_for_the_garbage_collector():
    store, keys = Store(), [Key("", str(number)) for number in range(1000)]
    gc.collect()
    before = len(gc.get_objects())
    for key in keys:
        store.put(key, {"endpoints": [{"addresses": [f"10.0.0.{host}"]} for host in range(10)]})
    assert len(gc.get_objects()) - before < 100
