"""Route 53, with classic and network load balancers."""

import re
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from .aws_credentials import Account
from .aws_errors import translated
from .errors import NeedsPerson, Passing
from .interface import READ_TIMEOUT, Cloud, StillWanted, confirm
from .platform import Platform
from .values import AtName, Balancer, NoBalancer, Record, Role, Zone, ingress_of, normalise

Reply = dict[str, Any]

_COMMENT = "RH API Endpoint"
_SERVICE_BALANCER = re.compile(r"(?:internal-)?(a[0-9a-f]{31})[-.]")

# Route 53 takes one change at a time for a zone. Not on the provider, which is replaced when credentials rotate.
_zone_locks: dict[str, threading.Lock] = {}
_guard: ContextVar[Callable[[], None]] = ContextVar("guard")


class Aws(Cloud):
    """Publishes alias records. Route 53 has no precondition on an upsert: `still_wanted` is its only guard."""

    deleted_message = "Load balancer was deleted"
    write_window = 15 * 60  # the life of a signature

    def __init__(self, platform: Platform, account: Account) -> None:
        self.platform = platform
        self._account = account
        self._route53 = account.client("route53")
        # Asked once the request is signed, so that a process which freezes cannot sign it after its time.
        self._route53.meta.events.register("before-send.*.ChangeResourceRecordSets", lambda **_: _guard.get()())
        self._classic = account.client("elb")
        self._v2 = account.client("elbv2")

    def find_balancer(self, service: Mapping[str, Any]) -> Balancer | NoBalancer:
        name = _balancer_name(service)
        found = self._describe_balancer(name)
        if found is None:
            return NoBalancer.DELETED if ingress_of(service) else NoBalancer.NOT_READY
        alias_zone = found.get("CanonicalHostedZoneNameID") or found.get("CanonicalHostedZoneId")
        if not alias_zone or not found.get("DNSName"):
            raise Passing(f"AWS describes load balancer {name} without its host name or hosted zone ID")
        return Balancer((normalise(found["DNSName"]),), alias_zone)

    def zones(self) -> tuple[list[Zone], list[str]]:
        domain = self.platform.base_domain
        wanted: list[tuple[Role, str, str]] = [
            ("private", domain, self.platform.private_zone),
            ("public", domain.partition(".")[2], self.platform.public_zone),
        ]
        zones, missing = [], []
        for role, name, configured in wanted:
            if matches := self._zones_named(name) if name else []:
                zones.append(_choose_zone(role, name, configured, matches))
            else:
                missing.append(f"the {role} zone {name}. does not exist")
        return zones, missing

    def read(self, zone: Zone, name: str) -> AtName:
        sets = self._list_named(
            f"route53:ListResourceRecordSets in {zone}",
            self._route53.list_resource_record_sets,
            name,
            "ResourceRecordSets",
            {"HostedZoneId": zone.id, "StartRecordName": name, "MaxItems": "100"},
            {f"NextRecord{part}": f"StartRecord{part}" for part in ("Name", "Type", "Identifier")},
        )
        record, blocker = None, None
        for found in sets:
            if found["Type"] == "CNAME":
                blocker = "a CNAME record"
            elif found.get("SetIdentifier") or found.get("TrafficPolicyInstanceId"):
                blocker = "a record set with a routing policy"
            elif found["Type"] == "A":
                alias = found.get("AliasTarget")
                targets = [alias["DNSName"]] if alias else [r["Value"] for r in found.get("ResourceRecords", ())]
                record = Record(frozenset(map(normalise, targets)), found)
        return AtName(zone, name, record, blocker)

    def is_right(self, record: Record | None, balancer: Balancer) -> bool:
        return (
            record is not None
            and "AliasTarget" in record.raw
            and record.targets == set(balancer.targets)
            and record.raw["AliasTarget"]["HostedZoneId"] == balancer.alias_zone
            and not record.raw["AliasTarget"].get("EvaluateTargetHealth")
        )

    def leads_to(self, record: Record, service: Mapping[str, Any]) -> bool:
        if super().leads_to(record, service):
            return True
        found = self._describe_balancer(_balancer_name(service))
        return found is not None and record.points_at([found.get("DNSName", "")])

    def is_abandoned(self, record: Record, *, was_ready: bool) -> bool:
        host = normalise(record.raw.get("AliasTarget", {}).get("DNSName", ""))
        match = _SERVICE_BALANCER.match(host)
        # A balancer in another region would not be found here even if it were alive.
        if match is None or f".{self.platform.region}." not in host:
            return False
        return self._describe_balancer(match[1]) is None

    def write(self, seen: AtName, balancer: Balancer, still_wanted: StillWanted) -> None:
        alias = {
            "DNSName": f"{balancer.targets[0]}.",
            "HostedZoneId": balancer.alias_zone,
            "EvaluateTargetHealth": False,
        }
        self._change(seen.zone, "UPSERT", {"Name": seen.name, "Type": "A", "AliasTarget": alias}, still_wanted)

    def delete(self, seen: AtName, still_wanted: StillWanted) -> None:
        if seen.a is not None:
            self._change(seen.zone, "DELETE", seen.a.raw, still_wanted)

    def _change(self, zone: Zone, verb: str, record_set: Mapping[str, Any], still_wanted: StillWanted) -> None:
        action = f"route53:ChangeResourceRecordSets in {zone}"
        batch = {"Comment": _COMMENT, "Changes": [{"Action": verb, "ResourceRecordSet": dict(record_set)}]}
        lock = _zone_locks.setdefault(zone.id, threading.Lock())
        if not lock.acquire(timeout=READ_TIMEOUT):
            raise Passing(f"{action}: an earlier change to the zone is still being sent")
        try:
            # Reads show a pending change at once, so nothing waits for INSYNC.
            send = self._route53.change_resource_record_sets
            _guard.set(partial(confirm, still_wanted, action))
            self._call(action, send, {"HostedZoneId": zone.id, "ChangeBatch": batch}, resend=verb == "DELETE")
        finally:
            lock.release()

    def _describe_balancer(self, name: str) -> Reply | None:
        """None only if both APIs say that there is no such balancer."""
        action = "elasticloadbalancing:DescribeLoadBalancers"
        for client, argument, key in (
            (self._classic, "LoadBalancerNames", "LoadBalancerDescriptions"),
            (self._v2, "Names", "LoadBalancers"),
        ):
            reply = self._call(action, _unless_not_found, {"client": client, argument: [name]})
            if reply is not None:
                if not reply.get(key):
                    raise Passing(f"{action}: the answer is unreadable")
                return dict(reply[key][0])
        return None

    def _zones_named(self, name: str) -> list[Reply]:
        return self._list_named(
            "route53:ListHostedZonesByName",
            self._route53.list_hosted_zones_by_name,
            name,
            "HostedZones",
            {"DNSName": f"{name}."},
            {"NextDNSName": "DNSName", "NextHostedZoneId": "HostedZoneId"},
        )

    def _list_named(
        self, action: str, method: Callable[..., Any], name: str, key: str, first: Reply, markers: Mapping[str, str]
    ) -> list[Reply]:
        """The items of exactly this name, from a listing that only starts at it.

        `markers` maps the reply's paging fields to the request's, the one that holds a name first.
        """
        items: list[Reply] = []
        asked = [first]
        while True:
            page = self._call(action, method, asked[-1])
            if key not in page:
                raise Passing(f"{action}: the answer is unreadable")
            items += [item for item in page[key] if _same_name(item["Name"], name)]
            if not page.get("IsTruncated") or not _same_name(page.get(next(iter(markers)), name), name):
                return items
            following = first | {argument: page[field] for field, argument in markers.items() if page.get(field)}
            if following in asked:
                raise Passing(f"{action}: the pages do not advance")
            asked.append(following)

    def _call(self, action: str, method: Callable[..., Any], arguments: Reply, *, resend: bool = True) -> Any:
        def attempt() -> Any:
            self._account.refresh()
            with translated(action):
                return method(**arguments)

        return self._retrying(attempt, resend=resend)


def _balancer_name(service: Mapping[str, Any]) -> str:
    """As the cloud controller names it."""
    uid: str = service["metadata"]["uid"]
    return f"a{uid.replace('-', '')}"[:32]


def _unless_not_found(client: Any, **arguments: Any) -> Any:
    try:
        return client.describe_load_balancers(**arguments)
    except ClientError as error:
        if error.response.get("Error", {}).get("Code") == "LoadBalancerNotFound":
            return None
        raise


def _choose_zone(role: Role, name: str, configured: str, matches: list[Reply]) -> Zone:
    private = {_zone_id(z["Id"]): bool(z.get("Config", {}).get("PrivateZone")) for z in matches}
    for candidates in (
        list(private),
        [zone for zone in private if zone == _zone_id(configured)],
        [zone for zone in private if private[zone] == (role == "private")],
    ):
        if len(candidates) == 1:
            return Zone(role, candidates[0])
    raise NeedsPerson(
        f"{len(private)} hosted zones are named {name}.: set spec.{role}Zone.id of DNS cluster to the {role} one's ID"
    )


def _zone_id(text: str) -> str:
    return text.removeprefix("/hostedzone/")


def _same_name(one: str, other: str) -> bool:
    return one.lower().removesuffix(".") == other.lower().removesuffix(".")
