"""Exec plugins: what they are told, how a person answers them, and what is left of them."""

import asyncio
import contextlib
import json
import os
import pty
import select
import subprocess
import sys
import termios

import psutil
import pytest

from perdure import ApiError
from perdure.testing import eventually
from tests.kube.clients import read_again, who, with_client
from tests.kube.pki import issue, lab_authority

VERSION = "client.authentication.k8s.io/v1"
# One stays a child, and one leaves both its parent and the session.
SPAWN = "echo $$ >> pids; sleep 300 & echo $! >> pids; (setsid sleep 300 & echo $! >> pids); touch spawned"
HANG = f"{SPAWN}; wait"
ASK = "import sys; from tests.kube.clients import *; print('I am', with_client(sys.argv[1], who)['username'])"


@pytest.fixture
def plugin(both, cluster, tmp_path):
    """Writes a kubeconfig whose plugin runs `script` in the test's folder, and then prints `status`."""

    def write(script="", status=None, cluster_fields=None, **fields):
        answer = {"apiVersion": VERSION, "kind": "ExecCredential"}
        answer["status"] = {"token": cluster.token} if status is None else status
        (tmp_path / "answer").write_text(json.dumps(answer))
        (program := tmp_path / "login").write_text(f'#!/bin/sh\ncd "${{0%/*}}"\necho >> runs\n{script}\ncat answer\n')
        program.chmod(0o755)
        fields = {"apiVersion": VERSION, "command": "./login", "interactiveMode": "IfAvailable"} | fields
        return both.write({"exec": fields}, **cluster_fields or {})

    return write


@pytest.fixture
def left(tmp_path):
    def running():
        found = []
        for pid in (tmp_path / "pids").read_text().split():
            with contextlib.suppress(psutil.NoSuchProcess):
                if (process := psutil.Process(int(pid))).status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    yield running
    for process in running():
        process.kill()


def runs(folder):
    return len((folder / "runs").read_text())


async def until(condition):
    await asyncio.to_thread(eventually, condition)


@pytest.mark.parametrize("informed", [True, False])
def test_a_plugin_is_told_what_kubectl_tells_it(both, plugin, cluster, tmp_path, informed):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "ours"}}
    fields = {"certificate_authority_data": None, "certificate_authority": str(cluster.ca), "extensions": [extension]}
    plugin(
        'printf "%s\\n" "$KUBERNETES_EXEC_INFO" >> told; echo "$1|$PYTHONHOME" >> given',
        cluster_fields=fields | {"tls_server_name": "localhost", "disable_compression": True},
        args=["two words"],
        env=[{"name": "PYTHONHOME", "value": "/nowhere"}],
        provideClusterInfo=informed,
    )
    assert both.user()["username"] == "admin"
    theirs, *ours = (json.loads(line) for line in (tmp_path / "told").read_text().splitlines() if line)
    assert ours == [theirs, theirs]
    assert ("cluster" in theirs["spec"]) == informed
    assert (tmp_path / "given").read_text() == "two words|/nowhere\n" * 3


def test_a_plugin_can_give_a_certificate(both, plugin, cluster):
    pair = issue("carol", lab_authority(cluster))
    plugin(status={"clientCertificateData": pair.certificate.decode(), "clientKeyData": pair.key.decode()})
    assert both.user()["username"] == "carol"


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ({"command": "no-such-plugin", "installHint": "Ask\nIT for it"}, "is not installed. Ask IT for it"),
        (
            {"script": "echo session expired >&2; exit 3"},
            "./login failed: it ended with the exit code 3: session expired",
        ),
        ({"script": "echo secret-value"}, "did not print an ExecCredential"),
        ({"apiVersion": f"{VERSION}beta1"}, f"did not print an ExecCredential of {VERSION}beta1"),
        ({"apiVersion": f"{VERSION}alpha1"}, "exec.apiVersion: Input should be"),
        ({"status": {}}, "must give a token"),
        ({"interactiveMode": "Always"}, "standard input is not a terminal"),
    ],
)
def test_a_failing_plugin_is_named_with_the_cause(both, plugin, setup, cause):
    plugin(**setup)
    assert cause in (text := str(both.refusal()))
    assert "secret-value" not in text


def test_a_plugin_runs_again_only_when_its_token_expires_or_is_rejected(plugin, cluster, tmp_path):
    async def use(client):
        await asyncio.gather(*(who(client) for _ in range(3)))
        await who(client)
        assert runs(tmp_path) == 1
        plugin(status={"token": cluster.token, "expirationTimestamp": "2020-01-01T00:00:00Z"})
        await read_again(client)
        assert runs(tmp_path) == 2
        async with asyncio.timeout(30):
            while await who(client) and runs(tmp_path) < 3:
                await asyncio.sleep(0.1)

    with_client(plugin(), use)


def test_a_device_code_is_shown_and_the_login_outlasts_impatient_requests(plugin, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("perdure.kube.plugin._SILENT_SECONDS", 2)
    plugin("printf 'Enter the code ABCD' >&2; until [ -e entered ]; do sleep 0.05; done")

    async def log_in(client):
        patient = asyncio.create_task(who(client))
        await until(lambda: "Enter the code ABCD" in capsys.readouterr().err)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(who(client), 2)
        (tmp_path / "entered").touch()
        return await patient

    assert with_client(tmp_path / "config", log_in)["username"] == "admin"
    assert runs(tmp_path) == 1


@contextlib.contextmanager
def at_a_terminal(kubeconfig):
    """Yields a process that asks who it is, the person's side of its terminal, and a wait for text on that."""
    person, terminal = pty.openpty()
    own = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); "
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = subprocess.Popen([sys.executable, "-c", own + ASK, kubeconfig], start_new_session=True, **streams)

    def see(text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([person], [], [], 30)[0], seen
            seen += os.read(person, 1000)

    try:
        yield process, person, see
    finally:
        process.kill()
        process.wait()
        os.close(person)
        os.close(terminal)


def test_a_person_answers_a_plugin_at_the_terminal(plugin, tmp_path):
    script = 'printf Name: >&2; read name; printf PIN: > /dev/tty; read pin < /dev/tty; echo "$name $pin" > heard'
    with at_a_terminal(plugin(f'{script}; echo "$KUBERNETES_EXEC_INFO" > told')) as (_, person, see):
        see("Name:")
        os.write(person, b"ann\n")
        see("PIN:")
        os.write(person, b"1234\n")
        see("I am admin")
    assert (tmp_path / "heard").read_text() == "ann 1234\n"
    assert json.loads((tmp_path / "told").read_text())["spec"] == {"interactive": True}


def test_ctrl_c_at_a_prompt_leaves_no_process_and_the_echo_on(plugin, left):
    with at_a_terminal(plugin(f"{SPAWN}; stty -echo; printf Password: >&2; read password")) as (process, person, see):
        see("Password:")
        os.write(person, b"\x03")
        process.wait(30)
        assert left() == []
        assert termios.tcgetattr(person)[3] & termios.ECHO


def test_no_process_is_left_after_a_timeout(plugin, left, monkeypatch):
    monkeypatch.setattr("perdure.kube.plugin._SILENT_SECONDS", 2)
    with pytest.raises(ApiError, match="did not finish in 2 s"):
        with_client(plugin(HANG), who)
    assert left() == []


def test_no_process_is_left_after_a_cancellation(plugin, left, tmp_path):
    async def cancel(client):
        asking = asyncio.create_task(who(client))
        await until((tmp_path / "spawned").exists)
        assert len(left()) == 3
        asking.cancel()
        await until(lambda: not left())

    with_client(plugin(HANG), cancel)


def test_no_process_is_left_after_an_answer(plugin, left):
    assert with_client(plugin(SPAWN), who)["username"] == "admin"
    assert left() == []


def test_no_process_is_left_when_perdure_is_killed(plugin, left, tmp_path):
    with subprocess.Popen([sys.executable, "-c", ASK, plugin(HANG)], stdin=subprocess.DEVNULL) as process:
        try:
            eventually((tmp_path / "spawned").exists)
        finally:
            process.kill()
    eventually(lambda: not left())
