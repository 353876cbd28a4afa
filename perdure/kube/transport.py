"""HTTP connections: through proxies, with no queue, and not trusted for long once they are silent."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import os
import socket
import ssl
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

import aiohttp
import aiohttp_socks
from yarl import URL

from perdure.base.redaction import conceal
from perdure.kube.tls import Tls
from perdure.objects.errors import ApiError, Untrusted

_AGENT = f"perdure/{version('perdure')}"
_CONNECT_SECONDS = 10
# A write cannot tell a dead connection from a slow webhook, so it only gets one that has just been heard from.
_IDLE_SECONDS = 3
_DOUBT_SECONDS = 5
# The kernel ends a connection whose peer has acknowledged nothing for 20 s. macOS has its own name for the first.
_TCP = {"TCP_KEEPIDLE": 10, "TCP_KEEPALIVE": 10, "TCP_KEEPINTVL": 3, "TCP_KEEPCNT": 3, "TCP_USER_TIMEOUT": 20_000}
_SOCKS_ERRORS = (aiohttp_socks.ProxyError, aiohttp_socks.ProxyConnectionError, aiohttp_socks.ProxyTimeoutError)


@dataclass(frozen=True, repr=False)
class Route:
    """How a server is reached."""

    tls: Tls
    proxy: URL | None
    context: ssl.SSLContext | None = field(default=None, compare=False)

    @property
    def socks(self) -> URL | None:
        return self.proxy if self.proxy and self.proxy.scheme.startswith("socks") else None

    def prepared(self) -> Route:
        """Raises `ValueError` if a certificate or a key cannot be used."""
        return replace(self, context=self.tls.context(force_name=self.socks is not None))


class Transport:
    def __init__(self) -> None:
        self._sessions: dict[tuple[URL | None, bool], aiohttp.ClientSession] = {}

    async def close(self) -> None:
        for session in list(self._sessions.values()):
            await session.close()

    async def send(
        self,
        route: Route,
        method: str,
        url: URL,
        headers: Sequence[tuple[str, str]],
        data: bytes | None,
        timeout: aiohttp.ClientTimeout,
        *,
        follow: bool = False,
    ) -> aiohttp.ClientResponse:
        """`timeout` includes reading the reply. A read that a used connection leaves unanswered gets a new one."""
        options = _options(route, url, headers)
        options |= {
            "data": data,
            "timeout": aiohttp.ClientTimeout(total=timeout.total, sock_connect=_CONNECT_SECONDS),
            "allow_redirects": follow,
        }
        if method != "GET":
            return await self._session(route).request(method, url, **options)
        try:
            async with asyncio.timeout(None) as doubt:
                return await self._session(route).get(url, trace_request_ctx={"doubt": doubt}, **options)
        except TimeoutError:
            if not doubt.expired():
                raise
        return await self._session(route, fresh=True).get(url, **options)

    def _session(self, route: Route, *, fresh: bool = False) -> aiohttp.ClientSession:
        if (slot := (route.socks, fresh)) not in self._sessions:
            tracing = aiohttp.TraceConfig()
            tracing.on_connection_reuseconn.append(_begin_to_doubt)
            self._sessions[slot] = aiohttp.ClientSession(
                connector=_connector(route.socks, fresh),
                headers={"User-Agent": _AGENT, "Accept": "application/json"},
                cookie_jar=aiohttp.DummyCookieJar(),
                trace_configs=[tracing],
            )
        return self._sessions[slot]


def basic(user: str, password: str) -> str:
    conceal(password)
    conceal(encoded := base64.b64encode(f"{user}:{password}".encode()).decode())
    return f"Basic {encoded}"


@contextlib.contextmanager
def failures(request: str, route: Route) -> Iterator[None]:
    """Turns whatever a connection can suffer into an `ApiError`."""
    try:
        yield
    except (aiohttp.ClientError, OSError, *_SOCKS_ERRORS) as error:
        if isinstance(error, TimeoutError) and (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError from None  # aiohttp loses a cancellation that coincides with its timeout
        proxy = route.proxy
        through = f", through the proxy {proxy.scheme}://{_place(proxy.host, proxy.port)}" if proxy else ""
        # Behind a SOCKS proxy, aiohttp does not see that an error is one of TLS.
        cause = (error.__cause__ or error) if route.socks and type(error) is aiohttp.ClientOSError else error
        kind = Untrusted if isinstance(cause, ssl.SSLCertVerificationError) else ApiError
        raise kind(request, 0, _describe(cause) + through) from None


def _describe(error: BaseException) -> str:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            problem = getattr(error.certificate_error, "verify_message", "") or "it is not trusted"
            return f"the certificate of {error.host} does not verify: {problem}"
        case ssl.SSLCertVerificationError():
            return f"the server's certificate does not verify: {error.verify_message}"
        case aiohttp.ClientConnectorSSLError():
            return f"TLS with {_place(error.host, error.port)} failed ({error.strerror})"
        case aiohttp.ClientConnectorError():
            cause = os.strerror(error.errno) if error.errno and error.errno > 1 else error.strerror
            return f"{_place(error.host, error.port)} is unreachable ({cause or 'it hung up'})"
        case aiohttp.ClientHttpProxyError():
            return f"the tunnel was refused ({error.status} {error.message})"
        case aiohttp_socks.ProxyError():
            return f"the tunnel was refused ({error})"
        case aiohttp_socks.ProxyConnectionError():
            return "no connection could be made"
        case TimeoutError() | aiohttp_socks.ProxyTimeoutError():
            return "the server did not answer in time"
    return "the connection to the server broke"


def _place(host: str | None, port: int | None) -> str:
    return f"[{host}]:{port}" if host and ":" in host else f"{host}:{port}"


def _options(route: Route, url: URL, headers: Sequence[tuple[str, str]]) -> dict[str, Any]:
    options: dict[str, Any] = {
        "headers": headers,
        "ssl": route.context,
        "server_hostname": route.tls.server_name or None,
    }
    if (proxy := route.proxy) and not route.socks:
        options["proxy"] = proxy.with_user(None)
        if proxy.user or proxy.password:
            login = ("Proxy-Authorization", basic(proxy.user or "", proxy.password or ""))
            options |= {"proxy_headers": [login]} if url.scheme == "https" else {"headers": [*headers, login]}
    return options


def _connector(socks: URL | None, fresh: bool) -> aiohttp.TCPConnector:
    # No limit: watches and slow writes hold their connections, and nothing may queue behind them.
    options: dict[str, Any] = {"limit": 0, **({"force_close": True} if fresh else {"keepalive_timeout": _IDLE_SECONDS})}
    if socks is None:
        return aiohttp.TCPConnector(socket_factory=_socket, **options)
    login: dict[str, Any] = {"username": socks.user, "password": socks.password}
    return aiohttp_socks.ProxyConnector(socks.raw_host or "", socks.port or 0, rdns=True, **login, **options)


def _socket(address: aiohttp.AddrInfoType) -> socket.socket:
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _TCP.items():
        with contextlib.suppress(AttributeError, OSError):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


async def _begin_to_doubt(_: aiohttp.ClientSession, trace: SimpleNamespace, __: object) -> None:
    if trace.trace_request_ctx:
        trace.trace_request_ctx["doubt"].reschedule(asyncio.get_running_loop().time() + _DOUBT_SECONDS)
