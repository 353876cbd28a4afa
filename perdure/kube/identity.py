"""Who a kubeconfig's user is to the server: which of its credentials count, and whom it acts as."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import quote

from perdure.base.redaction import conceal
from perdure.kube import oidc, plugin
from perdure.kube.kubeconfig import Cluster, User
from perdure.kube.transport import basic

_EARLY_SECONDS = 10  # the server's clock may be ahead
_HEADER_MARKS = "!#$&'*+-.^_`|~"


@dataclass(frozen=True, repr=False)
class Proof:
    authorization: str = ""
    certificate: bytes = b""
    key: bytes = b""
    expires: float = float("inf")
    from_plugin: bool = False


async def prove(user: User, cluster: Cluster) -> Proof:
    """What the kubeconfig itself holds goes before a plugin or a provider."""
    if user.exec and user.auth_provider:
        raise ValueError(f"user {user.name!r} has both exec and auth-provider: remove one")
    authorization, (certificate, key) = _authorization(user), _key_pair(user)
    if user.auth_provider and not authorization:
        token, expires = await oidc.id_token(user, _EARLY_SECONDS)
        return Proof(_bearer(token), certificate, key, expires - _EARLY_SECONDS)
    if user.exec and not (authorization or certificate):
        status = await plugin.run(user.exec, user, cluster)
        expires = status.expiry.timestamp() - _EARLY_SECONDS if status.expiry else float("inf")
        return Proof(_bearer(status.token), status.certificate.encode(), status.key.encode(), expires, from_plugin=True)
    return Proof(authorization, certificate, key)


def impersonation(user: User) -> list[tuple[str, str]]:
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, _HEADER_MARKS).lower()}", value) for value in values or ()]
    if not user.as_user and headers:
        raise ValueError(f"user {user.name!r} has as-uid, as-groups or as-user-extra without `as`")
    return [("Impersonate-User", user.as_user), *headers] if user.as_user else []


def _authorization(user: User) -> str:
    token = _token(user)
    if token and (user.username or user.password):
        raise ValueError(f"user {user.name!r} has both a token and a username or password: remove one")
    return basic(user.username, user.password) if user.username else _bearer(token)


def _token(user: User) -> str:
    """A file that can be read goes before the token beside it."""
    if not user.token_file:
        return user.token
    try:
        token = user.path(user.token_file).read_text().strip() or user.token
    except OSError:
        if not (token := user.token):
            raise
    if not token:
        raise ValueError(f"the tokenFile {user.path(user.token_file)} is empty")
    return token


def _key_pair(user: User) -> tuple[bytes, bytes]:
    certificate = user.pem("client-certificate", user.client_certificate, user.client_certificate_data)
    key = user.pem("client-key", user.client_key, user.client_key_data) if certificate else b""
    if certificate and not key:
        raise ValueError(f"user {user.name!r} has a client-certificate without a client-key")
    return certificate, key


def _bearer(token: str) -> str:
    conceal(token := token.strip())
    return f"Bearer {token}" if token else ""
