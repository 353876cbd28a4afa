"""A request as the proxy sees it, and a rule that picks some out."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, TypedDict

import orjson

from perdure.objects.kind import Json

_WRITES = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


class HangUp(Exception):
    """Makes the proxy break the client's connection."""


@dataclass(eq=False)
class Call:
    """`verb` and `resource` are as in RBAC (`patch`, `services/status`).

    Outside Kubernetes' paths, as for the stand-in for AWS, `resource` is the path's last part.
    """

    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    verb: str = field(init=False)
    resource: str = field(init=False)
    namespace: str = field(init=False, default="")
    name: str = field(init=False, default="")
    began: float = field(init=False, default_factory=time.monotonic)
    status: int | None = None
    """The answer of the server or of a rule, whether or not the client got it."""
    reply: bytes = field(default=b"", repr=False)
    """The server's answer to a write."""
    open: bool = True
    """Whether the client is still waiting, or watching."""

    def __post_init__(self) -> None:
        parts = self.path.strip("/").split("/")
        if skipped := {"api": 2, "apis": 3}.get(parts[0]):
            parts = parts[skipped:]
            if len(parts) > 2 and parts[0] == "namespaces" and parts[2] not in ("status", "finalize"):
                self.namespace, parts = parts[1], parts[2:]
            self.resource = "/".join(parts[:1] + parts[2:])
            self.name = parts[1] if len(parts) > 1 else self.json.get("metadata", {}).get("name", "")
        else:
            self.resource = parts[-1]
        if self.method in _WRITES and b"Action=Describe" not in self.body[:100]:  # AWS reads with POST too
            self.verb = _WRITES[self.method]
        elif self.query.get("watch") in ("1", "true"):
            self.verb = "watch"
        else:
            self.verb = "get" if self.name or not skipped else "list"

    @property
    def write(self) -> bool:
        return self.verb in _WRITES.values() and "dryRun" not in self.query

    @property
    def succeeded(self) -> bool:
        return self.status is not None and self.status < 300

    @cached_property
    def json(self) -> Json:
        """The request's body, or nothing if that is not a JSON object."""
        try:
            body = orjson.loads(self.body)
        except orjson.JSONDecodeError:
            return {}
        return body if isinstance(body, dict) else {}


class Where(TypedDict, total=False):
    """Which requests are meant: those that meet every condition given. `when` runs in the proxy's thread."""

    verb: str
    resource: str
    namespace: str
    name: str
    write: bool
    when: Callable[[Call], object]


def matches(call: Call, where: Where) -> bool:
    same = all(getattr(call, key) == value for key, value in where.items() if key != "when")
    return same and ("when" not in where or bool(where["when"](call)))


@dataclass(eq=False)
class Rule:
    """A fault that lasts until it is lifted, or to the end of a `with` block."""

    action: str
    where: Where
    times: int | None
    _end: Callable[[Rule], None] = field(repr=False)
    answer: tuple[int, bytes, Mapping[str, str]] = field(default=(0, b"", {}), repr=False)
    successful: bool = False
    """It lets the server's refusals pass, and they use up none of its `times`."""
    hits: list[Call] = field(default_factory=list)
    """The requests that it has been applied to. A reply counts once the server has given it."""
    events: list[bytes] = field(default_factory=list, repr=False)
    """The watch events that it has delayed or skipped."""
    taken: list[Call] = field(default_factory=list, repr=False)
    ended: asyncio.Event = field(default_factory=asyncio.Event, repr=False)
    dropped: bool = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.lift()

    def lift(self) -> None:
        """Ends the fault. What it was holding goes on its way, if its client still waits."""
        self._end(self)

    def drop(self) -> None:
        """Ends the fault. What it was holding is lost with its connection."""
        self.dropped = True
        self._end(self)

    def take(self, call: Call) -> bool:
        """Whether the rule applies, which uses up one of its `times`."""
        if len(self.taken) == self.times or not matches(call, self.where):
            return False
        self.taken.append(call)
        return True
