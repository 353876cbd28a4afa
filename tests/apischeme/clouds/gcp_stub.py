"""A stand-in for Cloud DNS, Compute's forwarding rules and Google's token service, with their documented rules.

The operations are `token`, `rrsets`, `changes` and `forwardingRules`.
"""

import base64
import functools
import ipaddress
import json
import re
import uuid
from urllib.parse import parse_qsl, unquote

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.apischeme.clouds.loopback import OFFLINE, Rejection, Stub

_ROUTES = {
    "token": ("POST", r"/token", None),
    "rrsets": ("GET", r"/dns/v1/projects/([^/]+)/managedZones/([^/]+)/rrsets", "ndev.clouddns.readwrite"),
    "changes": ("POST", r"/dns/v1/projects/([^/]+)/managedZones/([^/]+)/changes", "ndev.clouddns.readwrite"),
    "forwardingRules": ("GET", r"/compute/v1/projects/([^/]+)/regions/([^/]+)/forwardingRules", "compute.readonly"),
}


def rrset(name, kind, *rrdatas, ttl=30, **fields):
    """A record set as Cloud DNS returns it."""
    stored = {"kind": "dns#resourceRecordSet", "name": name, "type": kind, "ttl": ttl}
    return stored | {"rrdatas": list(rrdatas), "signatureRrdatas": [], **fields}


@functools.cache
def _private_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class GcpStub(Stub):
    content_type = "application/json"

    def __init__(self, keys=None):
        super().__init__(keys)
        self.project, self.region = "fleet", "us-east1"
        self.page_size = 100
        self.zones = {}  # (project, zone): {"domain", "sets"}
        self.rules = []  # the address of each forwarding rule
        self.identities = set()  # service accounts and federated tokens that are accepted
        self.tokens = {}  # access token: (identity, scopes)
        self.token_lifetime = 3600

    @property
    def env(self):
        return OFFLINE | {
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_DNS": f"{self.url}/dns/v1/",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"{self.url}/compute/v1/",
        }

    def secret(self, account="first", **fields):
        """Data for the credentials Secret, with a service account that is accepted from now on."""
        self.identities.add(account)
        pem = _private_key().private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        info = {
            "type": "service_account",
            "project_id": self.project,
            "client_email": account,
            "private_key": pem.decode(),
            "token_uri": f"{self.url}/token",
        }
        return {"service_account.json": json.dumps(info | fields).encode()}

    def add_zone(self, zone, domain, *, project=None):
        with self.lock:
            self.zones[project or self.project, zone] = {"domain": domain, "sets": []}

    def sets(self, zone, *, project=None):
        """The zone's record sets, as a list that may be changed."""
        return self.zones[project or self.project, zone]["sets"]

    def caller(self, call):
        return self.tokens[call.headers["Authorization"].removeprefix("Bearer ")][0]

    def _operation(self, call):
        routes = _ROUTES.items()
        return next((op for op, (verb, path, _) in routes if verb == call.method and re.fullmatch(path, call.path)), "")

    def _serve(self, call):
        if not call.operation:
            raise Rejection(404, None)
        if call.operation == "token":
            return json.dumps(self._token(dict(parse_qsl(call.body.decode()))))
        _, path, scope = _ROUTES[call.operation]
        identity, scopes = self.tokens.get(call.headers.get("Authorization", "").removeprefix("Bearer "), (None, ()))
        if identity not in self.identities:
            raise Rejection(401, "authError")
        if f"https://www.googleapis.com/auth/{scope}" not in scopes:
            raise Rejection(403, "insufficientPermissions")
        place = tuple(map(unquote, re.fullmatch(path, call.path).groups()))
        if call.operation == "forwardingRules":
            if place != (self.project, self.region):
                raise Rejection(404, "notFound")
            rules = [{"IPAddress": address} for address in self.rules]
            return json.dumps({"kind": "compute#forwardingRuleList", **self._page("items", rules, call.query)})
        if place not in self.zones:
            raise Rejection(404, "notFound", "no such managed zone")
        zone = self.zones[place]
        if call.operation == "changes":
            return json.dumps(self._change(zone, json.loads(call.body)))
        if not call.query.get("name", ".").endswith("."):
            raise Rejection(400, "invalid", "the name is not fully qualified")
        sets = [s for s in zone["sets"] if s["name"] == call.query.get("name", s["name"])]
        return json.dumps({"kind": "dns#resourceRecordSetsListResponse", **self._page("rrsets", sets, call.query)})

    def _render(self, rejection):
        if rejection.code is None:
            return "<html>Not Found</html>"
        if rejection.code.startswith("invalid_"):
            return json.dumps({"error": rejection.code, "error_description": rejection.message})
        message = f"{rejection.message} (request {uuid.uuid4()})"
        errors = [{"domain": "global", "reason": rejection.code, "message": message}]
        return json.dumps({"error": {"code": rejection.status, "message": message, "errors": errors}})

    def _token(self, form):
        if "assertion" in form:
            signed, _, signature = form["assertion"].rpartition(".")
            try:
                public = _private_key().public_key()
                public.verify(_decode(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256())
            except InvalidSignature:
                raise Rejection(400, "invalid_grant", "bad signature") from None
            claims = json.loads(_decode(signed.partition(".")[2]))
            identity, scope = claims["iss"], claims["scope"]
        else:
            identity, scope = form["subject_token"], form["scope"]
        if identity not in self.identities:
            raise Rejection(400, "invalid_grant", f"{identity} is unknown")
        token = f"hush-{uuid.uuid4()}"
        self.tokens[token] = (identity, scope.split())
        return {"access_token": token, "expires_in": self.token_lifetime, "token_type": "Bearer"}

    def _page(self, key, items, query):
        # The token has characters that a client must quote.
        start = int(query.get("pageToken", "").removeprefix("a+b&c=") or 0)
        end = start + self.page_size
        page = {key: items[start:end]} if items[start:end] else {}
        return page | ({"nextPageToken": f"a+b&c={end}"} if items[end:] else {})

    def _change(self, zone, change):
        deletions, additions = change.get("deletions", []), change.get("additions", [])
        if not deletions and not additions:
            raise Rejection(400, "required", "the change is empty")
        sets = {(s["name"], s["type"]): s for s in zone["sets"]}
        for given in deletions:
            stored = sets.pop((given["name"], given["type"]), None)
            if stored is None:
                raise Rejection(404, "notFound", "the set to delete does not exist")
            if _content(stored) != _content(given):
                raise Rejection(412, "conditionNotMet", "the set to delete does not match")
        for given in additions:
            name, kind, rrdatas = given["name"], given["type"], given.get("rrdatas", [])
            if (name, kind) in sets:
                raise Rejection(409, "alreadyExists")
            if (name, "CNAME") in sets:
                raise Rejection(400, "cnameResourceRecordSetConflict")
            if len(rrdatas) > 100:
                raise Rejection(403, "quotaExceeded")
            valid = rrdatas and len(set(rrdatas)) == len(rrdatas) and name.endswith("." + zone["domain"])
            if not valid or (kind == "A" and any(ipaddress.ip_address(a).version != 4 for a in rrdatas)):
                raise Rejection(400, "invalid")
            sets[name, kind] = rrset(name, kind, *rrdatas, ttl=given["ttl"])
        zone["sets"][:] = sets.values()
        return {"kind": "dns#change", "id": str(len(self.calls)), "status": "pending", **change}


def _content(record_set):
    return record_set.get("ttl"), sorted(record_set.get("rrdatas", [])), record_set.get("routingPolicy")


def _decode(text):
    return base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))
