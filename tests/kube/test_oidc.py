"""`auth-provider: oidc`, with an issuer whose refresh tokens are good once. Its id-tokens are the cluster's own."""

import asyncio
import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest
import yaml

from perdure import ApiError
from perdure.apis.builtin import SERVICE_ACCOUNT
from perdure.kube.config import Credentials
from perdure.testing import eventually
from tests.kube.clients import encoded, who, with_client
from tests.kube.pki import issue
from tests.support import manifest

AUTHORITY = issue("company", ca=True)
EXPIRED = "e30." + base64.urlsafe_b64encode(b'{"exp":1000}').decode() + ".c2ln"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {"token_endpoint": f"{self.server.url}/token"})

    def do_POST(self):
        issuer, form = self.server, dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        in_header = self.headers["Authorization"] == f"Basic {encoded(b'cli:s%26cret')}"
        if not (form.get("client_secret") == "s&cret" if issuer.secret_in_form else in_header):
            return self.answer(401, {"error": "invalid_client"})
        if form["refresh_token"] != f"refresh-{issuer.spent}":
            issuer.reused += 1
            return self.answer(400, {"error": "invalid_grant", "error_description": "it was revoked"})
        issuer.spent += 1
        assert issuer.may_answer.wait(30)
        return self.answer(
            200, {"access_token": "a", "id_token": issuer.token, "refresh_token": f"refresh-{issuer.spent}"}
        )

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text := json.dumps(body).encode())))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass


@pytest.fixture
def issuer(cluster, ns, tmp_path):
    cluster.create(manifest(SERVICE_ACCOUNT, "ann", ns))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        tls = issue("issuer", AUTHORITY, host="localhost").serving(tmp_path)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url, server.may_answer = f"https://localhost:{server.server_port}", threading.Event()
        server.token = json.loads(cluster.kubeconfig_for("ann", ns).read_text())["users"][0]["user"]["token"]
        server.spent, server.reused, server.secret_in_form = 0, 0, False
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def config(both, issuer):
    settings = {
        "idp-issuer-url": issuer.url,
        "idp-certificate-authority-data": encoded(AUTHORITY.certificate),
        "client-id": "cli",
        "client-secret": "s&cret",
        "id-token": EXPIRED,
        "refresh-token": "refresh-0",
    }
    both.write(user := {"auth-provider": {"name": "oidc", "config": settings}})
    return both.config(user)


def settings_in(config):
    return config["users"][0]["user"]["auth-provider"]["config"]


def saved(both):
    return settings_in(yaml.safe_load(both.path.read_text()))


@pytest.mark.parametrize("secret_in_form", [False, True])
def test_perdure_and_kubectl_take_turns_and_the_user_stays_logged_in(both, issuer, config, secret_in_form):
    issuer.secret_in_form = secret_in_form

    def expire():
        both.path.write_text(both.path.read_text().replace(issuer.token, EXPIRED))

    assert with_client(both.path, who)["username"].endswith(":ann")
    expire()
    assert both.user()["username"].endswith(":ann")
    expire()
    with_client(both.path, who)
    assert (issuer.spent, issuer.reused, saved(both)["refresh-token"]) == (3, 0, "refresh-3")


def test_nothing_else_changes_in_the_file_that_holds_the_user(both, issuer, config, tmp_path):
    text = "# mine\n" + yaml.safe_dump({"users": config.pop("users"), "unknown": {"kept": True}})
    (real := tmp_path / "real").write_text(text)
    real.chmod(0o640)
    (link := tmp_path / "link").symlink_to(real)
    both.path.write_text(json.dumps(config))
    files = set(tmp_path.iterdir())
    with_client(f"{both.path}:{link}", who)
    assert real.read_text() == text.replace(EXPIRED, issuer.token).replace("refresh-0", "refresh-1")
    assert (link.is_symlink(), real.stat().st_mode & 0o777, set(tmp_path.iterdir())) == (True, 0o640, files)
    assert both.path.read_text() == json.dumps(config)


def test_a_first_id_token_is_added_despite_a_lock_that_was_left(both, issuer, config, monkeypatch):
    monkeypatch.setattr("perdure.kube.saving._LOCK_TRIES", 2)
    del settings_in(config)["id-token"]
    both.path.write_text(yaml.safe_dump(config))
    both.path.with_name("config.lock").touch()
    with_client(both.path, who)
    settings_in(config).update({"id-token": issuer.token, "refresh-token": "refresh-1"})
    assert yaml.safe_load(both.path.read_text()) == config


def test_clients_that_start_together_refresh_once(both, issuer, config):
    async def start():
        await asyncio.gather(*(Credentials(str(both.path)).connection() for _ in range(3)))

    asyncio.run(start())
    assert (issuer.spent, issuer.reused) == (1, 0)


def test_a_refresh_is_saved_though_nobody_waits_for_it_any_more(both, issuer, config):
    async def cancel(client):
        asking = asyncio.create_task(who(client))
        await asyncio.to_thread(eventually, lambda: issuer.spent)
        asking.cancel()
        await asyncio.wait([asking])
        issuer.may_answer.set()

    issuer.may_answer.clear()
    with_client(both.path, cancel)
    assert saved(both)["refresh-token"] == "refresh-1"


def test_a_refresh_token_is_saved_even_if_no_id_token_comes(both, issuer, config):
    issuer.token = None
    with pytest.raises(ApiError, match="gave no id_token"):
        with_client(both.path, who)
    assert saved(both)["refresh-token"] == "refresh-1"


def test_a_token_is_not_spent_if_the_next_cannot_be_saved(both, issuer, config, monkeypatch):
    monkeypatch.setattr("os.access", lambda *_: False)  # no mode keeps root from writing
    with pytest.raises(ApiError, match="cannot be written"):
        with_client(both.path, who)
    assert issuer.spent == 0


def test_the_issuers_refusal_is_passed_on(both, issuer, config):
    issuer.spent = 5
    assert "the issuer answered 400: invalid_grant: it was revoked" in str(both.refusal())
