import json
import subprocess

import pytest

from perdure.apis.builtin import CLUSTER_ROLE, CONFIG_MAP, CRD, NAMESPACE, ROLE, SECRET
from perdure.lab import ApiError, LabError
from perdure.objects.kind import Kind
from perdure.testing import eventually
from tests.support import manifest

WIDGET = Kind("lab.example.com/v1", "Widget", "widgets")


def widgets(description):
    schema = {"type": "object", "description": description, "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": CRD.api_version,
        "kind": CRD.name,
        "metadata": {"name": WIDGET.resource},
        "spec": {
            "group": WIDGET.group,
            "scope": "Namespaced",
            "names": {"kind": WIDGET.name, "plural": WIDGET.plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def test_an_object_from_creation_to_deletion(cluster, ns):
    one = manifest(CONFIG_MAP, "one", ns, {"labels": {"team": "a"}}, data={"a": "1"})
    cluster.create(one)
    cluster.apply(manifest(CONFIG_MAP, "two", ns))
    cluster.patch(CONFIG_MAP, "one", ns, {"data": {"a": None, "b": "2"}})

    assert cluster.get(one)["data"] == {"b": "2"}
    assert len(cluster.list(CONFIG_MAP, ns)) == 2
    assert cluster.list(CONFIG_MAP, ns, {"team": "a"}) == [cluster.get(CONFIG_MAP, "one", ns)]
    assert cluster.delete(CONFIG_MAP, "one", ns) is True
    assert cluster.delete(one) is False
    assert cluster.get(one) is None


def test_a_watch_begins_with_what_exists_however_long_its_kind_has_been_quiet(cluster, ns):
    made = cluster.create(manifest(ROLE, "quiet", ns))
    cluster.create(manifest(CONFIG_MAP, "later", ns))
    assert ("ADDED", made) in cluster.watch(ROLE)


def test_a_watch_that_is_refused_says_why(cluster):
    with pytest.raises(ApiError, match=r"nothings.* 404 "):
        next(cluster.watch(Kind("v1", "Nothing", "nothings")))


def test_any_text_survives_apply(cluster, ns):
    data = {"text": "".join(map(chr, range(0x100))) + "🚀 \u2028 \ufeff \uffff \\u0041 日本語"}
    assert cluster.apply(manifest(CONFIG_MAP, "text", ns, data=data))["data"] == data


def test_a_refusal_carries_the_servers_message(cluster, ns):
    with pytest.raises(ApiError, match=r"422.*Not_Valid.*RFC 1123") as caught:
        cluster.create(manifest(CONFIG_MAP, "Not_Valid", ns))
    assert caught.value.reason == "Invalid"


def test_a_kind_that_is_not_served_is_never_taken_for_absence(cluster):
    for version in ("v1", "nowhere.example.com/v1"):
        gizmo = Kind(version, "Gizmo", "gizmos")
        with pytest.raises(ApiError, match="404"):
            cluster.get(gizmo, "a", "default")
        with pytest.raises(LabError, match="does not serve Gizmo"):
            cluster.apply(manifest(gizmo, "a", "default"))


def test_a_delete_without_a_name_takes_nothing(cluster, ns):
    kept = cluster.apply(manifest(CONFIG_MAP, "kept", ns))
    with pytest.raises(LabError, match="needs a name"):
        cluster.delete(CONFIG_MAP, "", ns)
    assert cluster.get(kept)


def test_an_installed_crd_is_never_overwritten(cluster):
    cluster.install([widgets("first")])
    before = cluster.get(CRD, WIDGET.resource)
    assert cluster.install([widgets("second")]) == []
    assert cluster.get(CRD, WIDGET.resource)["spec"] == before["spec"] != widgets("second")["spec"]


def test_a_new_kinds_status_is_written_and_its_dependents_collected(cluster, ns):
    cluster.install([widgets("first")])
    owner = cluster.apply(manifest(WIDGET, "owner", ns))
    assert cluster.patch_status(WIDGET, "owner", ns, {"status": {"a": 1}})["status"] == {"a": 1}
    assert cluster.patch_status(WIDGET, "owner", ns, {"b": 2})["status"] == {"a": 1, "b": 2}

    reference = {"apiVersion": WIDGET.api_version, "kind": "Widget", "name": "owner", "uid": owner["metadata"]["uid"]}
    child = cluster.apply(manifest(CONFIG_MAP, "child", ns, {"ownerReferences": [reference]}))
    cluster.delete(owner)
    eventually(lambda: cluster.get(child) is None)


def test_a_deleted_namespace_is_emptied(cluster, ns):
    inside = cluster.apply(manifest(CONFIG_MAP, "inside", ns))
    cluster.delete(NAMESPACE, ns)
    eventually(lambda: cluster.get(inside) is None)


def test_a_service_accounts_kubeconfig_has_only_its_permissions(lab, cluster, ns):
    cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "reader", "namespace": ns}})
    binding = {"apiVersion": ROLE.api_version, "kind": "RoleBinding", "metadata": {"name": "reader", "namespace": ns}}
    role = {"apiGroup": ROLE.group, "kind": CLUSTER_ROLE.name, "name": "view"}
    cluster.apply(binding | {"roleRef": role, "subjects": [{"kind": "ServiceAccount", "name": "reader"}]})
    kubectl = [lab.bin("kubectl"), "--kubeconfig", cluster.kubeconfig_for("reader", ns), "get", "--raw"]
    audit = cluster.audit("kubectl/")

    def read(kind):
        return subprocess.run([*kubectl, cluster.path(kind, namespace=ns)], env=lab.env, capture_output=True, text=True)

    assert json.loads(eventually(lambda: read(CONFIG_MAP).stdout))["items"] == []
    assert "Forbidden" in read(SECRET).stderr
    eventually(lambda: audit.requests(ns)[-1].status == 403)
    assert audit.requests(ns)[-1].user == f"system:serviceaccount:{ns}:reader"


def test_an_audit_holds_one_clients_requests_since_it_began(cluster, ns):
    before = cluster.apply(manifest(CONFIG_MAP, "before", ns))
    ours, others = cluster.audit("perdure-lab"), cluster.audit("someone-else/")
    assert ours.requests() == []

    cluster.get(before)
    cluster.request("DELETE", cluster.path(CONFIG_MAP, "before", ns), query={"dryRun": "All"})
    cluster.apply(manifest(CONFIG_MAP, "after", ns))

    assert [request.verb for request in ours.requests()] == ["get", "delete", "patch"]
    assert [(write.resource, write.namespace, write.name) for write in ours.writes()] == [("configmaps", ns, "after")]
    assert others.requests() == []
