"""Shorthand for an object with procedures."""

import asyncio

from temporalio.service import RPCError

from perdure import annotations_of, dig
from perdure.apis.builtin import CONFIG_MAP, EVENT
from perdure.kube.clusters import Clusters
from perdure.objects.runs import records_of
from perdure.testing import eventually
from tests.procedures.fleets import Fleet
from tests.sdk.things import Thing

A_MOMENT = 0.7
"""For which something must not happen."""


class Subject(Thing):
    def __init__(self, kit, name="it", namespace=None, model=Fleet):
        super().__init__(kit, model, name, namespace)

    def settled(self, *switches, **spec):
        for each in switches:
            self.outside.put(each)
        self.set(**spec).ready()
        return self

    def upgrade(self, script="roll", *switches, to="2", **spec):
        return self.settled(*switches, script=script, **spec).edit(version=to)

    def edit(self, **spec):
        self.cluster.patch(self.kind, self.name, self.namespace, {"spec": spec})
        return self

    def record(self, procedure="upgrade"):
        found = {each.procedure: each for each in records_of(self.kind.name.lower(), self.get())}
        assert procedure in found
        return found[procedure]

    def at(self, action, procedure="upgrade"):
        """Waits until the open run has reached this action, and returns the run."""
        return eventually(lambda: (run := self.record(procedure).run) and action in run.at and run)

    def ended(self, procedure="upgrade", count=1):
        def last():
            record = self.record(procedure)
            return record.count == count and not record.run and record.last

        return eventually(last)

    def approve(self, action="go", procedure="upgrade"):
        run = eventually(lambda: (run := self.record(procedure).run) and action in run.questions() and run)
        self.annotate({"perdure.io/approve": f"{run.id}/{action}"})
        return self

    def abort(self, procedure="upgrade"):
        self.annotate({"perdure.io/abort": self.record(procedure).run.id})

    def skip(self, seconds):
        ahead = float(annotations_of(self.get()).get("perdure.io/skip-seconds", 0))
        self.annotate({"perdure.io/skip-seconds": str(ahead + seconds)})

    def suspend(self, on=True):
        self.annotate({"perdure.io/suspend": "true" if on else None})

    def versions(self):
        return "".join(dig(self.child(CONFIG_MAP, f"{self.name}-{each}"), "data", "version") or "-" for each in "ab")

    def mark(self, healthy):
        self.cluster.patch(CONFIG_MAP, f"{self.name}-a", self.namespace, {"data": {"healthy": healthy}})

    def did(self):
        return [what for _, what in self.outside.journal("did")]

    def began(self, what):
        """The idempotency key of each attempt."""
        return [key for _, name, key in self.outside.journal("began") if name == what]

    def shows(self, condition, reason):
        def shown():
            found = self.says(condition, "")
            assert (found["status"], found["reason"]) == ("True", reason)
            return found["message"]

        return eventually(shown)

    def events(self, reason):
        return [each for each in self.cluster.list(EVENT, self.namespace) if each["reason"] == reason]

    def saved(self, **metadata):
        """As a backup tool creates it again."""
        obj = self.get()
        meta = {**self.manifest["metadata"], "annotations": annotations_of(obj), **metadata}
        return {**self.manifest, "metadata": meta, "spec": obj["spec"]}

    def states_since(self, version):
        async def watch():
            async with Clusters(str(self.cluster.kubeconfig)) as clusters:
                events = clusters.local.watch(self.kind, self.namespace, {"resourceVersion": version}, 1)
                return [each["object"] async for each in events if each and each["type"] == "MODIFIED"]

        states = asyncio.run(watch())
        assert states
        return states

    def run_workflow(self, run, ask):
        try:
            return self._temporal(lambda client: ask(client.get_workflow_handle(f"{self._id}/{run.id}")))
        except RPCError as error:
            raise AssertionError(error.message) from None
