"""Finds a cluster and its credentials as kubectl does, and keeps the credentials fresh."""

from __future__ import annotations

import asyncio
import base64
import os
import ssl
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from kubernetes.aio.client import Configuration
from kubernetes.aio.config import kube_config
from kubernetes.aio.config.exec_provider import ExecProvider

from perdure.base.errors import UsageError
from perdure.base.redaction import conceal
from perdure.objects.kind import Json

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_SECONDS = 60  # as client-go does for token files
_PLUGIN_SECONDS = 60


@dataclass(frozen=True)
class Connection:
    server: str
    namespace: str
    headers: dict[str, str]
    tls: ssl.SSLContext
    tls_inputs: object
    server_name: str | None
    proxy: str | None
    expires: float


class Credentials:
    """One context of a kubeconfig. The files are read again when the token may have changed."""

    def __init__(self, paths: str | None = None, context: str | None = None) -> None:
        self._paths, self._context = paths, context
        self._current: Connection | None = None
        self._loaded = 0.0
        self._lock = asyncio.Lock()

    async def connection(self, rejected: Connection | None = None) -> Connection:
        """The connection to use. `rejected` is one that the server has just answered with 401."""
        if (current := self._current) and current is not rejected and time.time() < current.expires:
            return current
        async with self._lock:
            # One reload serves all who waited, and a lasting 401 does not run a plugin for every request.
            if self._current is None or time.monotonic() - self._loaded > 1:
                self._current = await self._load()
                self._loaded = time.monotonic()
            return self._current

    async def _load(self) -> Connection:
        source = self._paths or os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
        try:
            return await self._connect(self._read(source))
        except UsageError:
            raise
        except Exception as error:  # the loader raises whatever a malformed file leads it to
            raise UsageError(f"kubeconfig {source} cannot be used: {_describe(error)}") from None

    def _read(self, source: str) -> Any:
        files = [path for path in map(os.path.expanduser, source.split(os.pathsep)) if os.path.isfile(path)]
        files = [path for path in files if os.path.getsize(path)]
        if not files:
            if self._paths or self._context or "KUBERNETES_SERVICE_HOST" not in os.environ:
                raise UsageError(f"no kubeconfig at {source}: give --kubeconfig or set KUBECONFIG")
            return kube_config.ConfigNode("in-cluster", _in_cluster())
        merger = kube_config.KubeConfigMerger(os.pathsep.join(files))
        # The loader lets the last file choose the context; kubectl lets the first.
        chosen = next(filter(None, (merger.config_files[path].get("current-context") for path in files)), None)
        name = self._context or chosen
        known = [context["name"] for context in merger.config.value["contexts"]]
        if name not in known:
            problem = f"has no context {name!r}" if name else "names no current context: give --context"
            raise UsageError(f"kubeconfig {source} {problem} (it has: {', '.join(known) or 'none'})")
        merger.config.value["current-context"] = name
        return merger.config

    async def _connect(self, config: Any) -> Connection:
        context = config["contexts"].get_with_name(config["current-context"])["context"]
        expires = time.time() + _REREAD_SECONDS
        if context.safe_get("user") and config.safe_get("users"):
            entry = config["users"].get_with_name(context["user"])
            if entry.safe_get("user") and "exec" in entry["user"]:
                expires = await _run_plugin(entry["user"])
        found = Configuration()
        await kube_config.KubeConfigLoader(config, config_base_path=None).load_and_set(found)
        address = urlsplit(config["clusters"].get_with_name(context["cluster"])["cluster"]["server"])
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError(f"the server {address.geturl()!r} is not an http or https URL")
        token = found.api_key.get("BearerToken", "").strip()
        conceal(token.partition(" ")[2])
        files = (found.ssl_ca_cert, found.cert_file, found.key_file)
        inputs = (found.verify_ssl, *(Path(file).read_bytes() for file in files if file))
        same = self._current and self._current.tls_inputs == inputs
        return Connection(
            server=found.host,
            namespace=context.safe_get("namespace") or "default",
            headers={"Authorization": token} if token else {},
            # Connections are pooled by TLS context, so a new one for every token would drop them all.
            tls=self._current.tls if self._current and same else _tls(found),
            tls_inputs=inputs,
            server_name=found.tls_server_name,
            proxy=_proxy(config["clusters"].get_with_name(context["cluster"])["cluster"], found.host),
            expires=expires,
        )


def _in_cluster() -> Json:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    cluster = {
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority": str(_SERVICE_ACCOUNT / "ca.crt"),
    }
    namespace = (_SERVICE_ACCOUNT / "namespace").read_text().strip()
    return {
        "current-context": "pod",
        "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod", "namespace": namespace}}],
        "clusters": [{"name": "pod", "cluster": cluster}],
        "users": [{"name": "pod", "user": {"tokenFile": str(_SERVICE_ACCOUNT / "token")}}],
    }


async def _run_plugin(user: Any) -> float:
    """Puts an exec plugin's answer in its place, since the loader only logs a failure. Returns the expiry."""
    plugin = user["exec"]
    if os.sep in plugin["command"]:
        plugin.value["command"] = os.path.join(os.path.dirname(os.path.abspath(user.path)), plugin["command"])
    plugin.value["env"] = plugin.value.get("env") or []
    try:
        status = await asyncio.wait_for(ExecProvider(plugin).run(), _PLUGIN_SECONDS)
    except Exception as error:
        raise ValueError(f"the credential plugin {plugin['command']} failed: {_describe(error)}") from None
    del user.value["exec"]
    if status.get("token"):
        user.value["token"] = status["token"]
    for key, field in (("client-certificate-data", "clientCertificateData"), ("client-key-data", "clientKeyData")):
        if status.get(field):
            user.value[key] = base64.b64encode(status[field].encode()).decode()
    expiry = status.get("expirationTimestamp")
    return datetime.fromisoformat(expiry).timestamp() - 10 if expiry else float("inf")


def _tls(found: Any) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=found.ssl_ca_cert)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # older clusters' CAs lack extensions that Python 3.13 demands
    if found.cert_file:
        tls.load_cert_chain(found.cert_file, found.key_file)
    if not found.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls


def _proxy(cluster: Any, server: str) -> str | None:
    address = urlsplit(server)
    direct = address.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(address.netloc)
    return cluster.safe_get("proxy-url") or (None if direct else getproxies().get(address.scheme))


def _describe(error: Exception) -> str:
    # A YAML error's full text quotes the line, which may hold a token.
    if mark := getattr(error, "problem_mark", None):
        return f"it is not valid YAML at line {mark.line + 1}"
    if isinstance(error, TypeError | AttributeError | KeyError):
        return "it does not have the shape of a kubeconfig"
    return " ".join(str(error).split()) or type(error).__name__
