import secrets

import pytest

from perdure.apis.builtin import SERVICE
from tests.apischeme.openshift import HOME, SERVICES, Scheme
from tests.support.confined import confined_operator


@pytest.fixture(scope="module")
def operator(lab, launch):
    """Each module's `launch` fixture prepares the cluster, and gives the flags and the environment."""
    flags, env = launch
    with confined_operator(lab, "apischeme", *flags, env=env) as process:
        yield process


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
