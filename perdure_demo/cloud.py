"""AWS as the lab has it: moto, with the two zones of an OpenShift cluster, and the part of its cloud controller."""

from __future__ import annotations

from typing import Any

from perdure.apis.builtin import SERVICE
from perdure.lab import ApiError, Lab
from perdure.objects.fields import dig, terminating
from perdure.objects.kind import Json

API_SERVER_NAMESPACE = "openshift-kube-apiserver"

# As in examples/apischeme/lab/infrastructure.yaml.
_REGION = "us-east-1"
_ZONES = ("blue.fleet.example", "fleet.example")


class Cloud:
    def __init__(self, lab: Lab) -> None:
        url = lab.aws()
        from botocore.config import Config
        from botocore.session import Session

        # With these, none of the user's profiles, credentials and proxies is looked at.
        unset = dict.fromkeys(("profile", "config_file", "credentials_file"), (None, None, None, None))
        session, config = Session(session_vars=unset), Config(proxies={}, retries={"total_max_attempts": 1})

        def client(service: str) -> Any:
            keys = {"aws_access_key_id": "lab", "aws_secret_access_key": "lab"}
            return session.create_client(service, _REGION, endpoint_url=url, config=config, **keys)

        self.process = lab.processes["aws"]
        self._cluster, self._route53, self._elb = lab.cluster, client("route53"), client("elb")
        self._zones = [
            self._route53.create_hosted_zone(Name=name, CallerReference=name)["HostedZone"]["Id"] for name in _ZONES
        ]
        # moto loads a service at its first call, which can take longer than the operator waits.
        self._elb.describe_load_balancers()
        client("elbv2").describe_load_balancers()

    def records(self) -> list[tuple[str, str]]:
        """The name and target of each alias record, once for each zone that has it."""
        zones = (self._route53.list_resource_record_sets(HostedZoneId=zone) for zone in self._zones)
        return [
            (record["Name"].removesuffix("."), record["AliasTarget"]["DNSName"].removesuffix("."))
            for zone in zones
            for record in zone["ResourceRecordSets"]
            if "AliasTarget" in record
        ]

    def tend(self) -> None:
        """Gives each of the API server's LoadBalancer Services a load balancer, if it has none."""
        for service in self._unserved():
            self._announce(service, self._create_balancer(service))

    def _unserved(self) -> list[Json]:
        return [
            service
            for service in self._cluster.list(SERVICE, API_SERVER_NAMESPACE)
            if dig(service, "spec", "type") == "LoadBalancer"
            and not (terminating(service) or dig(service, "status", "loadBalancer", "ingress"))
        ]

    def _create_balancer(self, service: Json) -> str:
        """Returns its host name."""
        name = "a" + service["metadata"]["uid"].replace("-", "")[:31]  # Kubernetes' own rule
        try:
            found = self._elb.describe_load_balancers(LoadBalancerNames=[name])["LoadBalancerDescriptions"][0]
        except self._elb.exceptions.AccessPointNotFoundException:
            listener = {"Protocol": "TCP", "LoadBalancerPort": 6443, "InstancePort": 30443}
            found = self._elb.create_load_balancer(
                LoadBalancerName=name, AvailabilityZones=[f"{_REGION}a"], Listeners=[listener]
            )
        return str(found["DNSName"])

    def _announce(self, service: Json, host: str) -> None:
        status = {"loadBalancer": {"ingress": [{"hostname": host}]}}
        try:
            self._cluster.patch_status(SERVICE, service["metadata"]["name"], API_SERVER_NAMESPACE, status)
        except ApiError as error:
            if not error.absent:
                raise
