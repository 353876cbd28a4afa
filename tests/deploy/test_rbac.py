"""`perdure rbac`. Each controller's own tests show that its roles suffice: see tests/support/confined.py."""

import pytest
import yaml

from perdure.apis.builtin import NAMESPACE
from perdure.testing import eventually
from tests.support import ROOT, exit_code
from tests.support.confined import account, confined_operator, rbac

VAULT, PAIRED = (f"--controllers=tests.deploy.vault:{name}" for name in ("vault", "paired"))


def places(manifests):
    return [(each["kind"], each["metadata"].get("namespace")) for each in manifests if "Binding" not in each["kind"]]


def test_only_the_flags_that_roles_depend_on_are_needed(monkeypatch):
    monkeypatch.setenv("PERDURE_VAULT_NAMESPACE", "safe")
    assert places(rbac(VAULT, "-n", "ops", "--leader-elect")) == [
        ("ServiceAccount", "ops"),
        ("ClusterRole", None),
        ("Role", "keys"),
        ("Role", "ops"),
        ("Role", "safe"),
    ]


def test_one_cluster_is_printed_at_a_time_and_the_others_are_mentioned(capsys):
    assert ("Role", "shops") not in places(rbac("--controllers=serviceexport", "--hub-namespace=shops"))
    assert "--cluster hub" in capsys.readouterr().err
    hub = rbac("--controllers=serviceexport,sesame", "--cluster=hub", "--hub-namespace=shops", "--leader-elect")
    assert places(hub) == [("ServiceAccount", "shops"), ("Role", "shops")]
    assert [rule["resources"] for rule in hub[1]["rules"]] == [["serviceexportconfigs"]]


def test_a_name_that_looks_like_a_number_stays_text():
    assert rbac("--controllers=globalservice", "--name=0123", "-n", "null")[0]["metadata"]["name"] == "0123"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "give --controllers"),
        ([VAULT], "the roles of vault depend on --vault-namespace"),
        ([PAIRED, "--vault-namespace=safe"], "vault needs --vault-url"),
        ([VAULT, "--vault-namespace=Safe"], "'Safe' cannot name a namespace"),
        (["--controllers=resourceimport", "--member-namespace=a/b"], "--member-namespace: 'a/b' is not the name of"),
        (["--controllers=resourceimport", "--cluster=hub"], "choose from local, leader"),
        (["--controllers=sesame", "--name=a:b"], "cannot name a ServiceAccount"),
    ],
)
def test_a_mistake_prints_no_manifest(arguments, said, capsys):
    code = exit_code("rbac", *arguments)
    out, err = capsys.readouterr()
    assert (code, out) == (2, "")
    assert said in err


def test_an_outsiders_controller_works_under_its_roles(lab, cluster, kit, monkeypatch):
    folder, namespace = ROOT / "examples" / "website", cluster.namespace("roles")
    monkeypatch.syspath_prepend(folder)
    from website import Website

    cluster.install([Website.crd()])
    site = yaml.safe_load((folder / "hello.yaml").read_text())
    site["metadata"]["namespace"] = namespace
    with confined_operator(lab, "website:controller", f"--cluster-id={namespace}", env={"PYTHONPATH": folder}):
        cluster.apply(site)
        kit.ready(site, 60)
        cluster.delete(site)
        eventually(lambda: cluster.get(site) is None)
    cluster.delete(NAMESPACE, namespace)


def test_a_denied_request_fails_the_tests_that_made_it(lab, cluster):
    lacking = pytest.raises(AssertionError, match=r"lack .*'list', 'configmaps'")
    with lacking, account(cluster, "--controllers=globalservice") as other:
        flags = ["--vault-url=unused", "--vault-namespace=default", f"--kubeconfig={other.kubeconfig()}"]
        with lab.operator(VAULT.partition("=")[2], *flags, env={"PYTHONPATH": ROOT}):
            eventually(other.denied, 60)
