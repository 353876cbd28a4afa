import pytest

from activities.apischeme.cloud import BadConfiguration, Platform, needs_install_config, platform_of

DNS = {"spec": {"privateZone": {"id": "inner"}, "publicZone": None}}
OLD = {"platformStatus": None, "platform": "AWS"}


def infrastructure(**status):
    aws = {"type": "AWS", "aws": {"region": "us-east-1"}}
    return {"status": {"apiServerURL": "https://API.blue.fleet.example:6443", "platformStatus": aws, **status}}


def install_config(text):
    return {"data": {"install-config": text}}


def test_aws_needs_only_the_infrastructure():
    platform = platform_of(infrastructure(platform="GCP"), None)
    assert platform == Platform("AWS", "blue.fleet.example", "us-east-1")
    assert platform.record_name("rh-api") == "rh-api.blue.fleet.example."
    assert platform.secret_name == "cloud-ingress-operator-credentials-aws"
    assert not needs_install_config(infrastructure())


def test_gcp():
    status = {"type": "GCP", "gcp": {"region": "us-east1", "projectID": "fleet"}}
    platform = platform_of(infrastructure(platformStatus=status), DNS)
    assert platform == Platform("GCP", "blue.fleet.example", "us-east1", "fleet", "inner", "")
    assert platform.secret_name == "cloud-ingress-operator-credentials-gcp"


def test_old_aws_cluster_takes_its_region_from_the_install_config():
    assert needs_install_config(infrastructure(**OLD))
    config = install_config("platform: {aws: {region: eu-west-1}}")
    assert platform_of(infrastructure(**OLD), None, config).region == "eu-west-1"


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ((None, DNS), "Infrastructure cluster does not exist"),
        (({}, DNS), "names no platform"),
        ((infrastructure(platformStatus={"type": "Azure"}), DNS), "'Azure' is not supported"),
        ((infrastructure(platformStatus={"type": "GCP"}), DNS), "no status.platformStatus.gcp.region"),
        ((infrastructure(platformStatus={"type": "GCP"}), None), "DNS cluster"),
        ((infrastructure(platformStatus={"type": "AWS", "aws": {"region": "a/b"}}), DNS), "not the name of a region"),
        ((infrastructure(apiServerURL="https://blue.fleet.example"), DNS), "apiServerURL"),
        ((infrastructure(apiServerURL="https://api.:6443"), DNS), "apiServerURL"),
        ((infrastructure(apiServerURL="https://[api"), DNS), "apiServerURL"),
        ((infrastructure(apiServerURL=None), DNS), "apiServerURL"),
        ((infrastructure(**OLD), DNS), "cluster-config-v1 does not exist"),
        ((infrastructure(**OLD), DNS, install_config("pullSecret: [hush")), "not valid YAML"),
        ((infrastructure(**OLD), DNS, install_config("platform: 3")), "no platform.aws.region"),
    ],
)
def test_unusable_objects_are_named(objects, cause):
    with pytest.raises(BadConfiguration, match=cause) as caught:
        platform_of(*objects)
    assert "hush" not in str(caught.value)
