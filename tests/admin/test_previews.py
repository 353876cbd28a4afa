"""`diff` and `run --dry-run` with no operator: what they show, hide and refuse."""

import base64
import json
import subprocess
import sys

import pytest

from perdure.apis.builtin import CONFIG_MAP
from perdure.objects.names import LAST_APPLIED
from perdure.testing import consistently, eventually
from tests.admin import gadgets
from tests.serviceexport import scenario as serviceexport
from tests.support import fetch, manifest

pytestmark = pytest.mark.usefixtures("workshop")


def painted(ns, colour, **metadata):
    child = manifest(CONFIG_MAP, "lamp", ns, data={"colour": colour})
    child["metadata"] |= {"labels": {gadgets.OWNER: "yes"}, **metadata}
    return child


def test_the_servers_defaults_count_and_standard_input_is_read(lab, env, ns):
    text = "apiVersion: commands.example.com/v1\r\nkind: Gadget\r\nmetadata: {name: lamp}\r\nspec: {}\r\n"
    command = [sys.executable, "-m", "perdure", "diff", "-f", "-", "-n", ns, "--controllers", gadgets.NAME]
    done = subprocess.run(command, input=text.encode("utf-8-sig"), env=lab.env | env, capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")
    assert f"+ create ConfigMap {ns}/lamp\n" in done.stdout.decode()
    assert "+   colour: grey\n" in done.stdout.decode()


def test_a_file_and_a_folder_may_have_spaces_in_their_paths(gadget, tmp_path, ns):
    (folder := tmp_path / "my manifests").mkdir()
    (path := folder / "desk lamp.yaml").write_text(json.dumps(gadgets.manifest("lamp", ns)))
    for given in (path, folder):
        outcome = gadget("diff", "-f", given)
        assert outcome.code == 1, outcome
        assert f"+ create ConfigMap {ns}/lamp\n" in outcome.out


def test_a_field_that_kubectl_apply_would_remove_is_removed(cluster, gadget, file, ns):
    red = gadgets.manifest("lamp", ns, colour="red")
    cluster.create({**red, "metadata": {**red["metadata"], "annotations": {LAST_APPLIED: json.dumps(red)}}})
    cluster.create(painted(ns, "red"))
    out = gadget("diff", "-f", file(gadgets.manifest("lamp", ns))).out
    assert "-   colour: red\n    +   colour: grey\n" in out


def test_no_value_of_a_secret_is_shown(cluster, gadget, file, ns):
    def secret(name, password, pin):
        metadata = {"name": name, "namespace": ns, "labels": {gadgets.OWNER: "yes"}}
        return {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata,
            "stringData": {"password": password, "pin": pin},
        }

    cluster.apply(secret("source", "old-opensesame", "7x1"))
    cluster.apply(secret("lamp", "old-opensesame", "7x1"))
    cluster.apply(gadgets.manifest("lamp", ns, secret="source"))
    path = file(secret("source", "new-opensesame", "9z2"))
    for form in ("text", "json", "yaml"):
        outcome = gadget("diff", "-f", path, "-o", form)
        assert outcome.code == 1
        assert "[redacted] (changed)" in outcome.out
        for value in ("old-opensesame", "new-opensesame", "7x1", "9z2"):
            assert value not in outcome.out + outcome.err
            assert base64.b64encode(value.encode()).decode() not in outcome.out + outcome.err


def test_refusals_and_suspension_are_told(gadget, file, ns):
    suspended = gadgets.manifest("idle", ns)
    suspended["metadata"]["annotations"] = {"perdure.io/suspend": "true"}
    outcome = gadget("diff", "-f", file(suspended))
    assert (outcome.code, "! suspended" in outcome.out) == (0, True)
    outcome = gadget("diff", "-f", file(gadgets.manifest("lamp", ns, colour="plaid")))
    assert r"! refused in step paint: spec.colour: plaid is \x1b[31mnot a colour" in outcome.out
    assert "create" not in outcome.out


@pytest.mark.parametrize(
    ("change", "flags", "cause"),
    [
        ({"spec": {"color": "red"}}, [], 'unknown field "spec.color"'),
        ({"spec": {"colour": 7}}, [], "spec.colour"),
        ({"kind": "Gadgit"}, [], "does not serve Gadgit"),
        ({"metadata": {"name": "lamp", "namespace": "nowhere"}}, [], 'namespaces "nowhere" not found'),
        ({}, ["-n", "other"], "but -n says other"),
    ],
)
def test_what_kubectl_would_refuse_is_an_error(gadget, file, ns, change, flags, cause):
    outcome = gadget("diff", "-f", file(gadgets.manifest("lamp", ns) | change), *flags)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert cause in outcome.err


def test_missing_flags_and_a_dead_hub_are_errors_only_where_they_matter(lab, perdure, file, closed_address, ns):
    flags = serviceexport.prepare(lab)
    export = {"apiVersion": "networking.kubeslice.io/v1beta1", "kind": "ServiceExport", "metadata": {"name": "cart"}}
    assert perdure("diff", "-f", file(manifest(CONFIG_MAP, "plain", ns))).code == 0
    outcome = perdure("diff", "-f", file(export))
    assert (outcome.code, "--hub-kubeconfig" in outcome.err) == (2, True)
    dead = lab.remote().write_kubeconfig(lab.dir / "dead-hub", url=f"https://{closed_address}")
    outcome = perdure("diff", "-f", file(export), *flags, "--hub-kubeconfig", dead)
    assert (outcome.code, "in the hub cluster" in outcome.err) == (2, True)


def test_a_dry_run_tells_each_change_once_and_makes_none(cluster, workshop, closed_address, ns):
    workshop.make("lamp", ns, colour="red")
    audit = cluster.audit()
    # Without Temporal it could take no task.
    flags = ["--temporal-address", closed_address, "--metrics-bind-address", workshop.address, "--leader-elect"]
    # It may not even ask for a dry run of the creation.
    with workshop.lacking("create", "configmaps"), workshop.start("--dry-run", *flags) as dry:

        def told(words):
            return dry.log().count(f"{words} ConfigMap {ns}/lamp")

        eventually(lambda: "would cause changes" in dry.log())
        assert told("would create") == 1
        assert [fetch(workshop.address, page)[0] for page in ("readyz", "metrics")] == [200, 200]
        cluster.apply(manifest(CONFIG_MAP, "neighbour", ns))
        consistently(lambda: told("would create") == 1, 1)
        cluster.create(painted(ns, "blue"))
        eventually(lambda: told("would update") == 1)
        cluster.delete(gadgets.manifest("lamp", ns))
        eventually(lambda: f"{ns}/lamp] nothing would change any more" in dry.log())
    assert dry.returncode == 0
    assert audit.writes() == []
