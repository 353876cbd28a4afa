"""Conversion through a real API server, and the way from one version to two."""

import base64
import json

from perdure import annotations_of
from perdure.apis.builtin import CRD, MUTATING_WEBHOOK_CONFIGURATION, NAMESPACE, SERVICE
from perdure.objects.fields import condition_of
from perdure.testing import eventually
from tests.support import manifest, reserved_address

PORTS = [{"name": "web", "number": 80, "secure": True}, {"name": "ssh", "number": 22, "secure": False}]


def test_nothing_is_lost_through_an_older_version(garage):
    garage.run("second")
    made = garage.kit.ready(garage.create(kilobytes=2500, colour="red", ports=PORTS))
    garage.cluster.patch_status(garage.new, "one", garage.namespace, {"replicas": 3, "note": "kept"})
    old = garage.get(garage.old)
    assert old["spec"]["megabytes"] == 2 and old["status"]["note"] == "kept" and "replicas" not in old["status"]
    assert "use v1" in garage.kubectl("get", f"engines.v1alpha1.{garage.group}").stderr

    garage.cluster.request("PUT", garage.cluster.path(garage.old, "one", garage.namespace), old)
    now = garage.get()
    assert (now["spec"], now["metadata"]["generation"], now["status"]["replicas"]) == (made["spec"], 1, 3)
    assert not [key for key in annotations_of(now) if "kept" in key]

    garage.edit(garage.old, legacy="only here", ports=[{"name": "dns", "number": 53}, {"name": "web", "number": 8080}])
    ports = [{"name": "dns", "number": 53, "secure": False}, {"name": "web", "number": 8080, "secure": True}]
    assert garage.get()["spec"] == {**made["spec"], "ports": ports}
    garage.edit(kilobytes=4000)
    assert {"megabytes": 4, "legacy": "only here"}.items() <= garage.get(garage.old)["spec"].items()


def test_server_side_apply_works_in_each_version_and_from_one_to_the_other(garage):
    garage.run("admitting")
    garage.kit.ready(garage.cluster.apply(garage.manifest(garage.old, megabytes=1, legacy="x"), manager="flux"))
    garage.edit(colour="blue")
    garage.cluster.apply(garage.manifest(garage.old, megabytes=2), manager="flux")
    assert (garage.get()["spec"]["colour"], garage.get(garage.old)["spec"]["legacy"]) == ("blue", "")
    applied = garage.cluster.apply(garage.manifest(kilobytes=2001), manager="flux")
    assert (applied["spec"]["kilobytes"], applied["spec"]["colour"]) == (2001, "blue")
    assert "perdure.io/unconverted" not in annotations_of(garage.kit.ready(applied))


def test_a_new_version_is_served_only_once_it_can_be_and_objects_are_stored_anew(garage, capsys):
    assert garage.command("crds", "first", "--install") == 0
    garage.create(garage.old, "one", megabytes=7)
    garage.create(garage.old, "two", megabytes=2, legacy="only here")
    assert garage.command("crds", "second", "--upgrade") == 0
    assert "the version v1 is added" in capsys.readouterr().out
    assert [each["name"] for each in garage.crd()["spec"]["versions"] if each["served"]] == ["v1alpha1"]
    eventually(lambda: garage.patch({"metadata": {"labels": {"no": "operator"}}}, garage.old))

    operator = garage.run("second")
    assert eventually(lambda: garage.kit.ready(garage.get(name="two")))["spec"]["kilobytes"] == 2000
    assert "seven is out of the question" in eventually(lambda: condition_of(garage.get(), "Stalled"))["message"]
    assert garage.get(garage.old)["spec"]["megabytes"] == 7
    eventually(lambda: "2 engines are stored in v1" in operator.log())

    assert garage.command("crds", "second", "--upgrade") == 0
    assert f"Warning: Engine {garage.namespace}/one" in capsys.readouterr().out
    assert garage.crd()["status"]["storedVersions"] == ["v1"]
    assert garage.get(garage.old, "two")["spec"]["legacy"] == "only here"
    garage.edit(garage.old, megabytes=8)
    assert garage.kit.ready(garage.get())["spec"]["kilobytes"] == 8000


def store_in_old(garage):
    versions = [{**each, "storage": each["name"] == "v1alpha1"} for each in garage.crd()["spec"]["versions"]]
    garage.cluster.patch(CRD, garage.new.resource, None, {"spec": {"versions": versions}})
    eventually(lambda: garage.patch({}, garage.old) and stored(garage) == garage.old.api_version)


def stored(garage):
    key = f"/local/{garage.group}/engines/{garage.namespace}/one".encode()
    url = next(each for each in garage.lab.etcd.command if "listen-client" in each).partition("=")[2]
    asked = garage.cluster._http.request("POST", f"{url}/v3/kv/range", json={"key": base64.b64encode(key).decode()})
    return json.loads(base64.b64decode(asked.json()["kvs"][0]["value"]))["apiVersion"]


def test_an_unconverted_object_that_is_stored_in_the_old_version_can_be_written_to_and_rewritten(garage):
    garage.run("second", "--namespaces=default")
    garage.create(garage.old, megabytes=7)
    store_in_old(garage)
    garage.cluster.patch_status(garage.new, "one", garage.namespace, {"observedGeneration": 1})
    assert garage.get()["status"] == {"observedGeneration": 1}
    assert garage.command("crds", "second", "--upgrade") == 0
    garage.patch({"metadata": {"labels": {"through": "v1"}}})
    assert (stored(garage), garage.get(garage.old)["spec"]["megabytes"]) == (garage.new.api_version, 7)


def test_the_command_rewrites_what_no_operator_has_and_trims_nothing_that_it_cannot(garage, capsys):
    operator = garage.run("second", "--namespaces=default")
    garage.create(kilobytes=2500)
    store_in_old(garage)

    operator.kill()
    assert garage.command("crds", "second", "--upgrade") == 2
    assert "Nothing is lost" in capsys.readouterr().err and len(garage.crd()["status"]["storedVersions"]) == 2
    operator.start()
    eventually(lambda: operator.log().count("running engines") == 2)
    assert garage.command("crds", "second", "--upgrade") == 0
    assert (stored(garage), garage.get()["spec"]["kilobytes"]) == (garage.new.api_version, 2500)

    operator.kill()
    garage.cluster.delete(NAMESPACE, garage.namespace)
    eventually(lambda: garage.cluster.get(NAMESPACE, garage.namespace) is None, 60)


def test_a_new_form_of_the_spec_is_no_edit_that_would_let_a_record_be_undone(garage):
    with garage.run("insured"):
        garage.kit.ready(garage.create(garage.old, megabytes=1, legacy="only here"))
    garage.run("reinsured")
    assert eventually(lambda: condition_of(garage.get(), "Stalled"))["reason"] == "RecordChanged"


def test_an_operator_that_cannot_be_reached_takes_no_version_away(garage, closed_address):
    assert garage.command("crds", "first", "--install") == 0
    garage.create(garage.old, megabytes=1)
    operator = garage.run("admitting", f"--webhook-url=https://{closed_address}")
    assert "v1 is not served" in operator.log()
    assert [(each["served"], each["storage"]) for each in garage.crd()["spec"]["versions"]] == [
        (False, False),
        (True, True),
    ]
    garage.patch({"metadata": {"finalizers": []}}, garage.old)
    assert garage.cluster.delete(garage.old, "one", garage.namespace)


def test_release_goes_back_to_the_stored_version_if_the_new_operator_never_came(garage):
    assert garage.command("crds", "first", "--install") == 0
    garage.create(garage.old, megabytes=1)
    garage.cluster.patch(CRD, garage.new.resource, None, {"spec": garage.new.model.crd()["spec"]})
    assert garage.command("release", "second") == 0
    assert [each["name"] for each in garage.crd()["spec"]["versions"] if each["served"]] == ["v1alpha1"]
    assert garage.get(garage.old)["spec"]["megabytes"] == 1


def test_diff_takes_an_older_version_and_a_release_without_a_default_unregisters_that(garage, tmp_path, capsys):
    operator = garage.run("admitting")
    garage.kit.ready(garage.create(kilobytes=1000))
    (file := tmp_path / "old.json").write_text(json.dumps(garage.manifest(garage.old, megabytes=2)))
    assert garage.command("diff", "admitting", f"--filename={file}") == 1
    assert "2000" in capsys.readouterr().out
    assert garage.command("doctor", "admitting") == 0

    operator.kill()
    garage.run("second")
    assert garage.cluster.get(MUTATING_WEBHOOK_CONFIGURATION, "perdure-engines") is None
    assert garage.create(garage.old, "two", megabytes=1) and garage.get(name="two")["spec"]["colour"] == ""


def test_admission_in_a_pass_survives_faults(garage):
    changed = {"spec": {"kilobytes": 2000, "colour": ""}}
    garage.kit.check_faults(
        "tests.resources.engines:admitting", garage.manifest(kilobytes=1000), change=changed, sample=12
    )


def test_behind_a_service_the_new_version_is_served_once_the_replica_is_ready(garage):
    assert garage.command("crds", "first", "--install") == 0
    garage.create(garage.old, megabytes=1)
    # With no kube-proxy, only such a Service leads anywhere.
    leading = {"type": "ExternalName", "externalName": "localhost"}
    garage.cluster.create(manifest(SERVICE, "hooks", garage.namespace, spec=leading))
    with reserved_address() as address:
        service = f"--webhook-service={garage.namespace}/hooks:{address.rpartition(':')[2]}"
        garage.run("admitting", f"--webhook-bind-address={address}", service)
        assert garage.command("crds", "admitting", "--upgrade") == 0
        assert garage.crd()["status"]["storedVersions"] == ["v1"]
        assert garage.kit.ready(garage.get())["spec"]["kilobytes"] == 1000
        assert "cannot shrink" in garage.refusal(garage.edit, garage.old, megabytes=0)
