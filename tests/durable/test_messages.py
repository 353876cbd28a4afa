"""The ids and payloads that Temporal keeps."""

import json

import pytest

from perdure import Key
from perdure.durable import names
from perdure.durable.converter import CONVERTER
from perdure.durable.messages import Standing, State, Wake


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
