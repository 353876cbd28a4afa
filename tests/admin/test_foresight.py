"""`diff` of what does not exist yet: namespaces to come, what lies behind a wait, and kustomizations."""

import json
from pathlib import Path

import pytest

from perdure.apis.builtin import CONFIG_MAP, NAMESPACE
from tests.admin.estate import NAMES, Shop, Team
from tests.support import manifest


@pytest.fixture
def diff(cluster, perdure):
    cluster.install([Team.crd(), Shop.crd()])
    return lambda *arguments: perdure("diff", *arguments, "--controllers", NAMES)


def created(outcome):
    assert outcome.code == 1, outcome
    return {f"{each['kind']} {each['name']}": each["later"] for each in outcome.json["changes"] if not each["before"]}


def test_children_behind_a_wait_are_marked_as_later(diff, file, ns):
    path = file(manifest(Shop.KIND, "a", ns, spec={}))
    assert created(diff("-f", path, "-o", "json")) == {"ServiceAccount a": False, "Job a": False, "ConfigMap a": True}
    out = diff("-f", path).out
    assert f"! waiting in step migrate: Job {ns}/a is not ready" in out
    assert f"+ create ConfigMap {ns}/a (later)\n" in out
    assert "Succeeded" not in out
    assert out.endswith("3 to create, 1 to update; 1 of these later.\n")


def test_a_step_that_fails_behind_a_wait_is_told_and_is_no_error(diff, file, ns):
    outcome = diff("-f", file(manifest(Shop.KIND, "a", ns, spec={"sign": "ajar"})))
    assert (outcome.code, "cannot be previewed (KeyError: 'ajar'" in outcome.out) == (1, True)


def test_objects_may_lie_in_a_namespace_that_a_controller_or_a_manifest_makes(cluster, diff, file):
    shop, team = manifest(Shop.KIND, "a", "to-come", spec={}), manifest(Team.KIND, "to-come")
    audit = cluster.audit()
    assert created(diff("-f", file(team, manifest(CONFIG_MAP, "b", "to-come"), shop), "-o", "json")) == {
        "Namespace to-come": False,
        "Job welcome": False,
        **dict.fromkeys(("ServiceAccount a", "Job a", "ConfigMap a"), True),
    }
    assert created(diff("-f", file(manifest(NAMESPACE, "to-come"), shop), "-o", "json"))["Job a"] is False
    outcome = diff("-f", file(team, shop | {"spec": {"sing": "x"}}))
    assert (outcome.code, 'unknown field "spec.sing"' in outcome.err) == (2, True)
    assert audit.writes() == []


def test_a_kustomization_is_built(lab, diff, tmp_path, monkeypatch, ns):
    def refusal(*arguments):
        outcome = diff(*arguments)
        assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
        return outcome.err

    assert "not a folder with a kustomization.yaml" in refusal("-k", tmp_path)
    (tmp_path / "kustomization.yaml").write_text(f"namespace: {ns}\nnamePrefix: my-\nresources: [shop.yaml]\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "needs kubectl or kustomize" in refusal("-k", tmp_path)
    monkeypatch.setenv("PATH", str(Path(lab.bin("kubectl")).parent))
    assert "shop.yaml" in refusal("-k", tmp_path)
    (tmp_path / "shop.yaml").write_text(json.dumps(manifest(Shop.KIND, "a", spec={})))
    assert f"+ create Job {ns}/my-a\n" in diff("-k", tmp_path).out
    assert "give -k" in refusal("-Rf", tmp_path)
    assert "neither -f nor -R" in refusal("-k", tmp_path, "-f", tmp_path)
    assert "-f FILE" in refusal()
