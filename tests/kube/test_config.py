"""Kubeconfigs as kubectl reads them, and tokens that change."""

import asyncio
import json
import os
import sys

import pytest

from perdure import ApiError, Key
from perdure.apis.builtin import NAMESPACE
from perdure.base.errors import UsageError
from perdure.kube.client import Client
from perdure.kube.config import Credentials

PLUGIN = """
import json, pathlib, sys
folder = pathlib.Path(sys.argv[1])
with (folder / "runs").open("a") as runs:
    runs.write("x")
status = {"token": (folder / "token").read_text(), **json.loads(sys.argv[2])}
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))
"""


def kubeconfig(cluster, folder, user):
    config = json.loads(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = user
    (folder / "config").write_text(json.dumps(config))
    return str(folder / "config")


def plugin(folder, **status):
    arguments = ["-c", PLUGIN, str(folder), json.dumps(status)]
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": arguments}}


def with_client(paths, work, context=None):
    async def run():
        client = Client(Credentials(paths, context))
        try:
            return await work(client)
        finally:
            await client.close()

    return asyncio.run(run())


async def read(client):
    return (await client.get(NAMESPACE, Key("", "default")))["metadata"]["name"]


@pytest.mark.parametrize("source", ["file", "plugin"])
def test_a_rejected_token_is_read_again(cluster, tmp_path, source):
    (token := tmp_path / "token").write_text("expired-token")
    user = {"tokenFile": str(token)} if source == "file" else plugin(tmp_path)

    async def rotate(client):
        with pytest.raises(ApiError) as refusal:
            await read(client)
        assert refusal.value.status == 401
        token.write_text(cluster.token)
        async with asyncio.timeout(30):
            while True:
                try:
                    return await read(client)
                except ApiError:
                    await asyncio.sleep(0.1)

    assert with_client(kubeconfig(cluster, tmp_path, user), rotate) == "default"


def test_a_plugin_runs_again_only_when_its_token_expires(cluster, tmp_path):
    (tmp_path / "token").write_text(cluster.token)

    async def thrice(client):
        return [await read(client) for _ in range(3)]

    async def until_run_again(client):
        async with asyncio.timeout(30):
            while await read(client) and len((tmp_path / "runs").read_text()) < 3:
                await asyncio.sleep(0.1)

    with_client(kubeconfig(cluster, tmp_path, plugin(tmp_path)), thrice)
    assert (tmp_path / "runs").read_text() == "x"
    expired = plugin(tmp_path, expirationTimestamp="2020-01-01T00:00:00Z")
    with_client(kubeconfig(cluster, tmp_path, expired), until_run_again)


def test_several_files_are_merged_and_the_first_chooses_the_context(cluster, tmp_path):
    config = json.loads(cluster.kubeconfig.read_text())
    name = config["current-context"]
    first = {**config, "users": []}
    second = {**config, "clusters": [], "current-context": "other"}
    second["contexts"] = [{"name": "other", "context": {"cluster": name, "user": name, "namespace": "theirs"}}]
    (tmp_path / "first").write_text(json.dumps(first))
    (tmp_path / "second").write_text(json.dumps(second))
    paths = os.pathsep.join(str(tmp_path / each) for each in ("absent", "first", "second"))

    async def where(client):
        return await read(client), (await client.credentials.connection()).namespace

    assert with_client(paths, where) == ("default", "default")
    assert with_client(paths, where, "other") == ("default", "theirs")
    with pytest.raises(UsageError, match=r"has no context 'wrong' \(it has: lab-local, other\)"):
        asyncio.run(Credentials(paths, "wrong").connection())


def test_in_a_pod_the_service_account_is_used(cluster, tmp_path, monkeypatch):
    for name, text in {"token": cluster.token, "ca.crt": cluster.ca.read_text(), "namespace": "ours"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("perdure.kube.config._SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", cluster.url.rpartition(":")[2])
    assert with_client(None, read) == "default"


@pytest.mark.parametrize(
    ("text", "cause"),
    [("token: [secret-value", "not valid YAML at line 1"), ("- a\n- b", "cannot be used"), ("", "no kubeconfig at")],
)
def test_a_broken_kubeconfig_is_named_without_its_content(tmp_path, text, cause):
    (tmp_path / "config").write_text(text)
    with pytest.raises(UsageError, match=cause) as error:
        asyncio.run(Credentials(str(tmp_path / "config")).connection())
    assert "secret-value" not in str(error.value)


def test_a_failing_plugin_is_named(cluster, tmp_path):
    with pytest.raises(UsageError, match=r"the credential plugin .* failed"):
        asyncio.run(Credentials(kubeconfig(cluster, tmp_path, plugin(tmp_path))).connection())
