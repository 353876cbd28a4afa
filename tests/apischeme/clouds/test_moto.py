"""The AWS provider against moto, whose reading of the APIs is independent of our own stand-in."""

import boto3
import pytest
from moto.server import ThreadedMotoServer

from activities.apischeme.cloud import Connector, NoBalancer, Passing
from tests.apischeme.clouds.cluster import AWS, NAME, UID, service, wanted

LB = "a" + UID.replace("-", "")[:31]


@pytest.fixture
def moto(monkeypatch):
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    yield boto3.Session("test", "test", region_name=AWS.region).client
    server.stop()


def test_life_of_a_record(moto):
    for name in ("blue.fleet.example.", "fleet.example."):
        moto("route53").create_hosted_zone(Name=name, CallerReference=name)
    subnets = [subnet["SubnetId"] for subnet in moto("ec2").describe_subnets()["Subnets"][:2]]
    cloud = Connector().connect(AWS, {"aws_access_key_id": b"test", "aws_secret_access_key": b"test"})
    assert cloud.find_balancer(service()) is NoBalancer.NOT_READY

    made = moto("elbv2").create_load_balancer(Name=LB, Type="network", Subnets=subnets)["LoadBalancers"][0]
    balancer = cloud.find_balancer(service())
    assert (balancer.targets, balancer.alias_zone) == ((made["DNSName"],), made["CanonicalHostedZoneId"])
    for seen in cloud.survey(NAME).found:
        cloud.write(seen, balancer, wanted)
    published = cloud.survey(NAME).found
    assert [cloud.is_right(seen.a, balancer) for seen in published] == [True, True]
    assert not cloud.is_abandoned(published[0].a, was_ready=True)

    moto("elbv2").delete_load_balancer(LoadBalancerArn=made["LoadBalancerArn"])
    assert cloud.find_balancer(service({"hostname": made["DNSName"]})) is NoBalancer.DELETED
    for seen in published:
        assert cloud.is_abandoned(seen.a, was_ready=True)
        cloud.delete(seen, wanted)
    assert [seen.a for seen in cloud.survey(NAME).found] == [None, None]

    # moto describes a classic balancer without the zone that an alias needs.
    listener = {"Protocol": "tcp", "LoadBalancerPort": 6443, "InstancePort": 6443}
    moto("elb").create_load_balancer(LoadBalancerName=LB, Listeners=[listener], Subnets=subnets)
    with pytest.raises(Passing, match="hosted zone ID"):
        cloud.find_balancer(service())
