"""`bind` and `escalate`, against the API server's own rules."""

import json
from dataclasses import replace

import pytest

import worker
from perdure import Permission, Workflow, children
from perdure.admin.permissions import rules
from perdure.apis.builtin import CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING
from perdure.lab import ApiError
from perdure.testing import eventually
from tests.deploy import granter
from tests.deploy.granter import EDIT, Grant
from tests.support import ROOT, exit_code, manifest
from tests.support.confined import account, confined_operator, rbac

WIDE, NARROW = "tests.deploy.granter:wide", "tests.deploy.granter:narrow"


def powers(controller):
    found = rules({controller: controller.settings()})
    return {
        " ".join(filter(None, (verb, rule.resource, *rule.names, scope.namespace)))
        for scope in found
        for rule in found[scope]
        for verb in {"bind", "escalate"}.intersection(rule.verbs)
    }


@pytest.mark.parametrize(
    ("kinds", "declared", "expected"),
    [
        ([ROLE_BINDING], [], {"bind clusterroles", "bind roles"}),
        ([CLUSTER_ROLE_BINDING], [], {"bind clusterroles"}),
        ([ROLE], [], {"escalate roles"}),
        ([CLUSTER_ROLE], [], {"escalate clusterroles"}),
        ([ROLE_BINDING], [EDIT], {"bind clusterroles edit"}),
        ([ROLE_BINDING, ROLE], [EDIT], {"bind clusterroles edit", "bind roles", "escalate roles"}),
        ([ROLE], [Permission(ROLE, ["escalate"], namespace="tools")], {"escalate roles tools"}),
    ],
)
def test_each_kind_brings_its_verb_unless_that_is_declared(kinds, declared, expected):
    workflow = Workflow("Grant", ensure=[children(*kinds, name="grants")(lambda grant: [])])
    assert powers(replace(granter.wide, workflow=workflow, permissions=declared)) == expected


def test_a_controller_that_holds_what_it_grants_gets_neither():
    assert powers(worker.sesame()) == set()


def test_what_is_granted_is_said(capsys):
    rbac(f"--controllers={WIDE}")
    assert "wide may bind any ClusterRole, even cluster-admin; to narrow" in capsys.readouterr().err


def test_every_such_child_is_made_under_the_printed_roles(lab, cluster, kit, ns):
    cluster.install([Grant.crd()])
    with confined_operator(lab, WIDE, f"--cluster-id={ns}", env={"PYTHONPATH": ROOT}):
        grant = kit.ready(cluster.apply(manifest(Grant.KIND, ns, ns)))
        assert len(cluster.list(ROLE_BINDING, ns)) == 2
        cluster.delete(grant)
        eventually(lambda: cluster.get(grant) is None)


def test_a_narrowed_account_binds_only_what_is_named_and_doctor_knows(cluster, closed_address, ns, monkeypatch, capsys):
    def bind(role, namespace):
        body = {"apiVersion": ROLE_BINDING.api_version, **granter.binding(ROLE_BINDING, role, CLUSTER_ROLE, role)}
        return cluster.request("POST", cluster.path(ROLE_BINDING, namespace=namespace), body, token=held.token)

    def doctor(name):
        capsys.readouterr()
        exit_code("doctor", f"--controllers={name}", f"--kubeconfig={held.kubeconfig()}", "-o", "json")
        return [each["message"] for each in json.loads(capsys.readouterr().out)["checks"]]

    monkeypatch.setenv("TEMPORAL_ADDRESS", closed_address)
    monkeypatch.setattr(granter, "narrow", replace(granter.narrow, permissions=[replace(EDIT, namespace=ns)]))
    eventually(lambda: cluster.get(CLUSTER_ROLE, "edit").get("rules"))  # an empty role may be bound by anyone
    with account(cluster, f"--controllers={NARROW}") as held:
        assert bind("edit", ns)["roleRef"]["name"] == "edit"
        for role, namespace in (("cluster-admin", ns), ("edit", "default")):
            with pytest.raises(ApiError, match="is attempting to grant RBAC permissions"):
                bind(role, namespace)
        assert "it may bind the ClusterRole edit" in doctor(NARROW)
        monkeypatch.setattr(granter, "narrow", replace(granter.narrow, permissions=[]))
        assert "cannot bind clusterroles.rbac.authorization.k8s.io in all namespaces" in doctor(NARROW)
