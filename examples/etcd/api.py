"""What the operator asks of a member, through etcd's HTTP gateway."""

import json
from http.client import HTTPException
from urllib.request import urlopen

from perdure import Json

from .resource import Member


def call(member: Member, path: str, body: Json | None = None) -> Json:
    with urlopen(member.url() + path, None if body is None else json.dumps(body).encode(), timeout=8) as reply:
        answer: Json = json.load(reply)
        return answer


def are_healthy(members: list[Member]) -> bool:
    """Each has a leader and no alarm, and can read through a quorum."""
    try:
        return all(call(member, "/health")["health"] == "true" for member in members)
    except (OSError, HTTPException):
        return False


def member_id(member: Member) -> str:
    return str(call(member, "/v3/maintenance/status", {})["header"]["member_id"])


def leads(member: Member) -> bool:
    status = call(member, "/v3/maintenance/status", {})
    return bool(status.get("leader") == status["header"]["member_id"])


def move_leader(leader: Member, heir: Member) -> None:
    call(leader, "/v3/maintenance/transfer-leadership", {"targetID": member_id(heir)})
