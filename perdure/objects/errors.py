"""What goes wrong when talking to an API server."""

from __future__ import annotations

import re
from collections.abc import Sequence

from perdure.objects.kind import Json


class ApiError(Exception):
    """A request failed. `status` is the HTTP code, or 0 if no answer came; `message` is the server's own text."""

    def __init__(self, request: str, status: int, message: str, causes: Sequence[Json] = ()) -> None:
        super().__init__(f"cannot {request}: {message}")
        self.request = request
        self.status = status
        self.message = message
        self._causes = causes

    @property
    def invalid(self) -> bool:
        """The server will never accept this content."""
        # A manifest that does not fit the schema is reported as an internal error when it is applied.
        return self.status in (400, 413, 422) or "failed to create typed patch object" in self.message

    @property
    def unknown_fields(self) -> list[str]:
        """Those for which a strict write was refused."""
        _, strict, said = self.message.replace('\\"', '"').rpartition("strict decoding error: ")
        return re.findall(r'unknown field "([^"]+)"', said) if strict and self.invalid else []

    @property
    def throttled(self) -> bool:
        return self.status == 429

    @property
    def unanswered(self) -> bool:
        """The server was away, broken or too busy, so it has said nothing about the request itself."""
        return self.status == 0 or self.status >= 500 or self.throttled

    @property
    def namespace_terminating(self) -> bool:
        return any(cause.get("reason") == "NamespaceTerminating" for cause in self._causes)


class NotFound(ApiError):
    """The server knows the kind, and says that the object or its namespace does not exist."""


class KindMissing(ApiError):
    """The server does not serve the kind. That says nothing about whether an object exists."""


class Untrusted(ApiError):
    """The server's certificate does not verify."""
