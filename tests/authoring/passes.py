"""Makes whole passes in the test's own process, against the real API server. Temporal is not asked."""

import asyncio
from types import SimpleNamespace
from typing import Any

from perdure import Controller, Key, Model, Resource, Settings, Status, Watch, Workflow, dig
from perdure.apis.builtin import EVENT
from perdure.durable.messages import Task
from perdure.durable.stages import in_turn
from perdure.engine.action import Action
from perdure.engine.binding import Binding
from perdure.engine.plan import make_plan, stages_for
from perdure.engine.rehearsal import Rehearsal
from perdure.engine.reporting import reporter
from perdure.engine.step import look, run_step
from perdure.kube.clusters import Clusters
from perdure.objects.fields import condition_of
from tests.support import manifest

GROUP = "authoring.perdure.io"


async def _nothing(*_):
    pass


_ATTEMPT = SimpleNamespace(
    progress=None,
    long=False,
    active=lambda: True,
    doubtful=lambda: False,
    confirm=_nothing,
    stood_still=lambda _: False,
)


class Door(Model):
    street_name: str = ""


class KioskSpec(Model):
    version: int = 1
    gate: str = "open"
    manifests: list[dict[str, Any]] = []  # noqa: RUF012


class KioskStatus(Status):
    account_id: str = ""
    doors: list[Door] = []  # noqa: RUF012
    visits: dict[str, int] = {}  # noqa: RUF012


class Kiosk(Resource, group=GROUP):
    spec: KioskSpec
    status: KioskStatus


class Passes:
    """For one Kiosk, called `it`."""

    def __init__(self, cluster, *ensure, delete=(), watches=(), **options):
        self.cluster, self.namespace = cluster, cluster.namespace()
        self.key, self._loop, self._clusters = Key(self.namespace, "it"), asyncio.Runner(), None
        watches = [Watch(Kiosk, namespace=self.namespace), *watches]
        workflow = Workflow("Kiosk", ensure=ensure, delete=delete)
        self.controller = Controller("kiosk", Kiosk, workflow, watches=watches, **options)
        self.create()
        self.restart()

    def create(self, metadata=None, **spec):
        self.cluster.create(manifest(Kiosk.KIND, "it", self.namespace, metadata, spec=spec))

    def restart(self, kubeconfig=None):
        async def start():
            if self._clusters:
                await self._clusters.__aexit__()
            self._clusters = Clusters(str(kubeconfig or self.cluster.kubeconfig))
            self.binding = Binding(self.controller, Settings(), self._clusters)

        self._loop.run(start())

    def close(self):
        self._loop.run(self._clusters.__aexit__())
        self._loop.close()

    def run(self, **spec):
        """Edits the spec, makes a pass, and returns the Ready condition."""
        if spec:
            self.cluster.patch(Kiosk.KIND, "it", self.namespace, {"spec": spec})

        async def run():
            await self._list()
            action, problems = Action(self.binding, Task(key=self.key), _ATTEMPT), []
            subject, obj = await look(action)
            for stage in in_turn(stages_for(action, subject, obj), problems):
                for step in stage.steps:
                    problems += filter(None, [(await run_step(action, step.name, step.run, 60)).problem])
            await run_step(action, "report", reporter(self.controller, subject, problems), 60)

        self._loop.run(run())
        return self.condition("Ready")

    def outlook(self):
        async def plan():
            await self._list()
            return await make_plan(Rehearsal(self.binding, self.key, {}))

        return self._loop.run(plan())

    def get(self, kind=Kiosk.KIND, name="it"):
        return self.cluster.get(kind, name, self.namespace)

    def data(self, kind, name="it"):
        return dig(self.get(kind, name), "data")

    def drop(self, kind, *names):
        for name in names:
            assert self.cluster.delete(kind, name, self.namespace)

    def delete(self, policy="Background"):
        self.cluster.request(
            "DELETE", self.cluster.path(Kiosk.KIND, "it", self.namespace), {"propagationPolicy": policy}
        )

    def annotate(self, annotations, kind=Kiosk.KIND, name="it"):
        self.cluster.patch(kind, name, self.namespace, {"metadata": {"annotations": annotations}})

    def condition(self, name):
        return condition_of(self.get(), name)

    def events(self):
        found = sorted(self.cluster.list(EVENT, self.namespace), key=lambda each: each["metadata"]["name"])
        return [(each["type"], each["reason"], each["count"]) for each in found]

    async def _list(self):
        await asyncio.gather(*(each.list() for each in self.binding.watches.values()))
