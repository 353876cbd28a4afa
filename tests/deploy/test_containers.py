"""What can be checked of the compose file and the Dockerfile without a container engine. Neither is run."""

import json
import os
import secrets
import subprocess
import tomllib
from pathlib import Path

import pytest

from perdure.cli.options import Chosen
from perdure.lab import binaries
from perdure.runtime.settings import RunSettings
from perdure.sdk.settings import variable
from tests.support import ROOT


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    """As Compose itself reads it, away from the user's own .env."""
    folder = tmp_path_factory.mktemp("compose")
    (folder / "deploy").symlink_to(ROOT / "deploy")
    program = binaries.program("docker-compose >=2.24", "docker-compose")
    command = [program, "-f", ROOT / "docker-compose.yml", "--project-directory", folder, "config", "--format=json"]
    done = subprocess.run(command, env={"HOME": str(folder)}, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_nothing_listens_beyond_loopback(compose):
    services = compose["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    assert [name for name, each in services.items() if each.get("network_mode") == "host"] == ["worker"]
    listeners = [value for name, value in services["worker"]["environment"].items() if name.endswith("_BIND_ADDRESS")]
    assert {each.partition(":")[0] for each in listeners} == {"127.0.0.1"}


def test_each_service_has_a_health_check_or_is_awaited_to_its_end(compose):
    services = compose["services"]
    needs = [need for each in services.values() for need in each.get("depends_on", {}).items()]
    awaited = {name for name, need in needs if need["condition"] == "service_completed_successfully"}
    assert {name for name, each in services.items() if "healthcheck" not in each} == awaited == {"schema", "namespace"}


def test_the_database_outlives_its_container_and_mounted_files_exist(compose):
    [data] = compose["services"]["postgres"]["volumes"]
    assert data["source"] in compose["volumes"]
    mounts = [mount for each in compose["services"].values() for mount in each.get("volumes", ())]
    assert [Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind"] == [True, True]


def test_the_workers_variables_are_settings(compose):
    given = {name for name in compose["services"]["worker"]["environment"] if name.startswith("PERDURE_")}
    assert given <= {variable(name) for model in (Chosen, RunSettings) for name in model.model_fields}


def test_the_namespace_script_makes_the_namespace_and_can_run_again(lab, compose):
    service, name = compose["services"]["namespace"], f"compose-{secrets.token_hex(4)}"
    command = [*service["entrypoint"], *(each.replace("$$", "$") for each in service["command"])]
    path = os.pathsep.join([str(Path(lab.bin("temporal")).parent), lab.env["PATH"]])
    env = lab.env | {"PATH": path, "TEMPORAL_NAMESPACE": name}
    runs = [subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout for _ in range(2)]
    assert ["successfully registered" in each for each in runs] == [True, False]


def test_the_image_is_given_all_that_the_package_is_built_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = [*project["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"], project["project"]["readme"]]
    allowed = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert {path.partition("/")[0] for path in needed} | {"pyproject.toml", "constraints.txt", "LICENSE"} == allowed


def test_the_images_user_is_a_number_that_the_kubelet_accepts_as_not_root():
    last_stage = (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    [user] = [line.split()[1] for line in last_stage.splitlines() if line.startswith("USER ")]
    assert int(user.partition(":")[0]) > 0
