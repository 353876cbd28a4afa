"""`perdure.apis.builtin` against what a real API server says that it serves."""

import re

from perdure import Kind
from perdure.apis import builtin


def stable_kinds(cluster):
    """The groups of CRDs are left out: their APIServices are marked as managed in another way."""
    own = cluster.list(builtin.API_SERVICE, labels="kube-aggregator.kubernetes.io/automanaged=onstart")
    groups = {each["spec"].get("group") for each in own} | {builtin.API_SERVICE.group}
    preferred = [
        each["preferredVersion"] for each in cluster.request("GET", "/apis")["groups"] if each["name"] in groups
    ]
    stable = [each["groupVersion"] for each in preferred if re.fullmatch(r"v\d+", each["version"])]
    for path in ("/api/v1", *(f"/apis/{version}" for version in stable)):
        found = cluster.request("GET", path)
        for each in found["resources"]:
            if "/" not in each["name"]:
                yield Kind(found["groupVersion"], each["kind"], each["name"], each["namespaced"])


def constant(kind):
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", kind.name).upper()
    return f"EVENTS_{words}" if kind.group == "events.k8s.io" else words


def test_every_stable_kind_has_its_name_and_no_other_kind_has_one(cluster):
    served = {constant(kind): kind for kind in stable_kinds(cluster)}
    named = {name: value for name, value in vars(builtin).items() if isinstance(value, Kind)}
    assert named == {**served, "CRD": served["CUSTOM_RESOURCE_DEFINITION"]}
