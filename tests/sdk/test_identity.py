"""The group tells kinds apart, and the version does not."""

import pytest

from perdure.objects.fields import owners_of
from perdure.testing import Kit, eventually
from perdure.testing.site import stand_in
from tests.sdk.gateways import EDGE, MESH, SCALERS, Gateway
from tests.sdk.things import Thing
from tests.support import manifest


@pytest.fixture(scope="module", autouse=True)
def gateways(lab):
    lab.cluster.install([stand_in(MESH), stand_in(EDGE)])
    with Kit(lab) as kit:
        kit.run("tests.sdk.gateways:controller")
        yield


def test_two_kinds_of_one_name_are_two_children_and_each_is_pruned(kit):
    it = Thing(kit, Gateway).set(first=[manifest(MESH, "it"), manifest(EDGE, "it")])
    it.ready()
    assert it.child(MESH) and it.child(EDGE)
    it.set(first=[manifest(EDGE, "it")]).ready()
    assert it.child(EDGE) and not it.child(MESH)


def test_a_reference_to_a_namesake_of_the_owner_in_another_group_stays(kit, cluster):
    it = Thing(kit, Gateway).set(first=[manifest(EDGE, "it", spec={"n": 1})])
    it.ready()
    uid = cluster.create(manifest(MESH, "it", it.namespace))["metadata"]["uid"]
    both = [*owners_of(it.child(EDGE)), {"apiVersion": MESH.api_version, "kind": "Gateway", "name": "it", "uid": uid}]
    cluster.patch(EDGE, "it", it.namespace, {"metadata": {"ownerReferences": both}, "spec": {"n": 2}})
    eventually(lambda: it.child(EDGE)["spec"] == {"n": 1})
    assert owners_of(it.child(EDGE)) == both


def test_a_child_is_not_pruned_for_being_seen_in_another_version(kit):
    spec = {"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "it"}}
    it = Thing(kit, Gateway).set(first=[manifest(SCALERS[0], "it", spec=spec)])
    it.ready()
    uid = it.child(SCALERS[0])["metadata"]["uid"]
    it.set(first=[manifest(SCALERS[1], "it", spec=spec)]).ready()
    assert it.child(SCALERS[0])["metadata"]["uid"] == uid
