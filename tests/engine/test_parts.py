"""The engine's pure parts."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure import Exactly, Index, Key
from perdure.apis.builtin import CONFIG_MAP
from perdure.durable import names
from perdure.durable.converter import CONVERTER
from perdure.durable.messages import Standing, State, Wake
from perdure.kube.patches import difference, patched
from perdure.kube.store import Store
from perdure.redaction import conceal_secret, redact
from perdure.runtime.queue import Entry, Queue
from perdure.text import clip, markdown, printable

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


@given(st.lists(st.tuples(keys, st.none() | st.lists(st.integers(0, 2)))))
def test_an_index_finds_what_a_scan_would(changes):
    store, index = Store(), Index(CONFIG_MAP, lambda obj: obj["tags"])
    store.add_index(index)
    for name, tags in changes:
        store.put(Key("", name), None if tags is None else {"metadata": {"name": name}, "tags": tags})
    for tag in range(3):
        assert store.find(index, tag) == [obj for _, obj in sorted(store.objects.items()) if tag in obj["tags"]]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (Key("shop", "web"), "sesame/c1/shop/web"),
        (Key("", "web"), "sesame/c1/web"),
        (Key("shop", "web", "Service"), "sesame/c1/Service/shop/web"),
    ],
)
def test_ids_and_task_queues_never_change(key, expected):
    assert names.workflow_id("sesame", "c1", key) == expected
    assert names.task_queue("sesame", "c1") == "perdure/sesame/c1"


def test_payloads_leave_defaults_out_and_accept_a_later_releases_fields():
    converter = CONVERTER.payload_converter
    state = State(kind="Sesame", standing=Standing(key=Key("shop", "web")))
    payload = converter.to_payload(state)
    assert json.loads(payload.data) == {"kind": "Sesame", "standing": {"key": ["shop", "web", ""]}}
    assert converter.from_payload(converter.to_payload({"causes": ["a"], "new": 1}), Wake) == Wake(causes=["a"])


def test_merged_wakes_lose_no_version_and_no_urgency():
    first = Wake(causes=["a"], versions={"pods": 5, "services": 9}, since=1, urgent=True)
    merged = first.merged(Wake(causes=["a", "b"], versions={"pods": 7, "services": 2}, since=2))
    assert merged == Wake(causes=["a", "b"], versions={"pods": 7, "services": 9}, since=1, urgent=True)


def test_the_queue_coalesces_puts_live_changes_first_and_keeps_what_comes_meanwhile():
    async def run():
        queue, (old, new) = Queue(), (Key("", "old"), Key("", "new"))
        queue.put(old, Entry(Wake(causes=["start"]), live=False))
        for cause in "ab":
            queue.put(new, Entry(Wake(causes=[cause])))
        taken = [await queue.take()]
        queue.put(new, Entry(Wake(causes=["c"])))
        taken.append(await queue.take())
        queue.put_back(*taken[0], 0.01)
        taken.append(await queue.take())
        return [(key.name, entry.wake.causes) for key, entry in taken]

    assert asyncio.run(run()) == [("new", ["a", "b"]), ("old", ["start"]), ("new", ["a", "b", "c"])]


@given(st.text(), st.integers(4, 20))
def test_text_stays_text(text, size):
    assert len(printable(text).splitlines()) <= 1
    assert "\x1b" not in printable(text)
    assert len(clip(text, size).encode()) <= size


def test_markdown_is_escaped():
    assert markdown("[a](http://x) <b>") == r"\[a\]\(http\://x\) \<b\>"
    assert markdown("a/b, 10.0.0.0/8") == r"a/b, 10\.0\.0\.0&#47;8"


def test_a_secret_is_masked_encoded_decoded_and_quoted():
    conceal_secret({"data": {"key": "bGluZS1vbmUKbGluZS10d28="}})
    assert (
        redact("bGluZS1vbmUKbGluZS10d28= line-one\nline-two 'line-one\\nline-two'")
        == "[redacted] [redacted] '[redacted]'"
    )
