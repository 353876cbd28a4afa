"""We set, repair and remove what our manifest says, and nothing else."""

import json

import pytest

from perdure import Exactly, Kind, annotations_of, dig
from perdure.apis.builtin import (
    CLUSTER_ROLE,
    CONFIG_MAP,
    DEPLOYMENT,
    POD,
    ROLE,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    STATEFUL_SET,
)
from perdure.objects.names import CHILD
from perdure.testing.proxy import Proxy
from tests.sdk.keeper import POD_SPEC, container, names, variables, workload

BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
POOL = Kind("sharing.perdure.io/v1", "Pool", "pools")
MAIN = f"{POD_SPEC}/containers/0"


def tolerations(*keys):
    return [{"key": key, "operator": "Exists"} for key in keys]


def main(it):
    return it.pod()["containers"][0]


@pytest.fixture(scope="module")
def pools(cluster):
    member = {"name": {"type": "string"}, "zone": {"type": "string", "default": "a"}, "weight": {"type": "integer"}}
    members = {"type": "array", "items": {"type": "object", "required": ["name"], "properties": member}}
    members |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name", "zone"]}
    counts = {name: {"type": "integer"} for name in ("size", "replicas")}
    spec = {"type": "object", "properties": {"members": members, **counts}}
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"scale": scale}}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    spec = {"group": POOL.group, "scope": "Namespaced", "names": {"kind": "Pool", "plural": "pools"}}
    header = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    cluster.install([{**header, "metadata": {"name": POOL.resource}, "spec": {**spec, "versions": [version]}}])


def test_none_is_no_opinion_at_any_depth(keeper):
    it = keeper(DEPLOYMENT, SECRET)
    secret = {"kind": "Secret", "stringData": {"set": "value", "unset": None}}
    it.want({"kind": "Deployment", **workload(container(workingDir=None), minReadySeconds=None)}, secret)
    it.edit("add", f"{MAIN}/workingDir", "/srv")
    it.edit("add", "/spec/minReadySeconds", 4)
    assert it.settled()
    assert list(it.get(SECRET)["data"]) == ["set"]


def test_an_empty_mapping_is_repaired_wherever_the_server_keeps_it(keeper):
    it = keeper(BUDGET)
    it.want({"spec": {"maxUnavailable": 1}})
    assert it.want({"spec": {"maxUnavailable": 1, "selector": {}}})["spec"]["selector"] == {}
    it.edit("remove", "/spec/selector")
    assert it.want()["spec"]["selector"] == {}
    it.edit("add", "/spec/selector/matchLabels", {"app": "theirs"})
    assert it.settled()

    dropped = keeper(DEPLOYMENT).want(workload(pod={"nodeSelector": {}}))
    assert dropped["metadata"]["generation"] == 1


def test_of_an_empty_list_no_item_is_ours(keeper):
    it, rule = keeper(ROLE), {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}
    it.want({"rules": [rule]})
    assert not it.want({"rules": []}).get("rules")
    it.edit("add", "/rules", [rule])
    assert it.settled()
    assert it.want({})["rules"] == [rule]
    it.edit("add", "/rules/-", rule, by="kubectl-edit")
    assert not it.want({"rules": []}).get("rules")


def test_a_mapping_that_leaves_takes_its_defaults_and_not_the_keys_of_others(keeper):
    it, probe = keeper(DEPLOYMENT), {"httpGet": {"port": 80}}
    ours = container(livenessProbe=probe, readinessProbe=probe, securityContext={"runAsUser": 1})
    it.want(workload(ours, pod={"nodeSelector": {"ours": "1"}}, strategy={"rollingUpdate": {"maxSurge": 3}}))
    it.edit("add", f"{MAIN}/securityContext/runAsGroup", 2)
    it.edit("add", f"{MAIN}/readinessProbe/periodSeconds", 2)
    it.edit("add", f"{POD_SPEC}/nodeSelector/theirs", "2")
    assert it.want(workload())["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == "25%"
    assert (main(it)["securityContext"], it.pod()["nodeSelector"]) == ({"runAsGroup": 2}, {"theirs": "2"})
    assert not main(it).keys() & {"livenessProbe", "readinessProbe"}


def test_items_of_programs_stay_and_those_from_kubectl_go(keeper):
    it = keeper(DEPLOYMENT)

    def want(*ours):
        pod = {"tolerations": tolerations(*ours), "imagePullSecrets": [{"name": each} for each in ours]}
        it.want(workload(container(env=variables(*ours)), pod=pod))
        found = names(main(it)["env"])
        assert found == names(it.pod()["tolerations"], "key") == names(it.pod()["imagePullSecrets"])
        return found

    def add(name, by):
        it.edit("add", f"{MAIN}/env/-", *variables(name), by=by)
        it.edit("add", f"{POD_SPEC}/tolerations/-", *tolerations(name), by=by)
        it.edit("add", f"{POD_SPEC}/imagePullSecrets/-", {"name": name}, by=by)

    want("a", "b")
    add("theirs", "mesh")
    assert it.settled()
    add("typed", "kubectl-edit")
    assert want("a", "b") == ["a", "b", "theirs"]
    assert want("c", "b", "a") == ["c", "b", "a", "theirs"]
    assert want("d") == ["d", "theirs"]
    it.want(workload())
    assert names(main(it)["env"]) == names(it.pod()["tolerations"], "key") == ["theirs"]


def test_a_key_may_repeat_in_the_manifest_and_nobody_else_overrides_ours(keeper):
    it = keeper(DEPLOYMENT)
    it.want(workload(container(env=variables("A", "A", "B"))))
    it.edit("add", f"{MAIN}/env/-", {"name": "B", "value": "theirs"})
    it.want(workload(container(env=variables("A", "B"))))
    assert main(it)["env"] == variables("A", "B")


def test_a_mount_goes_with_the_volume_that_kubectl_added(keeper):
    it = keeper(DEPLOYMENT)
    before = it.want(workload(pod={"volumes": [{"name": "work", "emptyDir": {}}]}))["spec"]
    it.edit("add", f"{POD_SPEC}/volumes/-", {"name": "debug", "emptyDir": {}}, by="kubectl-edit")
    it.edit("add", f"{MAIN}/volumeMounts", [{"name": "debug", "mountPath": "/debug"}], by="kubectl-edit")
    assert it.want()["spec"] == before


def test_a_pod_keeps_what_admission_gave_it(keeper):
    it = keeper(POD)
    before = it.want({"spec": {"containers": [container()], "tolerations": tolerations("ours")}})["spec"]
    assert len(before["tolerations"]) > 1
    it.edit("add", "/spec/tolerations/-", *tolerations("typed"), by="kubectl-edit")
    after = it.want({"spec": {"containers": [container(image="app")], "tolerations": tolerations("ours")}})["spec"]
    assert after["containers"] == [{**before["containers"][0], "image": "app"}]


def test_a_node_port_stays_while_its_key_does(keeper):
    it = keeper(SERVICE)
    (port,) = it.want({"spec": {"type": "NodePort", "ports": [{"port": 80, "targetPort": 90}]}})["spec"]["ports"]
    ports = [{"name": "new", "port": 81}, {"name": "web", "port": 80}]
    before = it.want({"spec": {"type": "NodePort", "ports": ports}})["spec"]["ports"]
    assert before[1] == {**port, "name": "web", "targetPort": 80}
    it.edit("replace", "/spec/ports/1/port", 8080)
    assert it.want()["spec"]["ports"] == before
    ports[0] = {**ports[0], "nodePort": port["nodePort"]}
    assert it.want({"spec": {"type": "NodePort", "ports": ports}})["spec"]["ports"][0]["nodePort"] == port["nodePort"]
    ports = it.want({"spec": {"ports": [{"name": "web", "port": 80}]}})["spec"]["ports"]
    assert ports == [{"name": "web", "port": 80, "protocol": "TCP", "targetPort": 80}]


@pytest.mark.usefixtures("pools")
def test_a_custom_kind_has_its_own_keys_and_its_own_scale(keeper):
    it = keeper(POOL)
    it.want({"spec": {"size": 6, "replicas": 2, "members": [{"name": "ours", "weight": 1}, {"name": "old"}]}})
    it.edit("add", "/spec/members/-", {"name": "ours", "zone": "b"})
    members = [{"name": "ours", "zone": "a"}, {"name": "ours", "zone": "b"}]
    assert it.want({"spec": {"members": [{"name": "ours"}]}})["spec"] == {"size": 6, "members": members}


def test_replicas_stay_when_the_manifest_stops_setting_them(keeper):
    it = keeper(STATEFUL_SET)
    it.want(workload(replicas=6))
    assert it.want(workload(replicas=None))["spec"]["replicas"] == 6


def test_a_list_without_keys_is_ours_as_a_whole(keeper):
    it, rule = keeper(ROLE), {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}
    it.want({"rules": [rule]})
    for path, value in (("/rules/-", rule), ("/rules/0/resourceNames", ["one"])):
        it.edit("add", path, value)
        assert it.want()["rules"] == [rule]


def test_exactly_takes_a_keyed_list_as_a_whole_and_bears_its_defaults(keeper):
    it = keeper(DEPLOYMENT)
    before = it.want(workload(container(ports=Exactly([{"containerPort": 80}]), env=Exactly([]))))
    assert before["metadata"]["generation"] == 1
    for path, value in (("ports/-", {"containerPort": 81}), ("ports/0/name", "web"), ("env", variables("A"))):
        it.edit("add", f"{MAIN}/{path}", value)
        assert it.want()["spec"] == before["spec"]


def volume(**source):
    return workload(pod={"volumes": [{"name": "data", **source}]})


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        (DEPLOYMENT, workload(), workload(strategy={"type": "Recreate"})),
        (DEPLOYMENT, workload(strategy={"type": "Recreate"}), workload()),
        (STATEFUL_SET, workload(), workload(updateStrategy={"type": "OnDelete"})),
        (DEPLOYMENT, workload(), workload(container(image="host:5000/app"))),
        (DEPLOYMENT, workload(container(image="app:latest")), workload()),
        (DEPLOYMENT, workload(pod={"serviceAccountName": "a"}), workload()),
        (DEPLOYMENT, workload(pod={"serviceAccount": "a"}), workload(pod={"serviceAccount": "b"})),
        (DEPLOYMENT, volume(), volume(secret={"secretName": "a"})),
        (DEPLOYMENT, volume(configMap={"name": "a"}), volume(emptyDir={})),
        (POLICY, {"spec": {"podSelector": {}}}, {"spec": {"podSelector": {}, "egress": [{}]}}),
        (POLICY, {"spec": {"podSelector": {}, "egress": [{}]}}, {"spec": {"podSelector": {}}}),
        (SERVICE, {"spec": {"ports": [{"port": 80}]}}, {"spec": {"ports": [{"port": 81}]}}),
        (
            SERVICE,
            {"spec": {"type": "LoadBalancer", "sessionAffinity": "ClientIP", "ports": [{"port": 80}]}},
            {"spec": {"type": "ExternalName", "externalName": "example.com"}},
        ),
    ],
)
def test_a_changed_child_is_as_a_new_one_would_be(keeper, cluster, kind, old, new):
    it = keeper(kind)
    it.want(old)
    body, path = {**new, "metadata": {"name": "new"}}, cluster.path(kind, namespace=it.namespace)
    fresh = cluster.request("POST", path, body, query={"dryRun": "All"})
    addresses = dict.fromkeys(("clusterIP", "clusterIPs"))
    assert it.want(new)["spec"] | addresses == fresh["spec"] | addresses
    assert len(it.changes) == 1


def test_an_alternative_that_someone_put_in_place_of_ours_is_cleared(keeper):
    it = keeper(DEPLOYMENT)
    before = it.want(workload(container(env=variables("A"), livenessProbe={"tcpSocket": {"port": 80}})))["spec"]
    it.edit("replace", f"{MAIN}/env/0", {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}})
    it.edit("replace", f"{MAIN}/livenessProbe", {"exec": {"command": ["true"]}})
    assert it.want()["spec"] == before


def test_any_number_of_keys_fits(keeper):
    it = keeper(CONFIG_MAP)

    def want(count):
        return it.want({"data": {f"a-rather-long-name-for-a-key-{number}": "" for number in range(count)}})

    assert len(annotations_of(want(9000))[CHILD]) < 1000
    assert len(want(8990)["data"]) == 8990
    it.edit("add", "/data/theirs", "1")
    assert it.settled()
    assert len(want(8000)["data"]) == 8001
    assert it.want({})["data"] == {"theirs": "1"}


def test_a_note_of_the_first_release_is_left_alone_until_the_manifest_changes(keeper):
    it = keeper(DEPLOYMENT)
    it.want(workload(container(env=variables("A", "B"), workingDir="/srv"), pod={"tolerations": tolerations("a", "b")}))
    it.note_as_the_first_release()
    it.edit("add", f"{MAIN}/env/-", *variables("theirs"))
    it.edit("add", f"{POD_SPEC}/tolerations/-", *tolerations("theirs"))
    assert it.settled()
    it.want(workload(container(env=variables("A")), pod={"tolerations": tolerations("a")}))
    assert (names(main(it)["env"]), names(it.pod()["tolerations"], "key")) == (["A", "theirs"], ["a", "theirs"])
    assert "workingDir" not in main(it)


def test_an_old_replica_removes_no_item_and_its_own_are_not_forgotten(keeper):
    async def superseded():
        return True

    it = keeper(SERVICE_ACCOUNT)
    new, old = ({"imagePullSecrets": [{"name": name}]} for name in ("new", "old"))
    it.want(new)
    it.binding.superseded = superseded
    assert it.attempt(old) is None
    assert sorted(names(it.get()["imagePullSecrets"])) == ["new", "old"]
    it.restart()
    assert names(it.want(new)["imagePullSecrets"]) == ["new"]


def test_the_schema_is_fetched_once_when_needed_and_nothing_is_guessed_without_it(keeper, cluster, tmp_path):
    def is_schema(call):
        return call.path.startswith("/openapi/")

    with Proxy(cluster) as proxy:
        it = keeper(DEPLOYMENT, kubeconfig=cluster.write_kubeconfig(tmp_path / "config", url=proxy.url))
        it.want(workload())
        it.want(workload(container(image="app:2")))
        it.restart()
        assert it.settled()
        assert len(proxy.requests(when=is_schema)) == 1
        before = it.edit("add", f"{POD_SPEC}/containers/-", container("sidecar"))
        with proxy.answer(500, when=is_schema):
            assert "cannot get the schema of apps/v1" in it.attempt(workload()).message
        assert it.get() == before
        it.want()
        assert names(it.pod()["containers"]) == ["main", "sidecar"]


def restore(cluster, saved, namespace):
    metadata = {name: saved["metadata"].get(name) for name in ("name", "labels", "annotations")}
    return cluster.create({**saved, "metadata": {**metadata, "namespace": namespace}})


def test_an_owner_restored_into_another_namespace_takes_its_children_back(keeper, cluster):
    it = keeper(CONFIG_MAP)
    saved, namespace = it.want({"data": {"kept": "1", "dropped": "2"}}), cluster.namespace()
    restored = restore(cluster, saved, namespace)
    it.move_to(namespace)
    child = it.want({"data": {"kept": "1"}})
    assert (child["metadata"]["uid"], child["data"]) == (restored["metadata"]["uid"], {"kept": "1"})
    assert names(child["metadata"]["ownerReferences"], "uid") == [it.owner["metadata"]["uid"]]
    assert cluster.get(saved) == saved


def test_a_cluster_wide_child_is_taken_back_only_once_its_former_owner_has_gone(keeper, cluster):
    it = keeper(CLUSTER_ROLE)
    former, name = it.owner, it.namespace
    it.want({"metadata": {"name": name}})
    it.move_to(cluster.namespace())
    assert it.attempt().reason == "ChildConflict"
    cluster.delete(former)
    it.want()
    assert json.loads(dig(it.get(name=name), "metadata", "annotations", CHILD))["owner"] == f"{it.namespace}/it"
