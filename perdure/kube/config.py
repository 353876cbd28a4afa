"""Finds a cluster and its credentials as kubectl does, and keeps the credentials fresh."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from yarl import URL

from perdure.base.errors import UsageError
from perdure.kube import identity, proxies
from perdure.kube.kubeconfig import Cluster, Context, Kubeconfig, Target, User, paths_in
from perdure.kube.tls import Tls
from perdure.kube.transport import Route, basic

log = logging.getLogger(__name__)

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_SECONDS = 60  # as client-go does for token files


@dataclass(frozen=True)
class Connection:
    server: str
    namespace: str
    headers: list[tuple[str, str]] = field(repr=False)
    route: Route
    expires: float
    """When the kubeconfig is to be read again."""


class Credentials:
    """One context of a kubeconfig. The files are read again when the token may have changed."""

    def __init__(self, paths: str | None = None, context: str | None = None) -> None:
        self._paths, self._context = paths, context
        self._known: Target | None = None
        self._current: Connection | None = None
        self._loading: asyncio.Task[Connection] | None = None
        self._loaded = 0.0
        self._waiting = 0
        self._lock = asyncio.Lock()

    async def connection(self, rejected: Connection | None = None) -> Connection:
        """The connection to use. `rejected` is one that the server has just answered with 401."""
        if (current := self._current) and current is not rejected and time.time() < current.expires:
            return current
        # One load serves all who wait, and a lasting failure does not run a plugin for every request.
        if self._loading is None or (self._loading.done() and time.monotonic() - self._loaded > 1):
            self._loading = asyncio.create_task(self._load())
        loading = self._loading
        self._waiting += 1
        try:
            return await asyncio.shield(loading)
        finally:
            self._waiting -= 1
            if not self._waiting and not loading.done():  # a login goes on for as long as anyone needs it
                loading.cancel()
                self._loading = None

    async def close(self) -> None:
        """Returns once no plugin runs, and refreshed tokens are saved."""
        if self._loading:
            self._loading.cancel()
        async with self._lock:
            self._loading = None

    async def _load(self) -> Connection:
        source = self._paths or os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
        async with self._lock:
            try:
                self._current = await self._connect(self._target(source))
                return self._current
            except (ValueError, OSError) as error:
                cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
                raise UsageError(f"kubeconfig {source} cannot be used: {cause}") from None
            finally:
                self._loaded = time.monotonic()

    def _target(self, source: str) -> Target:
        """A process stays with its cluster, whatever `kubectl config use-context` does to the file meanwhile."""
        if (known := self._known) is None:
            self._known = self._choose(source, Kubeconfig(paths_in(source)))
            return self._known
        if known.context:
            try:
                self._known = self._find_again(known, Kubeconfig(paths_in(source)))
            except (ValueError, OSError) as error:  # kubectl may be half way through writing it
                log.warning("kubeconfig %s cannot be used any more: %s; going on as it was", source, error)
        return self._known or known

    def _choose(self, source: str, config: Kubeconfig) -> Target:
        name = self._context or config.current
        if not config.names("cluster"):
            if self._paths or self._context or not os.environ.get("KUBERNETES_SERVICE_HOST"):
                raise UsageError(f"no kubeconfig at {source} names a cluster: give --kubeconfig or set KUBECONFIG")
            return _pod(config.entry(Context, name).namespace if name in config.names("context") else "")
        if not name:
            known = ", ".join(config.names("context")) or "none"
            raise UsageError(f"kubeconfig {source} names no current context: give --context (it has: {known})")
        return config.target(name)

    def _find_again(self, known: Target, config: Kubeconfig) -> Target:
        if known.context not in config.names("context") and config.current and not self._context:
            renamed = config.target(config.current)
            if renamed.cluster.server == known.cluster.server:
                return renamed
        return config.target(known.context)

    async def _connect(self, target: Target) -> Connection:
        cluster, user = target.cluster, target.user
        server = _address(cluster)
        proxy = proxies.parse(cluster.proxy_url, "proxy-url") if cluster.proxy_url else proxies.from_environment(server)
        tls = Tls(cluster.authorities(), cluster.insecure_skip_tls_verify, cluster.tls_server_name)
        if tls.insecure and tls.authorities:
            raise ValueError(f"{cluster.name!r} has both a certificate-authority and insecure-skip-tls-verify")
        headers = identity.impersonation(user)
        # kubectl sends no credentials without TLS. Those that do not leave this machine do no harm.
        private = server.scheme == "https" or (proxies.is_loopback(server) and not proxy)
        proof = await identity.prove(user, cluster) if private else identity.Proof()
        if authorization := basic(server.user, server.password or "") if server.user else proof.authorization:
            headers.append(("Authorization", authorization))
        if cluster.disable_compression:
            headers.append(("Accept-Encoding", "identity"))
        if bad := [name for name, value in headers if any(each < " " or each == "\x7f" for each in value)]:
            raise ValueError(f"user {user.name!r} has a control character in what is sent as {bad[0]}")
        route = Route(replace(tls, certificate=proof.certificate, key=proof.key), proxy)
        # Connections are pooled by TLS context, so a new one for every token would drop them all.
        route = self._current.route if self._current and self._current.route == route else route.prepared()
        reread = float("inf") if proof.from_plugin else time.time() + _REREAD_SECONDS
        address = str(server.with_user(None).with_query(None).with_fragment(None)).rstrip("/")
        return Connection(address, target.namespace or _pod_namespace(), headers, route, min(reread, proof.expires))


def _address(cluster: Cluster) -> URL:
    try:
        server = URL(cluster.server if "://" in cluster.server else f"http://{cluster.server}")
    except ValueError:
        server = URL()
    if server.scheme not in ("http", "https") or not server.host:
        raise ValueError(f"the server of cluster {cluster.name!r} is not an http or https URL")
    return server


def _pod(namespace: str) -> Target:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT") or "443"
    cluster = {
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority": str(_SERVICE_ACCOUNT / "ca.crt"),
    }
    user = {"tokenFile": str(_SERVICE_ACCOUNT / "token")}
    return Target("", Cluster.model_validate(cluster), User.model_validate(user), namespace)


def _pod_namespace() -> str:
    """The namespace of a context that names none."""
    if not (os.environ.get("KUBERNETES_SERVICE_HOST") and os.path.isfile(_SERVICE_ACCOUNT / "token")):
        return "default"
    file = _SERVICE_ACCOUNT / "namespace"
    return os.environ.get("POD_NAMESPACE") or (file.is_file() and file.read_text().strip()) or "default"
