"""The two stand-in clouds behind one face, so that a test says once what must hold on both."""

import itertools

from perdure.apis.openshift import DNS
from perdure.testing import eventually
from tests.apischeme import openshift
from tests.apischeme.clouds.aws_stub import CHANGE, access_key, alias, plain
from tests.apischeme.clouds.gcp_stub import rrset
from tests.apischeme.openshift import DOMAIN, READY
from tests.support import manifest

_hosts = itertools.count(1)


class Site:
    """Zone 0 is the private one, and zone 1 the public one."""

    def __init__(self, cluster, stub):
        self.cluster, self.stub = cluster, stub
        stub.heal()
        stub.zones.clear()
        self.zones = [self.add_zone(0), self.add_zone(1)]
        openshift.set_platform(cluster, self.platform, stub.region)
        spec = {"privateZone": {"id": self.zones[0]}, "publicZone": {"id": self.zones[1]}}
        cluster.apply(manifest(DNS, "cluster", spec=spec))
        self.sign_in("first-account")

    def sign_in(self, account):
        data = self.stub.secret(account)
        openshift.set_credentials(self.cluster, self.platform, data)
        return data

    def provide(self, scheme, name=None):
        """Waits for a Service, and does what the cloud controller would. Returns the balancer's host or address."""
        service = eventually(lambda: scheme.service(name))
        target = self.add_balancer(service)
        openshift.set_ingress(self.cluster, service, {self.ingress: target})
        return target

    def publish(self, *schemes):
        for scheme in schemes:
            scheme.create()
        targets = [self.provide(scheme) for scheme in schemes]
        for scheme in schemes:
            eventually(scheme.says(READY))
        return targets

    def sets(self, zone, name):
        with self.stub.lock:
            return [each for each in self.stub.sets(self.zones[zone]) if self.name_of(each) == f"{name}.{DOMAIN}."]

    def put(self, zone, name, *sets):
        """Replaces all that a zone holds at a name."""
        with self.stub.lock:
            stored = self.stub.sets(self.zones[zone])
            stored[:] = [*(each for each in stored if each not in self.sets(zone, name)), *sets]

    def holds(self, name, *sets):
        return self.sets(0, name) == self.sets(1, name) == list(sets)


class AwsSite(Site):
    platform, ingress, change, read = "AWS", "hostname", CHANGE, "ListResourceRecordSets"
    deleted = "Load balancer was deleted"
    dead_target = f"a{'0' * 31}-1.us-east-1.elb.amazonaws.com"
    denials = ((401, "AuthFailure"), (403, "AccessDenied"), (503, "ServiceUnavailable"))
    lost_race = (400, "InvalidChangeBatch")

    def add_zone(self, zone):
        return self.stub.add_zone("fleet.example." if zone else f"{DOMAIN}.", private=not zone)

    def remove_zone(self, zone):
        with self.stub.lock:
            del self.stub.zones[self.zones[zone]]

    def add_balancer(self, service):
        return self.stub.add_balancer(service["metadata"]["uid"])

    def remove_balancer(self, target):
        del self.stub.balancers[target[:32]]

    def record(self, name, target):
        return alias(f"{name}.{DOMAIN}.", target)

    def foreign(self, name, kind, value):
        return plain(f"{name}.{DOMAIN}.", kind, value)

    def name_of(self, record_set):
        return record_set["Name"]

    def caller(self, call):
        return access_key(call)


class GcpSite(Site):
    platform, ingress, change, read = "GCP", "ip", "changes", "rrsets"
    deleted = "Forwarding rule was deleted on cloud provider"
    dead_target = "192.0.2.254"
    denials = ((401, "authError"), (403, "forbidden"), (503, "backendError"))
    lost_race = (412, "conditionNotMet")

    def add_zone(self, zone):
        name, domain = ("outer", "fleet.example.") if zone else ("inner", f"{DOMAIN}.")
        self.stub.add_zone(name, domain)
        return name

    def remove_zone(self, zone):
        with self.stub.lock:
            del self.stub.zones[self.stub.project, self.zones[zone]]

    def add_balancer(self, service):
        address = f"203.0.113.{next(_hosts)}"
        self.stub.rules.append(address)
        return address

    def remove_balancer(self, target):
        self.stub.rules.remove(target)

    def record(self, name, target):
        return rrset(f"{name}.{DOMAIN}.", "A", target)

    def foreign(self, name, kind, value):
        return rrset(f"{name}.{DOMAIN}.", kind, value, ttl=300)

    def name_of(self, record_set):
        return record_set["name"]

    def caller(self, call):
        return self.stub.caller(call)


def await_a_check(site):
    """Two zones are read each time, so by the third read from now one check is over."""
    reads = len(site.stub.called(site.read))
    eventually(lambda: len(site.stub.called(site.read)) >= reads + 3)
