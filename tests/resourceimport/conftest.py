import pytest

from perdure.apis.antrea import RESOURCE_IMPORT
from perdure.testing import eventually
from perdure.testing.proxy import Proxy
from tests.resourceimport import scenario
from tests.resourceimport.looks import imported
from tests.resourceimport.objects import LEADER_NAMESPACE
from tests.support.confined import confined_operator


@pytest.fixture(scope="package")
def proxy(lab):
    with Proxy(lab.remote()) as started:
        yield started


@pytest.fixture(scope="package")
def operator(lab, proxy):
    flags = [flag for flag in scenario.prepare(lab) if not flag.startswith("--leader-kubeconfig")]
    with confined_operator(lab, "resourceimport", *flags, f"--leader-kubeconfig={proxy.kubeconfig}") as process:
        yield process


@pytest.fixture
def leader(lab, operator):
    """The leader, with the operator running. Afterwards every import is withdrawn, and nothing may be left."""
    operator.start()
    yield lab.remote()
    lab.remote().request("DELETE", lab.remote().path(RESOURCE_IMPORT, namespace=LEADER_NAMESPACE))
    eventually(lambda: not imported(lab.cluster))
