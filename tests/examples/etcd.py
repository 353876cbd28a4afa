"""An Etcd of the example, with a client that writes to it, and what must hold of it whatever happens."""

import re

from examples.etcd.resource import MEMBERS, Etcd
from examples.etcd.volumes import FILLED
from perdure import Key, dig
from perdure.apis.builtin import PERSISTENT_VOLUME_CLAIM, POD
from perdure.lab import LabError
from perdure.testing import Kit, eventually
from perdure_demo.etcd import Writer
from tests.examples.shipped import example

PATIENCE = 120


class Store:
    def __init__(self, node, namespace, pause=0.05):
        self.node, self.cluster, self.key = node, node.lab.cluster, Key(namespace, "store")
        self.manifest = example("etcd/store.yaml")
        self.manifest["metadata"]["namespace"] = namespace
        del self.manifest["spec"]["backups"]["schedule"]  # or a test at three in the morning would differ
        self.kit, self.writer = Kit(node.lab, kubelet=False), Writer(node, self.key, pause)

    def __enter__(self):
        self.cluster.apply(self.manifest)
        self.writer.__enter__()
        return self

    def __exit__(self, *_):
        self.node.remove(self.key.namespace)
        self.writer.__exit__()

    def get(self):
        return self.cluster.get(self.manifest)

    def set(self, **spec):
        self.cluster.patch(Etcd.KIND, self.key.name, self.key.namespace, {"spec": spec})

    def says(self):
        return " ".join(each.get("message", "") for each in dig(self.get(), "status", "conditions") or ())

    def pod(self, letter, data="main"):
        return next(pod for pod in self.node.pods(self.key.namespace) if pod.key.name == f"store-{data}-{letter}-0")

    def container(self, letter):
        key = self.pod(letter).key
        return self.cluster.get(POD, key.name, key.namespace)["status"]["containerStatuses"][0]

    def report(self, letter, *, ready):
        """Has the pod's status lag behind its process."""
        key, condition = self.pod(letter).key, {"type": "Ready", "status": str(ready)}
        self.cluster.patch_status(POD, key.name, key.namespace, {"conditions": [condition]})

    def account_of_pods(self):
        """Tells a member that does not start from an operator that has not noticed."""
        lines = []
        for pod in self.cluster.list(POD, self.key.namespace):
            process = self.node.lab.processes.get(f"{self.key.namespace}.{pod['metadata']['name']}")
            lines += [f"{Key.of(pod)}: {pod['status']}", process.log(10) if process else "It has no process."]
        return "\n".join(lines)

    def versions(self):
        return sorted(self.node.versions(self.key).values())

    def stopped(self):
        """The letters of the members that have stopped serving, in order."""
        return [stop.pod.split("-")[2] for stop in self.node.stops[self.key]]

    def claims(self, labels=None):
        found = self.cluster.list(PERSISTENT_VOLUME_CLAIM, self.key.namespace, labels)
        return sorted(each["metadata"]["name"] for each in found if "deletionTimestamp" not in each["metadata"])

    def backups(self):
        return self.claims({FILLED: "backup"})

    def written(self):
        """All that is acknowledged so far, after at least one more write."""
        count = len(self.writer.acknowledged)
        eventually(lambda: len(self.writer.acknowledged) > count, PATIENCE)
        return set(self.writer.acknowledged)

    def lost(self):
        """The acknowledged writes that clients cannot read."""

        def answer():
            try:
                return [self.writer.lost()]
            except LabError as error:
                raise AssertionError(str(error)) from None

        return eventually(answer, PATIENCE)[0]

    def in_backup(self, name):
        return self._keys_in(name, "snapshot.db")

    def on_volumes(self, data):
        claims = (f"data-store-{data}-{letter}-0" for letter in MEMBERS)
        return {key for claim in claims for key in self._keys_in(claim, "etcd/member/snap/db")}

    def harm(self, kept=frozenset()):
        """What has gone wrong for clients, if anything. `kept` are writes that a restore has set aside."""
        lost, fewest = self.lost() - kept, self.node.fewest_serving(self.key)
        said = [f"{len(lost)} acknowledged writes are lost"] * bool(lost)
        return said + [f"quorum was lost, with {fewest} serving"] * (fewest < 2)

    def _keys_in(self, claim, file):
        content = (self.node.volume(Key(self.key.namespace, claim)) / file).read_bytes()
        return {key.decode() for key in re.findall(rb"write/\d{7}", content)}
