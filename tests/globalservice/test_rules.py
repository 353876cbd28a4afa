import pytest
from hypothesis import given
from hypothesis import strategies as st

from activities.globalservice.rules import MANAGED_BY, MANAGER, ZONE, is_global, mirror_of, served_by
from perdure import Key
from perdure.objects.patches import difference, patched, plain
from tests.globalservice.scenario import service, source

WEB = {"metadata": {"name": "web", "namespace": "shop", "uid": "u1"}}


@pytest.mark.parametrize("value", ["1", "t", "T", "true", "True", "TRUE"])
def test_spellings_of_global(value):
    assert is_global(service("shop", value))


@pytest.mark.parametrize("value", ["", "yes", "tRUE", " true", "0", "false"])
def test_anything_else_is_not_global(value):
    assert not is_global(service("shop", value))


def test_the_label_says_which_service_a_source_serves():
    found = source("shop", "a", ["10.0.0.1"])
    found["spec"]["remoteService"]["name"] = "other"
    assert served_by(found) == [Key("shop", "web")]
    found["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert served_by(found) == []


def test_an_endpoint_is_converted_to_v1():
    found = source("shop", "a", ["10.0.0.1"])
    found["spec"]["endpoints"][0] |= {
        "conditions": {"ready": False},
        "topology": {ZONE: "east-a", "kubernetes.io/hostname": "node-1"},
    }
    assert mirror_of(found, WEB, None)["endpoints"] == [
        {"addresses": ["10.0.0.1"], "conditions": {"ready": False}, "zone": "east-a"}
    ]


def test_another_controller_is_replaced_and_other_owners_stay():
    old, friend = ({"apiVersion": "v1", "kind": "ConfigMap", "name": uid, "uid": uid} for uid in ("old", "friend"))
    current = {"metadata": {"ownerReferences": [old | {"controller": True}, friend]}}
    owners = mirror_of(source("shop", "a", ["10.0.0.1"]), WEB, current)["metadata"]["ownerReferences"]
    assert [owner["uid"] for owner in owners] == ["friend", "u1"]


words = st.dictionaries(st.sampled_from(["a", "b", "c", MANAGED_BY]), st.text(max_size=3), max_size=4)


@given(words, words, words, words)
def test_one_patch_makes_any_mirror_exact(labels, annotations, old_labels, old_annotations):
    found = source("shop", "a", ["10.0.0.1"])
    found["metadata"] |= {"labels": labels, "annotations": annotations}
    current = plain(mirror_of(found, WEB, None))
    current["metadata"] |= {"labels": old_labels, "annotations": old_annotations}
    stored = patched(current, difference(current, mirror_of(found, WEB, current)))
    assert stored["metadata"]["labels"] == {**labels, MANAGED_BY: MANAGER}
    assert stored["metadata"]["annotations"] == annotations
    assert difference(stored, mirror_of(found, WEB, stored)) == {}
