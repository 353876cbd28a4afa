"""Credentials that Temporal refuses end the start, and renewed ones are taken up without a restart."""

import asyncio
import shutil
import subprocess
import sys

import pytest
from grpc import StatusCode

from perdure.base.errors import UsageError
from perdure.runtime.temporal.client import configuration, connect
from perdure.runtime.temporal.failures import Away, Denied, of_connecting
from perdure.runtime.temporal.settings import TemporalSettings
from perdure.testing import eventually
from tests.deploy.tls_front import TlsFront, write_client
from tests.runtime.temporal.gate import Gate
from tests.support import exit_code

KEY = "wrong-api-key"
KEPT = "the old ones stay in use: "


@pytest.fixture
def attempt(tmp_path):
    (profiles := tmp_path / "temporal.toml").touch()

    def attempt(address, **flags):
        flags = {f"temporal_{name}": value for name, value in flags.items()}
        settings = TemporalSettings(temporal_address=address, temporal_config_file=profiles, **flags)
        return asyncio.run(connect(configuration(settings)))

    return attempt


@pytest.mark.parametrize("method", ["GetSystemInfo", "DescribeNamespace"])
@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        (StatusCode.PERMISSION_DENIED, Denied),
        (StatusCode.UNAUTHENTICATED, Denied),
        (StatusCode.FAILED_PRECONDITION, Denied),
        (StatusCode.UNIMPLEMENTED, Denied),
        (StatusCode.UNAVAILABLE, Away),
        (StatusCode.RESOURCE_EXHAUSTED, Away),
    ],
)
def test_an_answer_is_judged_by_its_code_and_given_in_its_words(lab, attempt, method, code, verdict):
    with Gate(lab.temporal_address, barred=[method], code=code) as gate:
        gate.words = f'No certificate or "key" like {KEY}.'
        with pytest.raises(verdict, match=r'No certificate or "key" like \[redacted\]\.'):
            attempt(gate.address, api_key=KEY, tls=False)


def test_a_wrong_key_ends_the_start(lab):
    with Gate(lab.temporal_address, keys=[]) as gate:
        flags = ["--controllers=globalservice", f"--temporal-address={gate.address}", "--no-temporal-tls"]
        command, env = [sys.executable, "-m", "perdure", "run", *flags], lab.env | {"TEMPORAL_API_KEY": KEY}
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=30)
    assert done.returncode == 2
    assert f"Temporal at {gate.address} refuses access: Request unauthorized." in done.stderr
    assert KEY not in done.stdout + done.stderr


@pytest.mark.parametrize("command", ["status", "doctor", "replay"])
def test_a_wrong_key_is_named_by_the_commands(lab, command, monkeypatch, capsys, caplog):
    caplog.set_level("WARNING", "temporalio")  # restores the level that `replay` sets
    for variable in ("KUBECONFIG", "TEMPORAL_CONFIG_FILE"):
        monkeypatch.setenv(variable, lab.env[variable])
    with Gate(lab.temporal_address, keys=[]) as gate:
        assert exit_code(command, f"--temporal-address={gate.address}", "--no-temporal-tls", "--temporal-api-key", KEY)
    output = "".join(capsys.readouterr())
    assert "refuses access: Request unauthorized." in output
    assert KEY not in output


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "cannot read"), ("\n", "is empty"), ("one-line\nand-another", "one line of ASCII")]
)
def test_a_file_that_holds_no_key_is_a_mistake(attempt, tmp_path, closed_address, content, cause):
    if content:
        (tmp_path / "key").write_text(content)
    with pytest.raises(UsageError, match=cause):
        attempt(closed_address, api_key_path=tmp_path / "key")


def test_a_key_from_a_secret_may_end_with_a_newline(lab, attempt):
    with Gate(lab.temporal_address, keys=["a-right-key"]) as gate:
        assert attempt(gate.address, api_key="a-right-key\n", tls=False).namespace == "default"


def test_a_client_key_that_cannot_work_is_a_mistake(lab, attempt, tmp_path):
    (other := tmp_path / "other").mkdir()
    write_client(other)
    (other / "half.key").write_bytes((other / "tls.key").read_bytes()[:80])
    with TlsFront(lab.temporal_address, tmp_path) as front:
        files = {"tls_ca_path": tmp_path / "ca.crt", "tls_cert_path": tmp_path / "tls.crt"}
        for key, cause in {"tls.key": "do not belong together", "half.key": "not valid PEM"}.items():
            with pytest.raises(UsageError, match=cause):
                attempt(front.address, **files, tls_key_path=other / key)


@pytest.mark.parametrize(("alert", "verdict"), [("UnknownCA", UsageError), ("InternalError", Away)])
def test_a_tls_alert_is_a_refusal_unless_the_server_is_at_fault(alert, verdict):
    text = (
        'Failed client connect: `get_system_info` call error after connection: Status { code: Unknown, message: "transp'
        'ort error", source: Some(tonic::transport::Error(Transport, hyper::Error(Io, Custom { kind: InvalidData, error'
        f': "received fatal alert: {alert}" }}))) }}'
    )
    assert isinstance(of_connecting("Temporal", RuntimeError(text)), verdict)


def test_renewed_tls_files_are_taken_up_and_broken_ones_are_not(rig, tmp_path):
    (renewed := tmp_path / "renewed").mkdir()
    files = {"ca": "ca.crt", "cert": "tls.crt", "key": "tls.key"}
    with TlsFront(rig.lab.temporal_address, tmp_path) as front:
        flags = [f"--temporal-tls-{flag}-path={tmp_path / name}" for flag, name in files.items()]
        flags += ["--temporal-address", front.address, "--temporal-tls-server-name=localhost"]
        operator = rig.start(*flags, "--audit-interval=1s")
        write_client(renewed)
        shutil.copy(renewed / "tls.crt", tmp_path)
        eventually(lambda: KEPT in operator.log() and "do not belong together" in operator.log())
        rig.settle("steady", publish="1")

        front.renew(renewed)
        eventually(lambda: operator.probe("readyz")[0] == 503)
        for name in files.values():
            shutil.copy(renewed / name, tmp_path)
        eventually(lambda: "now using the renewed credentials" in operator.log())
        rig.settle("steady", publish="2")
        rig.temporal("steady", lambda handle: handle.terminate())
        eventually(lambda: operator.probe("readyz")[0] == 200 and rig.run("steady"))  # the audit has found it missing
        assert operator.stop() == 0


def test_a_renewed_api_key_is_taken_up_and_a_wrong_one_is_not(rig, tmp_path):
    (file := tmp_path / "key").write_text("the-first-key\n")
    with Gate(rig.lab.temporal_address, keys=["the-first-key", "the-second-key"]) as gate:
        operator = rig.start("--temporal-address", gate.address, "--no-temporal-tls", "--temporal-api-key-path", file)
        file.write_text("the-sec")
        eventually(lambda: f"{KEPT}Temporal at {gate.address} refuses access" in operator.log())
        rig.settle("steady", publish="1")

        file.write_text("the-second-key\n")
        eventually(lambda: "now using the renewed credentials" in operator.log())
        gate.keys = ["the-second-key"]
        for text in "23":
            rig.settle("steady", publish=text)
        assert operator.probe("readyz")[0] == 200
        assert "has died" not in operator.log()

        gate.keys = ["the-third-key"]  # revoked before its successor has arrived
        rig.apply("steady", publish="4")
        eventually(lambda: "refuses access" in operator.probe("readyz")[1])
        file.write_text("the-third-key\n")
        eventually(lambda: rig.ready("steady") and operator.probe("readyz")[0] == 200)
        assert "-key" not in operator.log()
        assert operator.stop() == 0
