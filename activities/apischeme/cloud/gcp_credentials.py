"""Who we are on GCP: the identity in the Secret or, if there is no Secret, Application Default Credentials."""

import json
import os
import threading
from collections.abc import Mapping
from typing import Any

import google.auth
import google.auth.transport.requests
from google.auth import exceptions, identity_pool
from google.oauth2 import service_account

from perdure import dig

from .causes import read_token, tls_fault
from .errors import BadConfiguration, NeedsPerson, Passing, error_code
from .interface import CONNECT_TIMEOUT, READ_TIMEOUT

CA_VARIABLE = "REQUESTS_CA_BUNDLE"

_KEY = "service_account.json"
_SCOPES = (
    "https://www.googleapis.com/auth/ndev.clouddns.readwrite",
    "https://www.googleapis.com/auth/compute.readonly",
)
# What google-auth lets out when a document is not what it expects.
_MALFORMED = (exceptions.GoogleAuthError, ValueError, TypeError, KeyError, AttributeError, OSError)


class Account:
    """One identity's project and access token. Credentials are held in memory only."""

    def __init__(self, cluster_project: str, secret: Mapping[str, bytes] | None, source: str) -> None:
        self._lock = threading.Lock()
        self._request = _BoundedRequest()
        self._credentials: Any
        if secret is None:
            try:
                self._credentials, default_project = google.auth.default(_SCOPES, self._request)
            except _MALFORMED:
                file = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
                raise BadConfiguration(
                    f"{source} does not exist, and there are no usable Application Default Credentials"
                    + (f" in the file {file}" if file else "")
                ) from None
            project = cluster_project or default_project
        else:
            self._credentials, own_project = _from_secret(secret, source)
            project = own_project or cluster_project
        if not project or not isinstance(project, str):
            raise BadConfiguration(
                "the credentials name no project, and Infrastructure cluster has no status.platformStatus.gcp.projectID"
            )
        self.project = project

    def headers(self) -> dict[str, str]:
        """The headers that authorise a request. Fetches a new token when one is due."""
        headers: dict[str, str] = {}
        with self._lock:
            if not self._credentials.valid:
                self._refresh()
            self._credentials.apply(headers)
        return headers

    def _refresh(self) -> None:
        action = "fetching a Google access token"
        federated = isinstance(self._credentials, identity_pool.Credentials)
        if federated and (file := dig(self._credentials.info, "credential_source", "file")):
            read_token(file)  # The SDK's own error for a missing file looks like any other.
        try:
            self._credentials.refresh(self._request)
        except _MALFORMED as error:
            if fault := tls_fault(action, error, CA_VARIABLE):
                raise fault from None
            causes = (error, error.__cause__)
            if any(isinstance(c, exceptions.TransportError) or getattr(c, "retryable", False) for c in causes):
                raise Passing(f"{action}: the token service is unavailable") from None
            raise NeedsPerson(f"{action}: {_oauth_code(error) or 'the credentials do not work'}") from None


class _BoundedRequest(google.auth.transport.requests.Request):
    """google-auth would wait two minutes for an answer, and sleep for seconds between retries of its own."""

    def __call__(
        self, url: str, method: str = "GET", body: Any = None, headers: Any = None, timeout: Any = None, **kwargs: Any
    ) -> Any:
        send: Any = super().__call__
        response = send(url, method, body, headers, (CONNECT_TIMEOUT, READ_TIMEOUT), **kwargs)
        if response.status in (408, 429) or response.status >= 500:
            raise exceptions.TransportError(f"HTTP {response.status}")  # type: ignore[no-untyped-call]
        return response


def _from_secret(secret: Mapping[str, bytes], source: str) -> tuple[Any, Any]:
    """The credentials and their project. Not the SDK's generic loader, which accepts kinds that run a program."""
    if not secret.get(_KEY):
        raise BadConfiguration(f"{source} lacks the key {_KEY}")
    source = f"key {_KEY} of {source}"
    try:
        info = json.loads(secret[_KEY])
    except ValueError:
        info = None
    if not isinstance(info, dict):
        raise BadConfiguration(f"{source} is not a JSON object")

    kind = info.get("type")
    load: Any
    if kind == "service_account":
        load = service_account.Credentials.from_service_account_info
    elif kind == "external_account":
        token_source = info.get("credential_source")
        if not isinstance(token_source, dict) or not token_source.get("file") or token_source.get("executable"):
            raise BadConfiguration(f"{source} must have a file as its credential_source, not a program or a URL")
        load = identity_pool.Credentials.from_info
    else:
        raise BadConfiguration(f"{source} must be of type service_account or external_account")
    try:
        return load(info, scopes=_SCOPES), info.get("project_id")
    except _MALFORMED:
        raise BadConfiguration(f"{source} is not a valid {kind}: a field is missing or damaged") from None


def _oauth_code(error: Exception) -> str:
    """The code, such as invalid_grant, in the token service's reply. google-auth keeps that as a second argument."""
    reply = error.args[1] if len(error.args) > 1 else None
    try:
        reply = json.loads(reply) if isinstance(reply, str) else reply
    except ValueError:
        return ""
    return error_code(reply.get("error")) if isinstance(reply, dict) else ""
