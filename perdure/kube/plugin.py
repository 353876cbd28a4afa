"""Runs a kubeconfig's exec plugin, which may ask a person to log in."""

from __future__ import annotations

import asyncio
import base64
import codecs
import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from typing import TextIO

from pydantic import AwareDatetime, Field

from perdure.base.redaction import redact
from perdure.kube import warden
from perdure.kube.kubeconfig import Cluster, Exec, Fields, User
from perdure.objects.kind import Json

_SILENT_SECONDS = 60
_LOGIN_SECONDS = 15 * 60  # as long as a device code lasts
_EXTENSION = "client.authentication.k8s.io/exec"
_QUOTED = 300


class Status(Fields):
    token: str = ""
    certificate: str = Field("", alias="clientCertificateData")
    key: str = Field("", alias="clientKeyData")
    expiry: AwareDatetime | None = Field(None, alias="expirationTimestamp")


async def run(plugin: Exec, user: User, cluster: Cluster) -> Status:
    """Raises `ValueError` if it gives no credentials."""
    try:
        interactive = plugin.interactive_mode != "Never" and _is_terminal(sys.stdin)
        if plugin.interactive_mode == "Always" and not interactive:
            raise ValueError("its interactiveMode is Always, and standard input is not a terminal")
        spec = {"interactive": interactive} | ({"cluster": _info(cluster)} if plugin.provide_cluster_info else {})
        question = json.dumps({"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec})
        env = {each.name: each.value for each in plugin.env} | {"KUBERNETES_EXEC_INFO": question}
        return _status(await _output([_program(plugin, user), *plugin.args], env, interactive), plugin.api_version)
    except ValueError as error:
        raise ValueError(f"the credential plugin {plugin.command} failed: {error}") from None


def _program(plugin: Exec, user: User) -> str:
    command = str(user.path(plugin.command)) if os.path.dirname(plugin.command) else plugin.command
    if found := shutil.which(command):
        return found
    problem = "it is not executable" if os.path.isabs(command) and os.path.exists(command) else "it is not installed"
    raise ValueError(". ".join(filter(None, (problem, " ".join(plugin.install_hint.split())))))


def _info(cluster: Cluster) -> Json:
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(cluster.authorities()).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _EXTENSION), None)
    return {name: value for name, value in info.items() if value} | {"config": config}


def _status(output: bytes, version: str) -> Status:
    try:
        answer = json.loads(output)
    except ValueError:
        answer = None
    if not isinstance(answer, dict) or (answer.get("kind"), answer.get("apiVersion")) != ("ExecCredential", version):
        raise ValueError(f"it did not print an ExecCredential of {version}")
    status = Status.of(answer.get("status") or {}, "status")
    if bool(status.certificate) != bool(status.key) or not (status.token or status.key):
        raise ValueError("it must give a token, or a certificate with its key")
    return status


class _Listener(asyncio.SubprocessProtocol):
    """Keeps the plugin's output, and shows what it says on standard error at once."""

    def __init__(self) -> None:
        self.output, self.said = b"", ""
        self.exited, self.drained = asyncio.Event(), asyncio.Event()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.output += data
        else:
            text = redact(self._decoder.decode(data))
            self.said = (self.said + text)[-_QUOTED:]
            print(text, end="", file=sys.stderr, flush=True)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def _output(command: Sequence[str], env: dict[str, str], interactive: bool) -> bytes:
    shown = _is_terminal(sys.stderr)
    attended = interactive or shown
    process, heard = await asyncio.get_running_loop().subprocess_exec(
        _Listener,
        *(sys.executable, "-P", warden.__file__),
        env=os.environ | warden.order(command, env, attended=attended),
        stdin=None if interactive else subprocess.DEVNULL,
        stderr=None if shown else subprocess.PIPE,
    )
    try:
        if not await _within(seconds := _SILENT_SECONDS, heard.exited) and (attended or heard.said):
            await _within((seconds := _LOGIN_SECONDS) - _SILENT_SECONDS, heard.exited)
        if not heard.exited.is_set():
            raise ValueError(f"it did not finish in {seconds} s")
        await _within(1, heard.drained)  # a browser that it opened may hold the pipe
    finally:
        if not heard.exited.is_set():
            warden.dismiss(process.get_pid())
            await _within(5, heard.exited)
        process.close()
    if code := process.get_returncode():
        raise ValueError(": ".join(filter(None, (f"it ended with the exit code {code}", " ".join(heard.said.split())))))
    return heard.output


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and not stream.closed and stream.isatty()
