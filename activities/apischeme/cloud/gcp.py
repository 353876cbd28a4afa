"""Cloud DNS and Compute forwarding rules, through their REST APIs."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

import requests

from .causes import tls_fault
from .errors import (
    BadConfiguration,
    ChangedMeanwhile,
    CloudError,
    NeedsPerson,
    Passing,
    Unanswered,
    ZoneGone,
    error_code,
    passing,
)
from .gcp_credentials import CA_VARIABLE, Account
from .interface import CONNECT_TIMEOUT, READ_TIMEOUT, Cloud, StillWanted, confirm
from .platform import Platform
from .values import AtName, Balancer, NoBalancer, Record, Role, Zone, ingress_of

Reply = dict[str, Any]

_TTL = 30
_RATE_LIMITS = {"rateLimitExceeded", "userRateLimitExceeded", "RATE_LIMIT_EXCEEDED"}
_NOT_FOUND = {"notFound", "NOT_FOUND"}
_INCOMPLETE = {"PARTIAL_SUCCESS", "UNREACHABLE"}


class Gcp(Cloud):
    """Publishes address records. Every change names the set that it replaces, and fails if that has changed."""

    deleted_message = "Forwarding rule was deleted on cloud provider"
    write_window = 60 * 60  # the life of an access token

    def __init__(self, platform: Platform, account: Account) -> None:
        self.platform = platform
        self._account = account
        self._dns = _endpoint("dns")
        self._compute = _endpoint("compute")
        self._http = requests.Session()

    def find_balancer(self, service: Mapping[str, Any]) -> Balancer | NoBalancer:
        addresses = [entry["ip"] for entry in ingress_of(service) if entry.get("ip")]
        if not addresses:
            return NoBalancer.NOT_READY
        # A dual-stack Service lists IPv6 addresses too, which an A set cannot hold.
        targets = tuple(dict.fromkeys(address for address in addresses if ":" not in address))
        if not targets:
            raise NeedsPerson("the load balancer has no IPv4 address")
        return Balancer(targets) if targets[0] in self._forwarded_addresses() else NoBalancer.DELETED

    def zones(self) -> tuple[list[Zone], list[str]]:
        configured: dict[Role, str] = {"private": self.platform.private_zone, "public": self.platform.public_zone}
        zones: dict[tuple[str, str], Zone] = {}
        for role, text in configured.items():
            if not text:
                continue
            match = re.fullmatch(r"(?:projects/([^/]+)/managedZones/)?([^/]+)", text)
            if match is None:
                raise BadConfiguration(
                    f"spec.{role}Zone.id of DNS cluster is {text!r}, "
                    "neither a zone's name nor projects/<project>/managedZones/<zone>"
                )
            zone = Zone(role, match[2], match[1] or self._account.project)
            zones.setdefault((zone.project, zone.id), zone)
        return list(zones.values()), [] if zones else ["DNS cluster names neither a private nor a public zone"]

    def read(self, zone: Zone, name: str) -> AtName:
        action = f"dns.resourceRecordSets.list in {zone}"
        gone = ZoneGone(f"the {zone} does not exist in project {zone.project}")
        record, blocker = None, None
        for page in self._pages(action, self._zone_url(zone, "rrsets"), {"name": name}, {404: gone}):
            for found in page.get("rrsets", ()):
                if found["type"] == "CNAME":
                    blocker = "a CNAME record"
                elif found.get("routingPolicy"):
                    blocker = "a record set with a routing policy"
                elif found["type"] == "A":
                    record = Record(frozenset(found.get("rrdatas", ())), found)
        return AtName(zone, name, record, blocker)

    def is_right(self, record: Record | None, balancer: Balancer) -> bool:
        return record is not None and record.raw.get("ttl") == _TTL and record.targets == set(balancer.targets)

    def is_abandoned(self, record: Record, *, was_ready: bool) -> bool:
        return was_ready and record.raw.get("ttl") == _TTL and record.targets.isdisjoint(self._forwarded_addresses())

    def write(self, seen: AtName, balancer: Balancer, still_wanted: StillWanted) -> None:
        wanted = {"name": seen.name, "type": "A", "ttl": _TTL, "rrdatas": list(balancer.targets)}
        self._change(seen, [wanted], still_wanted)

    def delete(self, seen: AtName, still_wanted: StillWanted) -> None:
        if seen.a is not None:
            self._change(seen, [], still_wanted)

    def _change(self, seen: AtName, additions: list[Reply], still_wanted: StillWanted) -> None:
        action = f"dns.changes.create in {seen.zone}"
        change = {"deletions": [dict(seen.a.raw)] if seen.a else [], "additions": additions}
        stale = ChangedMeanwhile(f"{action}: {seen.name} has changed since it was read")
        url = self._zone_url(seen.zone, "changes")
        # A change that is still "pending" has been accepted, so nothing waits for "done".
        meanings = dict.fromkeys((404, 409, 412), stale)
        self._call(action, "POST", url, meanings, still_wanted, resend=not additions, json=change)

    def _forwarded_addresses(self) -> set[str]:
        """The addresses of all the region's forwarding rules. A partial list is an error: it would prove nothing."""
        action = "compute.forwardingRules.list"
        url = _url(self._compute, "projects", self._account.project, "regions", self.platform.region)
        addresses = set()
        for page in self._pages(action, f"{url}/forwardingRules", {}, {}):
            if page.get("warning", {}).get("code") in _INCOMPLETE:
                raise Passing(f"{action}: the list is incomplete")
            for rule in page.get("items", ()):
                addresses |= {rule.get("IPAddress", ""), *rule.get("IPAddresses", ())}
        return addresses

    def _zone_url(self, zone: Zone, collection: str) -> str:
        return _url(self._dns, "projects", zone.project, "managedZones", zone.id, collection)

    def _pages(self, action: str, url: str, query: Reply, meanings: Mapping[int, CloudError]) -> Iterator[Reply]:
        tokens = set()
        while True:
            page = self._call(action, "GET", url, meanings, params=query)
            yield page
            if not (token := page.get("nextPageToken")):
                return
            if token in tokens:
                raise Passing(f"{action}: the pages do not advance")
            tokens.add(token)
            query = query | {"pageToken": token}

    def _call(
        self,
        action: str,
        method: str,
        url: str,
        meanings: Mapping[int, CloudError],
        still_wanted: StillWanted | None = None,
        *,
        resend: bool = True,
        **content: Any,
    ) -> Reply:
        """`meanings` has the errors for those statuses that mean something particular for this call."""

        def attempt() -> Reply:
            headers = self._account.headers()
            confirm(still_wanted, action)
            timeout = (CONNECT_TIMEOUT, READ_TIMEOUT)
            try:
                reply = self._http.request(
                    method, url, headers=headers, timeout=timeout, allow_redirects=False, **content
                )
            except OSError as error:  # The base of requests' exceptions.
                who = " from the proxy" if isinstance(error, requests.exceptions.ProxyError) else ""
                raise tls_fault(action, error, CA_VARIABLE) or Unanswered(f"{action}: no answer{who}") from None
            try:
                body = reply.json()
            except ValueError:
                body = None
            if reply.status_code != 200:
                raise _error(action, reply.status_code, _reasons(body), meanings)
            if not isinstance(body, dict):
                raise Unanswered(f"{action}: the answer is unreadable")
            return body

        return self._retrying(attempt, resend=resend)


def _error(action: str, status: int, reasons: list[str], meanings: Mapping[int, CloudError]) -> CloudError:
    # A proxy or a wrong endpoint answers 404 too. Only the API's own says that something does not exist.
    if status in meanings and (status != 404 or _NOT_FOUND.intersection(reasons)):
        return meanings[status]
    text = " ".join([f"{action}: HTTP {status}", *reasons[:1]])
    if status in (408, 429) or status >= 500 or _RATE_LIMITS.intersection(reasons):
        return passing(text, status, "".join(reasons))
    return NeedsPerson(text)


def _reasons(body: object) -> list[str]:
    """The codes in an error reply, in either of Google's formats, the most specific first."""
    error = body.get("error") if isinstance(body, dict) else None
    if not isinstance(error, dict):
        return []
    entries = [entry for key in ("errors", "details") for entry in error.get(key) or () if isinstance(entry, dict)]
    return list(filter(None, map(error_code, [*(entry.get("reason") for entry in entries), error.get("status")])))


def _endpoint(api: str) -> str:
    """The API's base URL. As for gcloud, an override holds the whole base; a bare host gets the usual path."""
    variable = f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{api.upper()}"
    url = (os.environ.get(variable) or f"https://{api}.googleapis.com").rstrip("/")
    if not re.fullmatch(r"https?://([-\w.]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[^\s?#]*)?", url, re.ASCII):
        raise BadConfiguration(f"{variable} must be a URL like https://{api}.googleapis.com/{api}/v1/")
    return url if urlsplit(url).path else f"{url}/{api}/v1"


def _url(base: str, *segments: str) -> str:
    for segment in segments:
        if segment in (".", ".."):  # No quoting keeps these from being read as steps along the path.
            raise BadConfiguration(f"{segment!r} is not the name of a project or a zone")
    return "/".join([base, *(quote(segment, safe="") for segment in segments)])
