"""Owner references and conditions."""

import pytest

from perdure import Kind
from perdure.objects.fields import condition_of, owners_under

GATEWAY = Kind("networking.istio.io/v1", "Gateway", "gateways")
OWNER = {"metadata": {"name": "it", "uid": "new"}}
OURS = {"apiVersion": GATEWAY.api_version, "kind": "Gateway", "name": "it", "uid": "new", "controller": True}
NAMESAKE = {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "name": "it", "uid": "other"}


@pytest.mark.parametrize(
    ("present", "wanted"),
    [
        pytest.param([], [OURS], id="none"),
        pytest.param([NAMESAKE], [NAMESAKE, OURS], id="another group"),
        pytest.param([OURS, NAMESAKE], [OURS, NAMESAKE], id="order"),
        pytest.param([{**OURS, "uid": "old", "apiVersion": "networking.istio.io/v1beta1"}], [OURS], id="restored"),
        pytest.param([{**NAMESAKE, "controller": True}], [OURS], id="one controller"),
    ],
)
def test_an_owner_takes_a_child_and_other_owners_stay(present, wanted):
    assert owners_under(GATEWAY, OWNER, {"metadata": {"ownerReferences": present}}) == wanted


@pytest.mark.parametrize("status", [None, "fine", {"conditions": "fine"}, {"conditions": ["fine", {}, {"type": "B"}]}])
def test_a_condition_is_absent_from_a_status_of_any_other_shape(status):
    assert condition_of({"status": status}, "A") == {}


def test_a_condition_is_found_by_its_type():
    conditions = [{"type": "A", "status": "True"}, {"type": "B", "status": "False"}]
    assert condition_of({"status": {"conditions": conditions}}, "B") == conditions[1]
