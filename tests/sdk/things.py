"""Shorthand for one object of the tests' controllers."""

import json

from perdure import Key, annotations_of, dig
from perdure.lab import ApiError
from perdure.testing import eventually
from tests.sdk.gadgets import Folder
from tests.support import ask_temporal


class Thing:
    def __init__(self, kit, model, name="it", namespace=None, controller=None):
        self.kit, self.cluster, self.kind, self.name = kit, kit.cluster, model.KIND, name
        self.namespace = namespace or kit.cluster.namespace()
        self.outside = Folder(kit.lab.dir / "outside", Key(self.namespace, name))
        self._id = f"{controller or self.kind.name.lower()}/lab/{self.namespace}/{name}"
        metadata = {"name": name, "namespace": self.namespace}
        self.manifest = {"apiVersion": self.kind.api_version, "kind": self.kind.name, "metadata": metadata}

    def set(self, **spec):
        self.cluster.apply({**self.manifest, "spec": spec})
        return self

    def annotate(self, annotations):
        self.cluster.patch(self.kind, self.name, self.namespace, {"metadata": {"annotations": annotations}})

    def replace(self, **spec):
        """As `kubectl replace` does, which drops every annotation and finalizer."""

        def replaced():
            metadata = {**self.manifest["metadata"], "resourceVersion": self.get()["metadata"]["resourceVersion"]}
            path = self.cluster.path(self.kind, self.name, self.namespace)
            try:
                return self.cluster.request("PUT", path, {**self.manifest, "metadata": metadata, "spec": spec})
            except ApiError as error:
                assert error.status != 409
                raise

        eventually(replaced)
        return self

    def get(self):
        return self.cluster.get(self.manifest)

    def child(self, kind, name=None):
        return self.cluster.get(kind, name or self.name, self.namespace)

    def ready(self):
        return self.kit.ready(self.manifest)

    def says(self, condition, text):
        """Waits for a true condition of the latest generation with this in its message."""

        def said():
            obj = self.get()
            found = [each for each in dig(obj, "status", "conditions") or () if each["type"] == condition]
            assert found and text in found[0]["message"], dig(obj, "status")
            assert found[0]["observedGeneration"] == obj["metadata"]["generation"]
            return found[0]

        return eventually(said)

    def delete(self):
        self.cluster.delete(self.manifest)
        eventually(lambda: self.get() is None)

    def entry(self, name):
        return json.loads(annotations_of(self.get()).get(f"perdure.io/{name}", "null"))

    def pending(self):
        run = self._temporal(lambda client: client.get_workflow_handle(self._id).describe())
        return run.raw_description.pending_activities

    def heartbeats(self):
        """The progress that the Temporal server holds."""
        return [json.loads(payload.data) for each in self.pending() for payload in each.heartbeat_details.payloads]

    def history(self):
        """Every run's events, in which payloads are plain to read."""

        async def events(client):
            found, run_id = [], None
            while run_id != "":
                run = (await client.get_workflow_handle(self._id, run_id=run_id).fetch_history()).events
                found += run
                run_id = run[0].workflow_execution_started_event_attributes.continued_execution_run_id
            return found

        return b"".join(event.SerializeToString() for event in self._temporal(events))

    def run_length(self):
        return self._temporal(lambda client: client.get_workflow_handle(self._id).describe()).history_length

    def lose_workflow(self):
        self._temporal(lambda client: client.get_workflow_handle(self._id).terminate())

    def passes(self):
        return self._temporal(lambda client: client.get_workflow_handle(self._id).query("describe"))["passes"]

    def listed_phases(self):
        async def phases(client):
            runs = client.list_workflows(f"WorkflowId = '{self._id}' AND ExecutionStatus = 'Running'")
            return [(await run.memo_value("perdure")).get("phase") async for run in runs]

        return self._temporal(phases)

    def _temporal(self, ask):
        return ask_temporal(self.kit.lab, ask)
