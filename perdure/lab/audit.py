"""Who asked an API server for what, from its audit log."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from perdure.objects.kind import Json

POLICY: Json = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [
        {"level": "None", "users": ["system:apiserver", "controller-manager"]},
        {"level": "Metadata"},
    ],
}


@dataclass(frozen=True, slots=True)
class Request:
    """`verb` and `resource` are as in RBAC (`patch`, `services/status`). `status` is None until there is a reply."""

    verb: str
    resource: str
    namespace: str
    name: str
    uri: str
    user: str
    status: int | None = None

    @property
    def write(self) -> bool:
        """Whether it asks for a change. A dry run does not."""
        changes = self.verb in ("create", "update", "patch", "delete", "deletecollection")
        return changes and "dryRun" not in parse_qs(urlsplit(self.uri).query)


class Audit:
    """The requests that one kind of client has begun since this object was made.

    The server logs a request before acting on it, so one whose effect was seen earlier is never counted.
    """

    def __init__(self, log: Path, user_agent: str) -> None:
        self._log, self._user_agent = log, user_agent
        self._offset = log.stat().st_size
        self._requests: dict[str, Request] = {}
        self._run_out: Counter[object] = Counter()

    def requests(self, namespace: str | None = None) -> list[Request]:
        """In order of arrival. A watch counts once, when it is opened, and not when it is renewed after its time."""
        self._read()
        return [request for request in self._requests.values() if namespace in (None, request.namespace)]

    def writes(self, namespace: str | None = None) -> list[Request]:
        return [request for request in self.requests(namespace) if request.write]

    def _read(self) -> None:
        with self._log.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                try:
                    event = json.loads(line)
                except ValueError:  # The end of a line that was being written when the span began.
                    continue
                if event.get("userAgent", "").startswith(self._user_agent):
                    self._note(event)

    def _note(self, event: Json) -> None:
        key, target = event["auditID"], event.get("objectRef", {})
        if self._renewal(event):
            return
        if event["stage"] == "RequestReceived":
            self._requests[key] = Request(
                verb=event["verb"],
                resource="/".join(filter(None, (target.get("resource"), target.get("subresource")))),
                namespace=target.get("namespace", ""),
                name=target.get("name", ""),
                uri=event["requestURI"],
                user=event["user"].get("username", ""),
            )
        elif request := self._requests.get(key):
            # The name of a created object is in the body, which had not been read at first.
            status = event.get("responseStatus", {}).get("code")
            self._requests[key] = replace(request, name=target.get("name", request.name), status=status)

    def _renewal(self, event: Json) -> bool:
        """Whether it opens a watch that the server has just ended at its timeout, with no list in between."""
        uri = urlsplit(event["requestURI"])
        query = parse_qs(uri.query)
        watch = (
            event["user"].get("username"),
            uri.path,
            str(query.get("labelSelector")),
            str(query.get("fieldSelector")),
        )
        if event["verb"] == "list":
            del self._run_out[watch]
        elif event["verb"] == "watch" and event["stage"] == "ResponseComplete" and "timeoutSeconds" in query:
            began, ended = (datetime.fromisoformat(event[f"{each}Timestamp"]) for each in ("requestReceived", "stage"))
            self._run_out[watch] += (ended - began).total_seconds() >= int(query["timeoutSeconds"][0])
        elif event["verb"] == "watch" and event["stage"] == "RequestReceived" and self._run_out[watch]:
            self._run_out[watch] -= 1
            return True
        return False
