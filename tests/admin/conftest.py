import json
import secrets
from contextlib import closing
from typing import NamedTuple

import pytest

from tests.admin import gadgets
from tests.admin.workshop import Workshop
from tests.globalservice import scenario as globalservice
from tests.serviceexport import scenario as serviceexport
from tests.support import ROOT, exit_code, ready_operator, reserved_address


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


@pytest.fixture(scope="module")
def env():
    """Each module has workflows of its own."""
    return {"PERDURE_CLUSTER_ID": f"commands-{secrets.token_hex(4)}", "PYTHONPATH": str(ROOT)}


@pytest.fixture
def perdure(lab, env, monkeypatch, capsys):
    """Runs a command against the lab."""
    for name, value in (lab.env | env).items():
        monkeypatch.setenv(name, value)

    def run(*arguments):
        capsys.readouterr()
        outcome = Outcome(exit_code(*arguments), *capsys.readouterr())
        assert "Traceback" not in outcome.err, outcome.err
        return outcome

    return run


@pytest.fixture(scope="module")
def workshop(lab, env):
    with reserved_address() as address, closing(Workshop(lab, env, address)) as made:
        yield made


@pytest.fixture
def gadget(perdure):
    """Runs a command for the outsider's controller."""
    return lambda *arguments: perdure(*arguments, "--controllers", gadgets.NAME)


@pytest.fixture
def file(tmp_path):
    def write(*manifests):
        path = tmp_path / f"with a space {secrets.token_hex(4)}.yaml"
        path.write_text("\n---\n".join(json.dumps(each) for each in manifests))
        return path

    return write


@pytest.fixture(scope="module")
def hubless(lab, env, closed_address):
    """Runs an operator whose hub is down, and gives its flags."""
    dead = lab.remote().write_kubeconfig(lab.dir / "hub-that-is-down", url=f"https://{closed_address}")
    flags = [*globalservice.prepare(lab), *serviceexport.prepare(lab), "--hub-kubeconfig", dead]
    with ready_operator(lab, "globalservice,serviceexport", *flags, env=env):
        yield flags
