"""Kubeconfigs as kubectl reads them, and tokens that change."""

import asyncio
import json
import os

import pytest
import yaml

from perdure import ApiError
from perdure.apis.builtin import CONFIG_MAP
from perdure.base.errors import UsageError
from perdure.kube.config import Credentials
from perdure.testing.proxy import Proxy
from tests.kube.clients import encoded, read_again, who, with_client
from tests.kube.pki import issue, lab_authority

EXEC = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "no-such-plugin"}


async def namespace(client):
    return (await client.credentials.connection()).namespace


def test_the_user_acts_as_another(both, cluster):
    extra = {"example.com/Project x%": ["one", "two"], "scopes": ["view"]}
    both.write({"token": cluster.token, "as": "zoë", "as-uid": "7", "as-groups": ["a", "b, c"], "as-user-extra": extra})
    groups = ["a", "b, c", "system:authenticated"]
    extra = {name.lower(): values for name, values in extra.items()}
    assert both.user() == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}


def test_a_watch_has_only_the_rights_of_that_other(both, cluster):
    async def watch(client):
        await anext(client.watch(CONFIG_MAP, "default", {}, 1))

    with pytest.raises(ApiError, match='User "nobody" cannot watch'):
        with_client(both.write({"token": cluster.token, "as": "nobody"}), watch)


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"as-groups": ["a"]}, "without `as`"),
        ({"username": "a", "password": "b"}, "both a token and a username"),
        ({"client-certificate-data": "eA=="}, "without a client-key"),
        ({"client-certificate-data": "eA==", "client-key-data": "eA=="}, "not both in PEM form"),
        ({"client-certificate-data": "eA==", "client-certificate": "config"}, "both client-certificate and"),
        ({"client-certificate-data": "secret-value!"}, "client-certificate-data is not base64"),
        ({"exec": EXEC, "auth-provider": {"name": "oidc"}}, "both exec and auth-provider"),
        ({"token": "", "auth-provider": {"name": "gcp"}}, "no auth-provider 'gcp'"),
        ({"token": "", "tokenFile": "absent"}, "absent: No such file"),
        ({"token": "secret-value\nmore"}, "control character"),
        ({"token": ["secret-value"]}, "user 'lab-local': token: Input should be a valid string"),
    ],
)
def test_a_user_that_kubectl_refuses_is_refused_with_the_cause(both, cluster, user, cause):
    both.write({"token": cluster.token} | user)
    assert cause in (text := str(both.refusal()))
    assert "secret-value" not in text


def test_what_the_kubeconfig_holds_goes_before_a_plugin(both, cluster):
    both.write({"token": cluster.token, "exec": EXEC})
    assert both.user()["username"] == "admin"


def test_a_token_file_goes_before_the_token_beside_it(both, cluster, tmp_path):
    (tmp_path / "token").write_text(f"{cluster.token}\n")
    both.write({"token": "outdated", "tokenFile": "token"})
    assert both.user()["username"] == "admin"


def test_paths_start_at_the_file_that_holds_them(both, cluster, tmp_path):
    pair = issue("carol", lab_authority(cluster))
    user = {"client-certificate": "tls.crt", "client-key": "../tls.key"}
    config = both.config(user, certificate_authority_data=None, certificate_authority="ca.crt")
    (tmp_path / "users").mkdir()
    files = {"ca.crt": cluster.ca.read_bytes(), "users/tls.crt": pair.certificate, "tls.key": pair.key}
    files["users/config"] = json.dumps({"users": config.pop("users")}).encode()
    for name, content in (files | {"config": json.dumps(config).encode()}).items():
        (tmp_path / name).write_bytes(content)
    assert both.user(f"{both.path}{os.pathsep}{tmp_path}/users/config")["username"] == "carol"


def test_a_certificate_can_be_in_the_file_and_needs_its_own_key(both, cluster):
    pair = issue("carol", lab_authority(cluster))
    both.write({"client-certificate-data": encoded(pair.certificate), "client-key-data": encoded(pair.key)})
    assert both.user()["username"] == "carol"
    both.write({"client-certificate-data": encoded(pair.certificate), "client-key-data": encoded(issue("dan").key)})
    assert "do not belong together" in str(both.refusal())


def test_a_password_a_path_and_the_wish_for_no_compression_reach_a_gateway(both, cluster):
    with Proxy(cluster) as gateway, gateway.answer(200, {"status": {"userInfo": {}}}):
        both.write({"username": "ann", "password": "pä55"}, server=f"{gateway.url}/k8s/one/", disable_compression=True)
        with_client(both.path, who)
        (call,) = gateway.requests()
    assert call.path.startswith("/k8s/one/apis/")
    assert call.headers["Authorization"] == f"Basic {encoded('ann:pä55'.encode())}"
    assert call.headers["Accept-Encoding"] == "identity"


def test_no_token_leaves_the_machine_without_tls(both, cluster):
    with Proxy(cluster) as proxy, proxy.answer(200, {"status": {"userInfo": {}}}):
        both.write(server="http://cluster.invalid", proxy_url=proxy.url)
        both.user()
        assert [call.headers.get("Authorization") for call in proxy.requests()] == [None] * 3


def test_a_rejected_token_is_read_again(both, cluster, tmp_path):
    (token := tmp_path / "token").write_text("expired-token")

    async def rotate(client):
        with pytest.raises(ApiError) as refusal:
            await who(client)
        assert refusal.value.status == 401
        token.write_text(cluster.token)
        async with asyncio.timeout(30):
            while True:
                try:
                    return await who(client)
                except ApiError:
                    await asyncio.sleep(0.1)

    assert with_client(both.write({"tokenFile": str(token)}), rotate)["username"] == "admin"


def test_several_files_are_merged_and_the_first_decides(both, cluster, tmp_path):
    config = both.config()
    name = config["current-context"]
    first = {**config, "users": None}
    second = {**both.config(server="https://127.0.0.1:1"), "current-context": "other"}
    second["contexts"] = [{"name": "other", "context": {"cluster": name, "user": name, "namespace": "theirs"}}]
    (tmp_path / "empty").write_text("# nothing yet\n")
    (tmp_path / "first").write_text(yaml.safe_dump(first), "utf-16")  # as PowerShell writes it
    (tmp_path / "second").write_text(json.dumps(second))
    paths = os.pathsep.join(str(tmp_path / each) for each in ("absent", "empty", "first", "second"))

    assert both.user(paths)["username"] == "admin"
    assert with_client(paths, namespace) == "default"
    assert with_client(paths, namespace, "other") == "theirs"
    with pytest.raises(UsageError, match=r"has no context 'wrong' \(it has: lab-local, other\)"):
        asyncio.run(Credentials(paths, "wrong").connection())


def test_a_kubeconfig_can_come_from_a_pipe(cluster):
    read, write = os.pipe()
    with open(read), open(write, "w") as pipe:
        pipe.write(cluster.kubeconfig.read_text())
        pipe.close()
        assert with_client(f"/dev/fd/{read}", who)["username"] == "admin"


def test_a_running_process_stays_with_its_cluster(both, cluster, closed_address):
    config = both.config()
    name = config["current-context"]
    config["clusters"].append({"name": "prod", "cluster": {"server": f"https://{closed_address}"}})
    config["contexts"].append({"name": "prod", "context": {"cluster": "prod", "user": name}})
    renamed = both.config({"token": cluster.token, "as": "renewed"}) | {"current-context": "new"}
    renamed["contexts"][0]["name"] = "new"
    switched = config | {"current-context": "prod"}

    async def follow(client):
        seen = [(await who(client))["username"]]
        for text in (json.dumps(switched), json.dumps(switched | {"contexts": config["contexts"][1:]}), "{", renamed):
            both.path.write_text(text if isinstance(text, str) else json.dumps(text))
            await read_again(client)
            seen.append((await who(client))["username"])
        return seen

    assert with_client(both.write(), follow) == ["admin"] * 4 + ["renewed"]


def test_in_a_pod_the_service_account_is_used(both, cluster, tmp_path, monkeypatch):
    for name, text in {"token": cluster.token, "ca.crt": cluster.ca.read_text(), "namespace": "ours"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("perdure.kube.config._SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", cluster.url.rpartition(":")[2])
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    assert with_client(None, who)["username"] == "admin"
    assert with_client(None, namespace) == "ours"
    monkeypatch.setenv("POD_NAMESPACE", "told")
    assert with_client(None, namespace) == "told"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("token: [secret-value", "not valid YAML at line 1"),
        ("- a\n- b", "cannot be used: it is not a mapping"),
        ("", "no kubeconfig at"),
        ("users: [{name: a}, {name: a}]", "two of its users have the same name"),
        ("clusters: [{name: a}]", "names no current context"),
    ],
)
def test_a_broken_kubeconfig_is_named_without_its_content(tmp_path, text, cause):
    (tmp_path / "config").write_text(text)
    with pytest.raises(UsageError, match=cause) as error:
        asyncio.run(Credentials(str(tmp_path / "config")).connection())
    assert "secret-value" not in str(error.value)
