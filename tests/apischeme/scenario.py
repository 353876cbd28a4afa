"""The life of one APIScheme on AWS, with moto as the cloud: published, renamed with a new allow list, deleted.

The lab has no cloud controller, so `converged` plays it each time that it is asked. Nothing here waits.
"""

import functools
import hashlib
import json
import re

import boto3

from perdure import annotations_of, dig, finalizers_of, labels_of
from perdure.apis.builtin import SERVICE
from perdure.apis.openshift import DNS
from perdure.lab.errors import ApiError
from tests.apischeme import openshift
from tests.apischeme.openshift import DOMAIN, LEDGER, OFFICE, SERVICES, UNCONFIRMED, VPN, Scheme
from tests.support import drop_finalizers, manifest

REGION = "us-east-1"
ZONES = {"private": f"{DOMAIN}.", "public": "fleet.example."}


def prepare(lab):
    openshift.install(lab.cluster)
    openshift.set_platform(lab.cluster, "AWS", REGION)
    lab.cluster.delete(DNS, "cluster")
    keys = {"aws_access_key_id": b"scenario-key-id", "aws_secret_access_key": b"scenario-secret-key"}
    openshift.set_credentials(lab.cluster, "AWS", keys)
    _zones.cache_clear()
    _zones(lab.aws())
    # moto loads each service at its first call, which can take longer than the operator waits.
    for service in ("elb", "elbv2"):
        _client(lab.aws(), service).describe_load_balancers()
    return ["--dns-check-interval", "3s"]


def create(lab, name):
    first, _, other = names_of(name)
    spec = {"ports": [{"port": 443}]}
    lab.cluster.apply(manifest(SERVICE, other, SERVICES, metadata={"labels": {"app": "billing"}}, spec=spec))
    for zone in _zones(lab.aws()).values():
        _change(lab, zone, "UPSERT", _plain(first, "TXT", '"kept by hand"'), _plain(other, "A", "192.0.2.1"))
    Scheme(lab.cluster, name).create(dnsName=first)


def change(lab, name):
    Scheme(lab.cluster, name).edit(dnsName=names_of(name)[1], allowedCIDRBlocks=[VPN, OFFICE])


def delete(lab, name):
    Scheme(lab.cluster, name).delete()


def converged(lab, name, phase):
    scheme, names = Scheme(lab.cluster, name), names_of(name)[:2]
    hosts = {each: provide_balancer(lab, service) for each in names if (service := scheme.service(each))}
    if phase == "delete":
        return scheme.gone() and not any(aliases(lab, each) for each in names)
    current, allowed = (names[0], [OFFICE]) if phase == "create" else (names[1], [VPN, OFFICE])
    return (
        list(hosts) == [current]
        and dig(scheme.get(), "status", "state") == "Ready"
        and scheme.ledger() == {current: [hosts[current]]}
        and dig(scheme.service(current), "spec", "loadBalancerSourceRanges") == allowed
        and all(aliases(lab, each) == ([hosts[each]] * 2 if each == current else []) for each in names)
    )


def snapshot(lab, name):
    scheme, names = Scheme(lab.cluster, name), names_of(name)
    services = {each: service for each in names if (service := scheme.service(each))}
    stored = scheme.get()
    state = {
        "scheme": stored
        and {
            "finalizers": finalizers_of(stored),
            "ledger": annotations_of(stored).get(LEDGER),
            "spec": stored["spec"],
            "state": dig(stored, "status", "state"),
            # Whether a false Error is there depends on how soon the balancer came.
            "messages": [c["message"] for c in dig(stored, "status", "conditions") or () if c["status"] == "True"],
        },
        "services": {each: _essence(service) for each, service in services.items()},
        "records": {role: _sets(lab, zone, *names) for role, zone in _zones(lab.aws()).items()},
    }
    text = json.dumps(state)
    for each, service in services.items():
        text = re.sub(rf"{_balancer_name(service)}[-.\w]*amazonaws\.com", f"balancer of {each}", text)
    text = text.replace(f'"apischeme_cr": "{name}"', '"apischeme_cr": "NAME"')
    return json.loads(text.replace(names[0].removesuffix("-a"), "NAME"))


def cleanup(lab, name):
    Scheme(lab.cluster, name).remove()
    for each in names_of(name):
        lab.cluster.delete(SERVICE, each, SERVICES)
        drop_finalizers(lab.cluster, SERVICE, each, SERVICES)
    for zone in _zones(lab.aws()).values():
        if sets := _sets(lab, zone, *names_of(name)):
            _change(lab, zone, "DELETE", *sets)


def provide_balancer(lab, service):
    """Does for a Service what the cloud controller would, and returns the balancer's host name."""
    if ingress := dig(service, "status", "loadBalancer", "ingress"):
        return ingress[0]["hostname"]
    elb, name = _client(lab.aws(), "elb"), _balancer_name(service)
    try:
        host = elb.describe_load_balancers(LoadBalancerNames=[name])["LoadBalancerDescriptions"][0]["DNSName"]
    except elb.exceptions.AccessPointNotFoundException:
        listener = {"Protocol": "TCP", "LoadBalancerPort": 6443, "InstancePort": 30443}
        made = elb.create_load_balancer(LoadBalancerName=name, AvailabilityZones=[f"{REGION}a"], Listeners=[listener])
        host = made["DNSName"]
    try:
        openshift.set_ingress(lab.cluster, service, {"hostname": host})
    except ApiError as error:
        if not error.absent:
            raise
    return host


def aliases(lab, dns_name):
    """Where the name points in each zone that has it."""
    sets = [each for zone in _zones(lab.aws()).values() for each in _sets(lab, zone, dns_name)]
    return [each["AliasTarget"]["DNSName"].removesuffix(".") for each in sets if "AliasTarget" in each]


def names_of(name):
    """The first dnsName, the second and the bystander's. Not every DNS label is a valid dnsName."""
    short = re.fullmatch(r"[a-z][a-z0-9]{0,12}", name)  # the fault harness finds an instance's writes by its name
    stem = "s" + (name if short else hashlib.sha256(name.encode()).hexdigest()[:12])
    return f"{stem}-a", f"{stem}-b", f"{stem}-other"


def _balancer_name(service):
    return "a" + service["metadata"]["uid"].replace("-", "")[:31]


def _essence(service):
    spec = {k: v for k, v in service["spec"].items() if k not in ("clusterIP", "clusterIPs", "healthCheckNodePort")}
    spec["ports"] = [{k: v for k, v in port.items() if k != "nodePort"} for port in spec["ports"]]
    # After a fault the Service may watch for a write that was cut off, for longer than a run lasts.
    annotations = {key: value for key, value in annotations_of(service).items() if key != UNCONFIRMED}
    return {"labels": labels_of(service), "annotations": annotations, "spec": spec}


@functools.cache
def _client(url, service):
    return boto3.Session("lab", "lab", region_name=REGION).client(service, endpoint_url=url)


@functools.cache
def _zones(url):
    route53 = _client(url, "route53")
    found = {zone["Name"]: zone["Id"] for zone in route53.list_hosted_zones()["HostedZones"]}
    return {
        role: found.get(name) or route53.create_hosted_zone(Name=name, CallerReference=role)["HostedZone"]["Id"]
        for role, name in ZONES.items()
    }


def _sets(lab, zone, *dns_names):
    """An instance's names are neighbours in the zone's order, so one short page has them all."""
    wanted = {f"{each}.{DOMAIN}." for each in dns_names}
    page = _client(lab.aws(), "route53").list_resource_record_sets(
        HostedZoneId=zone, StartRecordName=min(wanted), MaxItems=str(4 * len(wanted))
    )
    found = (each for each in page["ResourceRecordSets"] if each["Name"] in wanted)
    return sorted(found, key=lambda each: (each["Name"], each["Type"]))


def _plain(dns_name, kind, value):
    return {"Name": f"{dns_name}.{DOMAIN}.", "Type": kind, "TTL": 300, "ResourceRecords": [{"Value": value}]}


def _change(lab, zone, action, *sets):
    batch = {"Changes": [{"Action": action, "ResourceRecordSet": each} for each in sets]}
    _client(lab.aws(), "route53").change_resource_record_sets(HostedZoneId=zone, ChangeBatch=batch)
