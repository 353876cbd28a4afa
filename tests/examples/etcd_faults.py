"""The etcd example in the fault harness, with real members and a client for each instance: `make chaos ARGS=etcd`."""

import time
from contextlib import ExitStack, suppress
from functools import partial

from examples.etcd.resource import Etcd
from perdure.apis.builtin import JOB, NAMESPACE, POD
from perdure.lab import LabError
from perdure.objects.names import ABORT, SKIP, START
from perdure.testing import Kit, eventually, hurry, last_run
from perdure.testing.faults.report import KINDS
from perdure.testing.runs import annotate, open_runs
from perdure.testing.workloads import not_ready
from perdure_demo.etcd import BAD, NEW, Node
from tests.examples.etcd import PATIENCE, Store
from tests.examples.shipped import ETCD

CRASHES = ("crash-before", "crash-after")
WRITES = "crash-after in change: (create|patch|delete) (pods|jobs|persistentvolumeclaims|statefulsets|services)"
"""What actions and ensure steps do to the cluster meanwhile. To die before one write is to die after another."""


class Upgrade:
    """Member a leads, so that all instances have the same actions: b, c, and then a."""

    procedure, outcome, only = "upgrade", "succeeded", f"upgrade: (start|end)|{WRITES}"
    needs_backup = False

    def __init__(self, node):
        self.node, self.stores, self.before, self._ends = node, {}, {}, {}
        self.acknowledged, self.fewest, self.harmed = 0, 3, 0

    def prepare(self, lab):
        lab.cluster.install([Etcd.crd()])
        return []

    def create(self, lab, name):
        lab.cluster.apply({"apiVersion": "v1", "kind": NAMESPACE.name, "metadata": {"name": name}})
        store, self._ends[name] = Store(self.node, name, pause=0.2), ExitStack()
        store.manifest["spec"]["backups"] = {"keep": 1, "schedule": f"0 {(time.gmtime().tm_hour + 12) % 24} * * *"}
        self.stores[name] = self._ends[name].enter_context(store)

    def change(self, lab, name):
        store = self.stores[name]
        eventually(partial(_a_leads, store), PATIENCE)
        self.before.setdefault(name, store.written())
        self.ask(store)

    def delete(self, lab, name):
        lab.cluster.delete(self.stores[name].manifest)

    def converged(self, lab, name, phase):
        store = self.stores[name]
        obj = store.get()
        if phase == "delete":
            return obj is None and not lab.cluster.list(POD, name)
        if open_runs(obj):
            self.steer(store, obj)
            return False
        if phase == "change":
            return self.has_ended(obj) and len(self.node.pods(name)) == 3
        if self.needs_backup and not store.backups():
            if not not_ready(obj) and store.writer.acknowledged:
                self.before.setdefault(name, set(store.writer.acknowledged))
                annotate(lab.cluster, obj, START, "backup/first")
            return False
        return not not_ready(obj)

    def snapshot(self, lab, name):
        store = self.stores[name]
        state = {"claims": store.claims(), "backups": store.backups(), "jobs": len(lab.cluster.list(JOB, name))}
        return state | ({"versions": self.node.versions(store.key), "stopped": store.stopped()} if store.get() else {})

    def verify(self, lab, name, phase):
        if phase == "change":
            store = self.stores[name]
            store.written()
            harm = store.harm(self.kept(store))
            self.acknowledged += len(store.writer.acknowledged)
            self.fewest, self.harmed = min(self.fewest, self.node.fewest_serving(store.key)), self.harmed + bool(harm)
            assert not harm, harm
            assert last_run(store.get(), self.procedure).outcome == self.outcome
            (backup,) = store.backups()
            assert self.before[name] <= store.in_backup(backup), "the backup lacks earlier writes"

    def cleanup(self, lab, name):
        self._ends.pop(name).close()

    def ask(self, store):
        store.set(version=NEW)

    def steer(self, store, obj):
        hurry(store.cluster, obj)

    def has_ended(self, obj):
        return last_run(obj, self.procedure)

    def kept(self, store):
        return set()


class BadVersion(Upgrade):
    outcome, only = "failed", f"upgrade: .*of (upgrade-b|withdraw|undo)|{WRITES}.*main-b"

    def ask(self, store):
        store.set(version=BAD)

    def steer(self, store, obj):
        hurry(store.cluster, obj, time_out=["upgrade-b"] if "CrashLoopBackOff" in store.says() else [])


class Aborted(Upgrade):
    """At the approval, with two members to take back."""

    outcome, only = "aborted", f"upgrade: .*(end of finish|of withdraw|of undo)|{WRITES}.*#2"

    def steer(self, store, obj):
        (run,) = open_runs(obj)
        if run.questions() and not run.leaving:
            annotate(store.cluster, obj, ABORT, run.id)
        else:
            hurry(store.cluster, obj)


class Backup(Upgrade):
    """A scheduled one, after which the first is too old to keep."""

    procedure, only, needs_backup = "backup", f"in change: backup: (start|end)|{WRITES}", True

    def ask(self, store):
        self.before[store.key.namespace] = store.written()
        eventually(lambda: annotate(store.cluster, store.get(), SKIP, "86400"))

    def has_ended(self, obj):
        return last_run(obj, "backup").trigger == "schedule"


class Restore(Upgrade):
    procedure, only, needs_backup = "restore", f"restore: (start|end)|{WRITES}", True

    def ask(self, store):
        store.set(data={"name": "second", "backup": store.backups()[0]})

    def kept(self, store):
        """What was written between the backup and the switch must be on the old volumes, and all else be served."""
        return store.on_volumes("main") - self.before[store.key.namespace]


class AbortedRestore(Restore):
    outcome, only = "aborted", f"restore: .*(end of switch|of withdraw|of undo)|{WRITES.replace('create|patch|', '')}"
    steer, kept = Aborted.steer, Upgrade.kept


def _a_leads(store):
    with suppress(LabError):
        said = {letter: store.node.ask(store.pod(letter).key, "/v3/maintenance/status", {}) for letter in "abc"}
        ids = {status["header"]["member_id"]: letter for letter, status in said.items()}
        if (leader := ids.get(said["a"].get("leader"))) in ("b", "c"):
            heir = {"targetID": said["a"]["header"]["member_id"]}
            store.node.ask(store.pod(leader).key, "/v3/maintenance/transfer-leadership", heir)
        return leader == "a"


def try_faults(story, usual, lab, kinds=KINDS, **options):
    """It tries the `usual` kinds, unless others are named."""
    options = {"only": story.only, "kinds": usual if kinds == KINDS else kinds, "at_once": 16, "timeout": 60, **options}
    with Node(lab) as node:
        scenario = story(node)
        try:
            return Kit(lab).check_faults(ETCD, scenario, env=node.env, **options)
        finally:
            print(
                f"{scenario.acknowledged} writes were acknowledged, and {scenario.harmed} instances lost one or their "
                f"quorum. At least {scenario.fewest} members served throughout."
            )


ETCD_RUNS = {
    "etcd-upgrade": partial(try_faults, Upgrade, (*CRASHES, "lost-reply", "temporal-lost")),
    "etcd-bad-version": partial(try_faults, BadVersion, CRASHES),
    "etcd-aborted-upgrade": partial(try_faults, Aborted, CRASHES),
    "etcd-backup": partial(try_faults, Backup, CRASHES),
    "etcd-restore": partial(try_faults, Restore, CRASHES),
    "etcd-aborted-restore": partial(try_faults, AbortedRestore, CRASHES),
}
