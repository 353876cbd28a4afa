"""Runs a `children` step in the test's own process, against the real API server. Temporal is not asked."""

import asyncio
import json
from types import SimpleNamespace

from perdure import Controller, Key, Settings, Workflow, annotations_of, children, dig
from perdure.apis.builtin import LEASE
from perdure.durable.messages import Task
from perdure.engine.action import Action
from perdure.engine.binding import Binding
from perdure.engine.rehearsal import Rehearsal, Work
from perdure.engine.step import run_step
from perdure.kube.clusters import Clusters
from perdure.objects.names import CHILD
from perdure.objects.shapes import outline
from tests.support import manifest

POD_SPEC = "/spec/template/spec"
_ATTEMPT = SimpleNamespace(progress=None, active=lambda: True, doubtful=lambda: False)


class Keeper:
    """The owner is a Lease, which no operator serves. It and its children are called `it`."""

    def __init__(self, cluster, *kinds, kubeconfig=None, namespace=None, **options):
        self.cluster, self.kind, self.manifests = cluster, kinds[0], []
        self.step = children(*kinds, name="keep", **options)(lambda _: self.manifests)
        self._controller = Controller("keeper", LEASE, Workflow("Keeper", ensure=[self.step]), status=None)
        self._kubeconfig, self._loop, self._clusters = str(kubeconfig or cluster.kubeconfig), asyncio.Runner(), None
        self.move_to(namespace or cluster.namespace())
        self.restart()

    def move_to(self, namespace, **metadata):
        self.namespace = namespace
        self.owner = self.cluster.create(manifest(LEASE, "it", namespace, metadata))

    def restart(self):
        async def start():
            if self._clusters:
                await self._clusters.__aexit__()
            self._clusters = Clusters(self._kubeconfig)
            self.binding = Binding(self._controller, Settings(), self._clusters)

        self._loop.run(start())

    def close(self):
        self._loop.run(self._clusters.__aexit__())
        self._loop.close()

    def attempt(self, *manifests):
        """Runs the step, with these manifests or else the last ones. Returns its problem, if any."""
        self.manifests = list(manifests) or self.manifests
        action = Action(self.binding, Task(key=Key(self.namespace, "it")), _ATTEMPT)
        problem = self._run(action).problem
        self.changes = action.changes
        return problem

    def want(self, *manifests):
        """Returns the child, once one run has made it as wanted."""
        assert (problem := self.attempt(*manifests)) is None, problem
        assert self.settled()
        return self.get()

    def settled(self):
        """Whether the cache alone shows that there is nothing to do."""
        try:
            return self._run(Rehearsal(self.binding, Key(self.namespace, "it"), {})).problem is None
        except Work:
            return False

    def get(self, kind=None, name="it"):
        return self.cluster.get(kind or self.kind, name, self.namespace)

    def pod(self):
        return dig(self.get(), "spec", "template", "spec")

    def edit(self, op, path, value=None, by="neighbour"):
        target, how = self.cluster.path(self.kind, "it", self.namespace), "application/json-patch+json"
        patch = [{"op": op, "path": path, "value": value}]
        return self.cluster.request("PATCH", target, patch, query={"fieldManager": by}, content_type=how)

    def note_as_the_first_release(self):
        note = json.loads(annotations_of(self.get())[CHILD])
        fields = outline({"metadata": {"name": "it", "namespace": self.namespace}, **self.manifests[0]})
        note = {name: value for name, value in note.items() if name != "outline"} | {"fields": fields}
        self.edit("replace", "/metadata/annotations/perdure.io~1child", json.dumps(note, separators=",:"), by="perdure")

    def _run(self, access):
        async def run():
            await asyncio.gather(*(each.list() for each in self.binding.watches.values()))
            return await run_step(access, "keep", self.step.run, 60)

        return self._loop.run(run())


def workload(*containers, pod=None, **spec):
    pod = {"containers": list(containers) or [container()], **(pod or {})}
    template = {"metadata": {"labels": {"app": "it"}}, "spec": pod}
    return {"spec": {"selector": {"matchLabels": {"app": "it"}}, "template": template, **spec}}


def container(name="main", **fields):
    return {"name": name, "image": "app:1", **fields}


def variables(*names):
    return [{"name": name, "value": "1"} for name in names]


def names(items, field="name"):
    return [item[field] for item in items or ()]
