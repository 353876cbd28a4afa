import pytest

from perdure.testing import Kit
from perdure_demo.etcd import Node
from tests.examples.etcd import PATIENCE, Store
from tests.examples.shipped import ETCD
from tests.support.confined import account

WEBHOOKS = "--leader-elect-namespace=default", "--webhook-bind-address=127.0.0.1:1"  # the kit chooses the port


@pytest.fixture(scope="module")
def node(lab):
    with Node(lab) as started:
        yield started


@pytest.fixture(scope="module")
def etcd_operator(lab, node):
    """With only the permissions that follow from the declarations."""
    with account(lab.cluster, f"--controllers={ETCD}", *WEBHOOKS) as granted, Kit(lab) as kit:
        yield kit.run(ETCD, "--cluster-id=lab", WEBHOOKS[0], env={**node.env, "KUBECONFIG": granted.kubeconfig()})


@pytest.fixture
def store(node, etcd_operator, ns):
    with Store(node, ns) as made:
        try:
            made.kit.ready(made.manifest, PATIENCE)
        except AssertionError as error:
            error.add_note(made.account_of_pods())
            raise
        yield made
