"""Requests to one API server, in plain data."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from urllib.parse import quote, urlencode

import aiohttp
import orjson
from yarl import URL

from perdure.base.errors import UsageError
from perdure.kube.config import Connection, Credentials
from perdure.objects.errors import ApiError, KindMissing, NotFound, Untrusted
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.telemetry import traces

FIELD_MANAGER = "perdure"
DRY_RUN = {"dryRun": "All", "fieldManager": FIELD_MANAGER}
MERGE = "application/merge-patch+json"
APPLY = "application/apply-patch+yaml"

_PAGE = 500
_THROTTLED_TRIES = 5
_TIMEOUT = aiohttp.ClientTimeout(total=10, sock_connect=3)
_LIST_TIMEOUT = aiohttp.ClientTimeout(total=70, sock_connect=3)
_AGENT = f"perdure/{version('perdure')}"

Query = Mapping[str, str | int]


class Client:
    """Every failure is an `ApiError`. A 429 is waited out, and a 401 makes the credentials be read again."""

    def __init__(self, credentials: Credentials, cluster: str = LOCAL) -> None:
        self.credentials = credentials
        self._where = "" if cluster == LOCAL else f" in the {cluster} cluster"
        self._http = _session(limit=64)
        self._streams = _session(limit=0)  # a watch holds its connection, and must not starve requests

    async def close(self) -> None:
        await self._http.close()
        await self._streams.close()

    async def get(self, kind: Kind, key: Key) -> Json | None:
        """None only if the server says that this object does not exist."""
        if any(part in (".", "..") or "/" in part or "%" in part for part in key[:2]):
            return None
        if not key.name or (kind.namespaced and not key.namespace):
            return None
        try:
            return await self.request("GET", path(kind, key), f"get {kind.name} {key}")
        except NotFound:
            return None

    async def pages(self, kind: Kind, namespace: str = "", query: Query | None = None) -> AsyncIterator[Json]:
        """A consistent list. If it takes so long that it expires, an `ApiError` with status 410 ends it."""
        query = {"limit": _PAGE, **(query or {})}
        while True:
            page = await self.request(
                "GET", path(kind, Key(namespace, "")), f"list {kind.resource}", query=query, timeout=_LIST_TIMEOUT
            )
            page["items"] = page.get("items") or []
            for item in page["items"]:
                item["apiVersion"], item["kind"] = kind.api_version, kind.name
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query = {**query, "continue": token}

    async def list(self, kind: Kind, namespace: str = "", query: Query | None = None) -> list[Json]:
        return [item async for page in self.pages(kind, namespace, query) for item in page["items"]]

    async def create(self, kind: Kind, obj: Json, *, dry_run: bool = False) -> Json:
        key, query = Key.of(obj), DRY_RUN if dry_run else {"fieldManager": FIELD_MANAGER}
        return await self.request("POST", path(kind, Key(key.namespace, "")), f"create {kind.name} {key}", obj, query)

    async def patch(self, kind: Kind, key: Key, patch: Json, subresource: str = "") -> Json:
        target = path(kind, key) + (f"/{subresource}" if subresource else "")
        request = f"update {f'the {subresource} of ' if subresource else ''}{kind.name} {key}"
        return await self.request("PATCH", target, request, patch, {"fieldManager": FIELD_MANAGER}, MERGE)

    async def delete(self, kind: Kind, obj: Json) -> Json:
        """Deletes exactly the version given, and its dependents in the background. Returns a Status or the object."""
        key, meta = Key.of(obj), obj["metadata"]
        options = {
            "preconditions": {"uid": meta["uid"], "resourceVersion": meta["resourceVersion"]},
            "propagationPolicy": "Background",
        }
        return await self.request("DELETE", path(kind, key), f"delete {kind.name} {key}", options)

    async def watch(self, kind: Kind, namespace: str, query: Query, seconds: int) -> AsyncIterator[Json | None]:
        """None once the server has accepted the watch, then its events until the server ends it."""
        request = f"watch {kind.resource}{self._where}"
        query = {**query, "watch": "1", "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        # A frozen server never ends the stream.
        timeout = aiohttp.ClientTimeout(total=seconds + min(seconds, 10), sock_connect=3)
        target = path(kind, Key(namespace, ""))
        with _transport_errors(request):
            async with await self._send(self._streams, "GET", target, request, None, query, "", timeout) as reply:
                yield None
                async for line in lines_of(reply):
                    event = orjson.loads(line)
                    if event["type"] == "ERROR":
                        raise _error(request, event["object"].get("code", 500), event["object"])
                    yield event

    async def request(
        self,
        method: str,
        target: str,
        request: str,
        body: object = None,
        query: Query | None = None,
        content_type: str = "application/json",
        timeout: aiohttp.ClientTimeout = _TIMEOUT,
    ) -> Json:
        """`request` says what is being done, such as "get Service a/b", for the error and the span."""
        request += self._where
        data = None if body is None else _encode(body, content_type)
        with traces.call(request, method), _transport_errors(request):
            async with await self._send(
                self._http, method, target, request, data, query, content_type, timeout
            ) as reply:
                answer: Json = orjson.loads(await reply.read())
                return answer

    async def _send(
        self,
        session: aiohttp.ClientSession,
        method: str,
        target: str,
        request: str,
        data: bytes | None,
        query: Query | None,
        content_type: str,
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        rejected: Connection | None = None
        throttled = 0
        while True:
            connection = await self.credentials.connection(rejected)
            reply = await session.request(
                method,
                URL(connection.server + target + (f"?{urlencode(query)}" if query else ""), encoded=True),
                data=data,
                headers={**connection.headers, "Content-Type": content_type} if data else connection.headers,
                ssl=connection.tls,
                server_hostname=connection.server_name,
                proxy=connection.proxy,
                timeout=timeout,
                allow_redirects=False,
            )
            if reply.status < 300:
                return reply
            async with reply:
                text = await reply.read()
            if reply.status == 401 and rejected is None:
                rejected = connection
            elif reply.status == 429 and (throttled := throttled + 1) < _THROTTLED_TRIES:
                wait = reply.headers.get("Retry-After", "")
                await asyncio.sleep(min(int(wait), 60) if wait.isdecimal() else 1)
            else:
                raise _error(request, reply.status, _status(text))


def path(kind: Kind, key: Key) -> str:
    root = f"/apis/{kind.api_version}" if kind.group else f"/api/{kind.api_version}"
    scope = f"/namespaces/{quote(key.namespace, safe='')}" if kind.namespaced and key.namespace else ""
    return f"{root}{scope}/{kind.plural}" + (f"/{quote(key.name, safe='')}" if key.name else "")


async def lines_of(reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """aiohttp's own reader refuses lines of several megabytes."""
    partial: list[bytes] = []
    async for chunk in reply.content.iter_any():
        *lines, rest = chunk.split(b"\n")
        for line in lines:
            yield b"".join((*partial, line, b"\n"))
            partial.clear()
        partial.append(rest)


def _session(limit: int) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=limit, keepalive_timeout=60),
        headers={"User-Agent": _AGENT, "Accept": "application/json"},
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def _encode(body: object, content_type: str) -> bytes:
    data = orjson.dumps(body)
    if content_type != APPLY or (data.isascii() and b"\x7f" not in data):
        return data
    # An apply is parsed as YAML, which refuses surrogate escapes and alters some raw characters.
    return "".join(f"\\u{ord(c):04x}" if 0x7F <= ord(c) <= 0xFFFF else c for c in data.decode()).encode()


def _status(text: bytes) -> Json:
    try:
        status = orjson.loads(text)
    except orjson.JSONDecodeError:
        status = None
    return status if isinstance(status, dict) else {"message": text[:200].decode(errors="replace").strip()}


def _error(request: str, code: int, status: Json) -> ApiError:
    details = status.get("details") or {}
    message, causes = status.get("message") or f"HTTP {code}", details.get("causes") or ()
    if code != 404:
        return ApiError(request, code, message, causes)
    if details.get("name"):
        return NotFound(request, code, message)
    return KindMissing(request, code, "the server does not serve this kind (is its CRD installed?)")


@contextmanager
def _transport_errors(request: str) -> Iterator[None]:
    try:
        yield
    except aiohttp.ClientConnectorCertificateError as error:
        problem = getattr(error.certificate_error, "verify_message", "") or "it is not trusted"
        raise Untrusted(request, 0, f"the certificate of {error.host} does not verify: {problem}") from None
    except aiohttp.ClientConnectorError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 1 else error.strerror
        raise ApiError(request, 0, f"{error.host}:{error.port} is unreachable ({cause})") from None
    except TimeoutError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError from None  # aiohttp loses a cancellation that coincides with its timeout
        raise ApiError(request, 0, "the server did not answer in time") from None
    except (aiohttp.ClientError, OSError):
        raise ApiError(request, 0, "the connection to the server broke") from None
    except orjson.JSONDecodeError:
        raise ApiError(request, 0, "the answer is not JSON") from None
    except UsageError as error:
        raise ApiError(request, 401, str(error)) from None
