"""The status that the kit gives to workloads, as a real API server stores it."""

import pytest

from perdure.apis.builtin import DAEMON_SET, DEPLOYMENT, REPLICA_SET, STATEFUL_SET
from perdure.objects.readiness import lacks
from perdure.testing import workloads
from tests.support import manifest


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        (DEPLOYMENT, {"replicas": 2}),
        (DAEMON_SET, {}),
        (REPLICA_SET, {"replicas": 2}),
        (STATEFUL_SET, {}),
        (STATEFUL_SET, {"updateStrategy": {"type": "RollingUpdate"}}),
    ],
)
def test_a_workload_is_made_ready(cluster, ns, monkeypatch, kind, more):
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "main", "image": "app:1"}]}}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template, **more}
    made = cluster.create(manifest(kind, "it", ns, spec=spec))
    assert lacks(kind, made)
    monkeypatch.setattr(workloads, "children_of", lambda _, each, owner: cluster.list(each, ns))
    workloads.pretend_running(cluster, made)
    assert lacks(kind, cluster.get(made)) == ""
