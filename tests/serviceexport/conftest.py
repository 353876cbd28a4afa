import secrets

import pytest

from perdure.apis.kubeslice import SERVICE_EXPORT
from perdure.testing import eventually
from perdure.testing.proxy import Proxy
from tests.serviceexport import scenario
from tests.serviceexport.shop import Shop
from tests.support.confined import confined_operator


@pytest.fixture(scope="module")
def proxy(lab):
    with Proxy(lab.remote()) as started:
        yield started


@pytest.fixture(scope="module")
def operator(lab, proxy, metrics_address):
    flags = scenario.prepare(lab)
    flags[flags.index("--hub-kubeconfig") + 1] = proxy.kubeconfig
    flags += ["--metrics-bind-address", metrics_address, "--disabled-events", "ServiceExportStatusPending,Other"]
    with confined_operator(lab, "serviceexport", *flags) as process:
        yield process


@pytest.fixture
def shops(lab, operator):
    """Makes shops, and afterwards checks that their exports, in whatever state, can be deleted."""
    made = []

    def make(namespace=None):
        made.append(Shop(lab, namespace or f"shop-{secrets.token_hex(4)}"))
        return made[-1]

    yield make
    for each in made:
        each.close()
    eventually(lambda: not any(lab.cluster.list(SERVICE_EXPORT, each.namespace) for each in made))


@pytest.fixture
def shop(shops):
    return shops()
