"""A stand-in for Route 53, both ELB APIs and STS, for the rules that moto does not enforce.

Operations go by their AWS names; the ELBv2 look-up is `DescribeLoadBalancersV2`. A caller is known by the access key
in its signature, which is not itself verified.
"""

import re
import uuid
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from tests.apischeme.clouds.loopback import OFFLINE, Rejection, Stub

ALIAS_ZONE = "Z35SXDOTRQ7X7K"
CHANGE = "ChangeResourceRecordSets"


def alias(name, host, **fields):
    target = {"HostedZoneId": ALIAS_ZONE, "DNSName": host.removesuffix(".") + ".", "EvaluateTargetHealth": False}
    return {"Name": name, "Type": "A", "AliasTarget": target | fields}


def plain(name, kind, *values, **fields):
    return {"Name": name, "Type": kind, "TTL": 300, "ResourceRecords": [{"Value": v} for v in values], **fields}


def access_key(call):
    match = re.search(r"Credential=([^/]+)/", call.headers.get("Authorization", ""))
    return match and match[1]


class AwsStub(Stub):
    content_type = "text/xml"

    def __init__(self, keys=None):
        super().__init__(keys)
        self.region = "us-east-1"
        self.page_size = 100
        self.zones = {}  # id: {"name", "private", "sets"}
        self.balancers = {}  # name: (is v2, host)
        self.keys = {"AKIDFIRST"}
        self.web_tokens = set()
        self.session_lifetime = timedelta(hours=1)

    @property
    def env(self):
        return OFFLINE | {"AWS_ENDPOINT_URL": self.url}

    def secret(self, key="AKIDFIRST"):
        """Data for the credentials Secret, with a key that is accepted from now on."""
        self.keys.add(key)
        return {"aws_access_key_id": key.encode(), "aws_secret_access_key": b"hush-" + key.encode()}

    def add_zone(self, name, *, private=False):
        zone = "Z" + uuid.uuid4().hex[:12].upper()
        with self.lock:
            self.zones[zone] = {"name": name, "private": private, "sets": []}
        return zone

    def sets(self, zone):
        """The zone's record sets, as a list that may be changed."""
        return self.zones[zone]["sets"]

    def add_balancer(self, service_uid, *, v2=False):
        """Make the balancer of a Service, and return its host name."""
        name = "a" + service_uid.replace("-", "")[:31]
        host = f"{name}-17.elb.{self.region}.amazonaws.com" if v2 else f"{name}-17.{self.region}.elb.amazonaws.com"
        self.balancers[name] = (v2, host)
        return host

    def _operation(self, call):
        if call.path.endswith("/hostedzonesbyname"):
            return "ListHostedZonesByName"
        if "/rrset" in call.path:
            return CHANGE if call.method == "POST" else "ListResourceRecordSets"
        call.query = dict(parse_qsl(call.body.decode()))
        return call.query.get("Action", "") + ("V2" if call.query.get("Version") == "2015-12-01" else "")

    def _serve(self, call):
        if call.operation == "AssumeRoleWithWebIdentity":
            return _query_reply(call, self._assume_role(call.query))
        if access_key(call) not in self.keys:
            raise Rejection(403, "InvalidClientTokenId", f"{access_key(call)} is unknown at {datetime.now(UTC)}")
        if call.operation.startswith("DescribeLoadBalancers"):
            return _query_reply(call, self._describe(call.query, call.operation.endswith("V2")))
        if call.operation == "ListHostedZonesByName":
            return _xml("Response", self._list_zones(call.query))
        zone = self.zones.get(call.path.split("/")[3])
        if zone is None:
            raise Rejection(404, "NoSuchHostedZone")
        return _xml("Response", self._change(zone, call) if call.method == "POST" else self._list(zone, call.query))

    def _render(self, rejection):
        error = {"Code": rejection.code, "Message": rejection.message}
        return _xml("ErrorResponse", {"Error": error, "RequestId": uuid.uuid4()})

    def _assume_role(self, query):
        if query["WebIdentityToken"] not in self.web_tokens:
            raise Rejection(400, "InvalidIdentityToken", f"{query['WebIdentityToken']} is not valid")
        key = f"ASIA{len(self.called('AssumeRoleWithWebIdentity'))}"
        self.keys.add(key)
        expiry = (datetime.now(UTC) + self.session_lifetime).isoformat()
        granted = {"AccessKeyId": key, "SecretAccessKey": "hush-key", "SessionToken": "hush-session"}
        return {"Credentials": granted | {"Expiration": expiry}}

    def _describe(self, query, v2):
        kind, host = self.balancers.get(query["Names.member.1" if v2 else "LoadBalancerNames.member.1"], (None, ""))
        if kind is not v2:
            raise Rejection(400, "LoadBalancerNotFound")
        if v2:
            return {"LoadBalancers": [{"DNSName": host, "CanonicalHostedZoneId": ALIAS_ZONE}]}
        return {"LoadBalancerDescriptions": [{"DNSName": host, "CanonicalHostedZoneNameID": ALIAS_ZONE}]}

    def _list_zones(self, query):
        start = (_order(query["dnsname"]), query.get("hostedzoneid", ""))
        ids = [i for key, i in sorted((_order(z["name"]), i) for i, z in self.zones.items()) if (key, i) >= start]
        page, rest = ids[: self.page_size], ids[self.page_size :]
        listed = [
            {
                "Id": f"/hostedzone/{i}",
                "Name": self.zones[i]["name"],
                "Config": {"PrivateZone": self.zones[i]["private"]},
            }
            for i in page
        ]
        reply = {"HostedZones": listed, "IsTruncated": bool(rest)}
        return reply | ({"NextDNSName": self.zones[rest[0]]["name"], "NextHostedZoneId": rest[0]} if rest else {})

    def _list(self, zone, query):
        start = (_order(query["name"]), query.get("type", ""), query.get("identifier", ""))
        sets = [s for s in sorted(zone["sets"], key=_key) if _key(s) >= start]
        size = min(self.page_size, int(query.get("maxitems", 300)))
        reply = {"ResourceRecordSets": sets[:size], "IsTruncated": len(sets) > size}
        for following in sets[size : size + 1]:
            reply |= {"NextRecordName": following["Name"], "NextRecordType": following["Type"]}
            if "SetIdentifier" in following:
                reply["NextRecordIdentifier"] = following["SetIdentifier"]
        return reply

    def _change(self, zone, call):
        sets = list(zone["sets"])
        for change in _parse(ElementTree.fromstring(call.body))["ChangeBatch"]["Changes"]:
            given = change["ResourceRecordSet"]
            others = [s for s in sets if _key(s) != _key(given)]
            if change["Action"] == "DELETE":
                if given not in sets:
                    raise Rejection(400, "InvalidChangeBatch", "the set was not found, or its values do not match")
                sets = others
                continue
            if "AliasTarget" in given and "TTL" in given:
                raise Rejection(400, "InvalidInput", "an alias has no TTL")
            if not given["Name"].endswith("." + zone["name"]):
                raise Rejection(400, "InvalidChangeBatch", "the name is not permitted in the zone")
            if any(s["Name"] == given["Name"] and s["Type"] in ("CNAME", given["Type"]) for s in others):
                raise Rejection(400, "InvalidChangeBatch", "a conflicting set has the same name")
            sets = [*others, given]
        zone["sets"][:] = sets
        return {"ChangeInfo": {"Id": "/change/C1", "Status": "PENDING", "SubmittedAt": datetime.now(UTC).isoformat()}}


_LISTS = {
    "Changes": "Change",
    "HostedZones": "HostedZone",
    "ResourceRecords": "ResourceRecord",
    "ResourceRecordSets": "ResourceRecordSet",
}


def _order(name):
    return name.lower().removesuffix(".").split(".")[::-1]


def _key(record_set):
    return _order(record_set["Name"]), record_set["Type"], record_set.get("SetIdentifier", "")


def _query_reply(call, result):
    return _xml(f"{call.query['Action']}Response", {f"{call.query['Action']}Result": result})


def _xml(tag, value):
    if isinstance(value, dict):
        inner = "".join(_xml(*item) for item in value.items())
    elif isinstance(value, list):
        inner = "".join(_xml(_LISTS.get(tag, "member"), item) for item in value)
    else:
        inner = str(value).lower() if isinstance(value, bool) else escape(str(value))
    return f"<{tag}>{inner}</{tag}>"


def _parse(element):
    tag = element.tag.rpartition("}")[2]
    if tag in _LISTS:
        return [_parse(child) for child in element]
    if len(element):
        return {child.tag.rpartition("}")[2]: _parse(child) for child in element}
    if tag == "EvaluateTargetHealth":
        return element.text == "true"
    return int(element.text) if tag in ("TTL", "Weight") else element.text
