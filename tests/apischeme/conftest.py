import secrets

import pytest

from perdure.apis.builtin import SERVICE
from perdure.apis.openshift import DNS
from tests.apischeme import openshift
from tests.apischeme.clouds.aws_stub import AwsStub
from tests.apischeme.clouds.gcp_stub import GcpStub
from tests.apischeme.openshift import HOME, SERVICES, Scheme
from tests.apischeme.sites import AwsSite, GcpSite
from tests.support import drop_finalizers
from tests.support.confined import confined_operator


@pytest.fixture(scope="module")
def operator(lab, launch):
    """Each module's `launch` fixture prepares the cluster, and gives the flags and the environment."""
    flags, env = launch
    with confined_operator(lab, "apischeme", *flags, env=env) as process:
        yield process


@pytest.fixture(scope="module")
def stubs():
    with AwsStub() as aws, GcpStub() as gcp:
        yield {AwsSite: aws, GcpSite: gcp}


@pytest.fixture(scope="module")
def on_stubs(cluster, stubs):
    """A `launch` on both stand-in clouds, with a check every second."""
    openshift.install(cluster)
    env = stubs[GcpSite].env | {"AWS_ENDPOINT_URL": stubs[AwsSite].url}
    yield ["--dns-check-interval", "1s", "--log-level", "debug"], env
    cluster.delete(DNS, "cluster")


@pytest.fixture(params=[AwsSite, GcpSite], ids=["aws", "gcp"])
def site(request, cluster, stubs, operator):
    return request.param(cluster, stubs[request.param])


@pytest.fixture
def schemes(cluster, operator):
    """Names APISchemes, and removes them and their Services afterwards."""
    named, suffix = [], secrets.token_hex(3)

    def name(stem, namespace=HOME):
        named.append(Scheme(cluster, f"{stem}-{suffix}", namespace))
        return named[-1]

    yield name
    for scheme in named:
        scheme.remove()
    for service in cluster.list(SERVICE, SERVICES):
        if suffix in service["metadata"]["name"]:
            cluster.delete(service)
            drop_finalizers(cluster, SERVICE, service["metadata"]["name"], SERVICES)
