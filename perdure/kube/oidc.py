"""`auth-provider: oidc`. A refresh token may be good only once, so the kubeconfig is the one place that holds it."""

from __future__ import annotations

import asyncio
import base64
import json
import os
import time
from pathlib import Path
from urllib.parse import quote_plus, urlencode

import aiohttp
from yarl import URL

from perdure.base.redaction import conceal
from perdure.kube import proxies, saving
from perdure.kube.kubeconfig import Kubeconfig, User, decoded
from perdure.kube.tls import Tls
from perdure.kube.transport import Route, Transport, basic, failures
from perdure.objects.errors import ApiError
from perdure.objects.kind import Json

_TIMEOUT = aiohttp.ClientTimeout(30)
_FORM = ("Content-Type", "application/x-www-form-urlencoded")


async def id_token(user: User, margin: float) -> tuple[str, float]:
    """A token that lasts `margin` seconds more, if one can be had, and its expiry."""

    def usable(token: str) -> bool:
        return _expiry(token) > time.time() + margin

    if not usable(token := _settings(user).get("id-token", "")):
        async with saving.turn(user.file):
            if not usable(token := _saved(user).get("id-token", "")):
                try:
                    token = await _refresh(user)
                except (ValueError, ApiError) as error:
                    if not usable(token := _saved(user).get("id-token", "")):  # kubectl may have been quicker
                        raise ValueError(f"the id-token of user {user.name!r} is not renewed: {error}") from None
    return token, _expiry(token)


def _settings(user: User) -> dict[str, str]:
    provider = user.auth_provider
    if provider is None or provider.name != "oidc":
        name = provider.name if provider else ""
        raise ValueError(f"kubectl and Perdure have no auth-provider {name!r}: use the cloud's exec plugin")
    settings = {name: value for name, value in provider.config.items() if value}
    for name in ("refresh-token", "client-secret"):
        conceal(settings.get(name, ""))
    return settings


def _saved(user: User) -> dict[str, str]:
    return _settings(Kubeconfig([user.file]).entry(User, user.name))


def _expiry(token: str) -> float:
    try:
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError, TypeError):
        return 0


async def _refresh(user: User) -> str:
    settings = _saved(user)
    if missing := [name for name in ("idp-issuer-url", "client-id", "refresh-token") if name not in settings]:
        raise ValueError(f"it has no {missing[0]}")
    if not (user.file.is_file() and os.access(user.file, os.W_OK)):
        raise ValueError(f"{user.file} cannot be written, so the new refresh-token would be lost")
    issuer = _Issuer(settings)
    try:
        exchange = asyncio.create_task(_exchange(issuer, await issuer.token_endpoint(), user))
        try:
            return await asyncio.shield(exchange)
        finally:
            await asyncio.wait([exchange])  # once the old token is on its way, the new one must be saved
    finally:
        await issuer.transport.close()


async def _exchange(issuer: _Issuer, endpoint: str, user: User) -> str:
    answer = await issuer.tokens(endpoint, _saved(user)["refresh-token"])
    given = {"id-token": answer.get("id_token"), "refresh-token": answer.get("refresh_token")}
    tokens = {name: value for name, value in given.items() if value and isinstance(value, str)}
    for value in tokens.values():
        conceal(value)
    await saving.save_tokens(user, tokens)
    if "id-token" not in tokens:
        raise ValueError("the issuer gave no id_token: log in again, with the scope openid")
    return tokens["id-token"]


class _Issuer:
    def __init__(self, settings: dict[str, str]) -> None:
        self._settings = settings
        data, file = "idp-certificate-authority-data", settings.get("idp-certificate-authority")
        self._tls = Tls(decoded(data, settings.get(data, "")) or (Path(file).read_bytes() if file else b""))
        self.transport = Transport()

    async def token_endpoint(self) -> str:
        address = self._settings["idp-issuer-url"].removesuffix("/") + "/.well-known/openid-configuration"
        status, answer = await self._ask(address, [], None)
        if status != 200 or not answer.get("token_endpoint"):
            raise ValueError(f"{address} names no token_endpoint (HTTP {status})")
        return str(answer["token_endpoint"])

    async def tokens(self, endpoint: str, refresh_token: str) -> Json:
        """Issuers differ in where they want the client's name and secret, so both places are tried."""
        client, secret = self._settings["client-id"], self._settings.get("client-secret", "")
        grant = {"grant_type": "refresh_token", "refresh_token": refresh_token}
        login = ("Authorization", basic(quote_plus(client), quote_plus(secret)))
        in_form = {"client_id": client} | ({"client_secret": secret} if secret else {})
        refusals = []
        for headers, form in (([_FORM, login], grant), ([_FORM], grant | in_form)):
            status, answer = await self._ask(endpoint, headers, urlencode(form).encode())
            if status < 300 and not answer.get("error"):
                return answer
            words = [str(answer[name]) for name in ("error", "error_description") if answer.get(name)]
            refusals.append(": ".join([str(status), *words]))
        raise ValueError(f"the issuer answered {', and then '.join(dict.fromkeys(refusals))}")

    async def _ask(self, address: str, headers: list[tuple[str, str]], form: bytes | None) -> tuple[int, Json]:
        url, method = URL(address), "POST" if form else "GET"
        route = Route(self._tls, proxies.from_environment(url)).prepared()
        with failures(f"ask {address}", route):
            async with await self.transport.send(route, method, url, headers, form, _TIMEOUT, follow=not form) as reply:
                text = await reply.read()
        try:
            answer = json.loads(text)
        except ValueError:
            answer = None
        return reply.status, answer if isinstance(answer, dict) else {}
