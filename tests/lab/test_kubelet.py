from pathlib import Path

from perdure.apis.builtin import CONFIG_MAP, POD
from perdure.lab.node import Image, Kubelet
from perdure.objects.fields import dig
from perdure.testing import eventually
from tests.support import manifest

IMAGES = {"tools": Image(Path("/bin"))}


def pod(namespace, *command):
    return manifest(POD, "one", namespace, spec={"containers": [{"name": "a", "image": "tools", "command": command}]})


def state(cluster, made):
    (container,) = dig(cluster.get(made), "status", "containerStatuses") or [{"state": {}}]
    return container["state"]


def test_a_pod_that_was_made_while_the_kubelet_did_not_watch_runs(lab, cluster, ns):
    made = cluster.create(pod(ns, "sleep", "600"))
    cluster.create(manifest(CONFIG_MAP, "later", ns))
    with Kubelet(lab, IMAGES):
        eventually(lambda: "running" in state(cluster, made))


def test_a_pod_that_cannot_start_says_why(lab, cluster, ns):
    with Kubelet(lab, IMAGES):
        made = cluster.create(pod(ns, "no-such-program"))
        waiting = eventually(lambda: state(cluster, made).get("waiting"))
    assert "/bin/no-such-program is not an executable" in waiting["message"]
