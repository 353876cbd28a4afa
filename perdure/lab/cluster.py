"""A small synchronous client that acts as the cluster's administrator."""

from __future__ import annotations

import base64
import builtins
import json
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import urllib3

from perdure.apis.builtin import CRD, NAMESPACE, SERVICE_ACCOUNT
from perdure.lab.audit import Audit
from perdure.lab.errors import ApiError, LabError
from perdure.lab.process import Process
from perdure.objects.crd import established
from perdure.objects.kind import Json, Kind

_AGENT = "perdure-lab"
_MERGE = "application/merge-patch+json"
_SECONDS = 30


class Cluster:
    """One API server. Objects are plain dicts, and a namespace that is left out means `default`.

    A refusal raises `ApiError`, and a server that does not answer `LabError`. Threads may share a `Cluster`.
    """

    server: Process
    controller_manager: Process | None = None

    def __init__(self, name: str, url: str, token: str, folder: Path) -> None:
        self.name, self.url, self.token = name, url, token
        self.ca = folder / "ca.crt"
        self.kubeconfig = self.write_kubeconfig(folder / "kubeconfig")
        self._folder = folder
        self._kinds: dict[tuple[str, str], Kind] = {}
        self._http = urllib3.PoolManager(ca_certs=str(self.ca), maxsize=16, retries=False, timeout=_SECONDS)

    def apply(self, manifest: Json, *, manager: str = _AGENT) -> Json:
        """Server-side apply, with force."""
        query = {"fieldManager": manager, "force": "true"}
        path = self._locate(manifest)
        return self._object("PATCH", path, manifest, query=query, content_type="application/apply-patch+yaml")

    def create(self, manifest: Json) -> Json:
        namespace = manifest.get("metadata", {}).get("namespace") or "default"
        return self._object("POST", self.path(self.kind_of(manifest), namespace=namespace), manifest)

    def get(self, kind: Kind | Json, name: str | None = None, namespace: str | None = None) -> Json | None:
        """The object, or None. A manifest may stand for all three arguments. A kind that is not served is an error."""
        try:
            return self._object("GET", self._locate(kind, name, namespace))
        except ApiError as error:
            if error.absent:
                return None
            raise

    def list(
        self, kind: Kind, namespace: str | None = None, labels: str | Mapping[str, str] | None = None
    ) -> builtins.list[Json]:
        """The objects in one namespace or, without one, in all. `labels` is a selector, or the labels to match."""
        if isinstance(labels, Mapping):
            labels = ",".join(f"{key}={value}" for key, value in labels.items())
        reply = self.request("GET", self.path(kind, namespace=namespace), query={"labelSelector": labels or ""})
        return [{"apiVersion": kind.api_version, "kind": kind.name} | item for item in reply["items"]]

    def watch(self, kind: Kind) -> Iterator[tuple[str, Json]]:
        """The type and object of each event, beginning with an ADDED for all that exist, until the server ends it."""
        # With no version, the server waits for its cache to catch up with etcd. The lab's etcd moves that cache on
        # only when an object of this kind changes, so the watch of a quiet kind would time out.
        path = f"{self.path(kind)}?watch=1&resourceVersion=0"
        url, headers = self.url + path, {"Authorization": f"Bearer {self.token}"}
        try:
            with self._http.request("GET", url, headers=headers, preload_content=False, timeout=None) as reply:
                if reply.status >= 400:
                    raise _refusal(f"GET {path}", reply.status, _content(reply))
                for event in map(json.loads, reply):
                    if event["type"] == "ERROR":
                        raise _refusal(f"GET {path}", event["object"]["code"], event["object"])
                    yield event["type"], event["object"]
        except urllib3.exceptions.HTTPError as error:
            raise LabError(f"the watch of {kind.plural} on the {self.name} API server broke: {error}") from error

    def patch(self, kind: Kind, name: str, namespace: str | None, merge_patch: Json) -> Json:
        return self._object("PATCH", self._locate(kind, name, namespace), merge_patch, content_type=_MERGE)

    def patch_status(self, kind: Kind, name: str, namespace: str | None, merge_patch: Json) -> Json:
        """Takes `{"status": {...}}`, or just what is inside it."""
        body = merge_patch if isinstance(merge_patch.get("status", ""), dict | None) else {"status": merge_patch}
        return self._object("PATCH", self._locate(kind, name, namespace) + "/status", body, content_type=_MERGE)

    def delete(self, kind: Kind | Json, name: str | None = None, namespace: str | None = None) -> bool:
        """Asks for deletion, dependents included, and does not wait. False if there was no such object."""
        try:
            self.request("DELETE", self._locate(kind, name, namespace), {"propagationPolicy": "Background"})
        except ApiError as error:
            if error.absent:
                return False
            raise
        return True

    def namespace(self, prefix: str = "test") -> str:
        """Creates a namespace that nobody else uses, and returns its name."""
        stem = re.sub(r"[^a-z0-9]+", "-", prefix.lower())[:54].strip("-") or "test"
        name = f"{stem}-{secrets.token_hex(4)}"
        self.request("POST", self.path(NAMESPACE), {"metadata": {"name": name}})
        return name

    def install(self, crds: Iterable[Json]) -> builtins.list[str]:
        """Creates the CRDs that are absent, and returns their names once all are served. It never changes one."""
        crds = builtins.list(crds)
        created = []
        for crd in crds:
            try:
                created.append(self._object("POST", self.path(CRD), crd)["metadata"]["name"])
            except ApiError as error:
                if error.reason != "AlreadyExists":
                    raise
        for crd in crds:
            self._await_crd(crd["metadata"]["name"])
        if created and self.controller_manager and self.controller_manager.running:
            # The garbage collector looks for new kinds when it starts, and then only every 30 s.
            self.controller_manager.kill()
            self.controller_manager.start()
        return created

    def audit(self, user_agent: str = "perdure/") -> Audit:
        """Records, from now on, the requests whose User-Agent starts so: by default the operator's."""
        log = self._folder / "audit.log"
        if not log.exists():
            raise LabError("requests are recorded only in a Lab(audit=True)")
        return Audit(log, user_agent)

    def kubeconfig_for(self, service_account: str, namespace: str) -> Path:
        """A kubeconfig with a day's token of a ServiceAccount that exists, and so with only its permissions."""
        path = self._locate(SERVICE_ACCOUNT, service_account, namespace) + "/token"
        token = self.request("POST", path, {"spec": {"expirationSeconds": 24 * 3600}})["status"]["token"]
        return self.write_kubeconfig(self._folder / f"{namespace}.{service_account}.kubeconfig", token=token)

    def write_kubeconfig(self, path: Path | str, *, url: str | None = None, token: str | None = None) -> Path:
        """Writes a self-contained kubeconfig, if need be for another address (a proxy's) or another user."""
        name, server = f"lab-{self.name}", {"server": url or self.url}
        if server["server"].startswith("https:"):
            server["certificate-authority-data"] = base64.b64encode(self.ca.read_bytes()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": server}],
            "users": [{"name": name, "user": {"token": self.token if token is None else token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
        path = Path(path)
        path.touch(0o600)
        path.write_text(json.dumps(config, indent=2))
        return path

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        token: str | None = None,
    ) -> Any:
        """Any call. Returns the reply's JSON, or else its text."""
        headers = {"Authorization": f"Bearer {token or self.token}", "Content-Type": content_type, "User-Agent": _AGENT}
        url = self.url + path + (f"{'&' if '?' in path else '?'}{urlencode(query)}" if query else "")
        try:
            reply = self._http.request(method, url, body=None if body is None else _encode(body), headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise LabError(f"{method} {path}: the {self.name} API server did not answer: {error}") from error
        if reply.status >= 400:
            raise _refusal(f"{method} {path}", reply.status, _content(reply))
        return _content(reply)

    def path(self, kind: Kind, name: str | None = None, namespace: str | None = None) -> str:
        """The URL path of an object or, without a name, of a collection."""
        scope = ["namespaces", namespace] if kind.namespaced and namespace else []
        parts = [*scope, kind.plural, *([name] if name else [])]
        return "/".join([_root(kind.api_version), *(quote(part, safe="") for part in parts)])

    def kind_of(self, manifest: Json) -> Kind:
        """Asks the server how a manifest's kind is addressed."""
        version, name = manifest.get("apiVersion"), manifest.get("kind")
        if not version or not name:
            raise LabError("a manifest needs apiVersion and kind")
        kind = self._kinds.get((version, name)) or self._discover(version, name)
        if kind is None:
            raise LabError(f"the {self.name} cluster does not serve {name} in {version}: is its CRD installed?")
        return kind

    def ready(self) -> bool:
        try:
            self.request("GET", "/readyz")
            return self.get(NAMESPACE, "default") is not None
        except LabError:
            return False

    def close(self) -> None:
        self._http.clear()

    def _object(self, method: str, path: str, body: object = None, **options: Any) -> Json:
        reply: Json = self.request(method, path, body, **options)
        return reply

    def _locate(self, kind: Kind | Json, name: str | None = None, namespace: str | None = None) -> str:
        if not isinstance(kind, Kind):
            meta = kind.get("metadata", {})
            kind, name, namespace = self.kind_of(kind), name or meta.get("name"), namespace or meta.get("namespace")
        if not name:  # The path would be the collection's, and a delete would take all of it.
            raise LabError(f"the {kind.name} needs a name")
        return self.path(kind, name, namespace or "default")

    def _discover(self, version: str, name: str) -> Kind | None:
        try:
            resources = self.request("GET", _root(version))["resources"]
        except ApiError as error:
            if error.status != 404:
                raise
            return None
        found = {
            (version, item["kind"]): Kind(version, item["kind"], item["name"], item["namespaced"])
            for item in resources
            if "/" not in item["name"]
        }
        self._kinds.update(found)
        return found.get((version, name))

    def _await_crd(self, name: str) -> None:
        def served() -> bool:
            crd = self._object("GET", self.path(CRD, name))
            spec = crd["spec"]
            return established(crd, LabError) and all(
                self._discover(f"{spec['group']}/{version['name']}", spec["names"]["kind"])
                for version in spec["versions"]
                if version["served"]
            )

        _await(served, f"the CRD {name} was not established")


def _content(reply: urllib3.BaseHTTPResponse) -> Any:
    text = reply.data.decode(errors="replace")
    return json.loads(text) if reply.headers.get("Content-Type", "").startswith("application/json") else text


def _refusal(request: str, code: int, content: object) -> ApiError:
    status = content if isinstance(content, dict) else {}
    message, name = status.get("message", str(content).strip()), status.get("details", {}).get("name", "")
    return ApiError(request, code, message, status.get("reason", ""), name)


def _await(done: Callable[[], bool], failure: str) -> None:
    deadline = time.monotonic() + _SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise LabError(f"{failure} in {_SECONDS} s")
        time.sleep(0.02)


def _root(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{api_version}"


def _encode(body: object) -> bytes:
    # An apply is parsed as YAML, which refuses surrogate pairs and mangles raw control characters. So emoji go as
    # they are, and the rest of what is not ASCII goes escaped.
    text = json.dumps(body, ensure_ascii=False)
    return re.sub("[\x7f-\uffff]", lambda match: f"\\u{ord(match[0]):04x}", text).encode()
