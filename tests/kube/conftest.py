import os

import pytest

from tests.kube.clients import Both
from tests.kube.relays import Relays


@pytest.fixture
def both(lab, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("KUBERNETES_"):
            monkeypatch.delenv(name)
    return Both(lab, tmp_path)


@pytest.fixture
def relays(cluster):
    with Relays(int(cluster.url.rpartition(":")[2])) as started:
        yield started
