"""The demo. A heading says what it does to the lab, and each line below it what it then saw."""

from __future__ import annotations

import signal
import time
from collections.abc import Iterable
from typing import cast

from rich.console import Console
from rich.table import Table
from rich.text import Text
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflow.v1 import PendingActivityInfo

from perdure.apis.antrea import RESOURCE_IMPORT
from perdure.apis.builtin import DEPLOYMENT, ENDPOINT_SLICE, SERVICE
from perdure.apis.kubeslice import SERVICE_EXPORT, SERVICE_EXPORT_CONFIG
from perdure.apis.openshift import API_SCHEME
from perdure.base.text import printable
from perdure.objects.fields import dig
from perdure.objects.kind import Json, Key, Kind
from perdure.testing.site import LabOperator, Site
from perdure_demo import examples
from perdure_demo.cloud import API_SERVER_NAMESPACE
from perdure_demo.observer import NotSeen, Observer, until
from perdure_demo.setups import HUB_NAMESPACE, APISchemeSetup

CONTROLLERS = ("globalservice", "sesame", "serviceexport", "resourceimport", "apischeme")

_BACKDROP = ("serviceexport/cluster.yaml", "serviceexport/stand-ins.yaml", "resourceimport/member.yaml")
_NEW_DNS_NAME, _NEW_ALIAS = "admin-api", "shop.bakery.example"


class Story:
    def __init__(self, site: Site, see: Observer, operator: LabOperator, console: Console) -> None:
        self._cloud = cast(APISchemeSetup, site.setups["apischeme"]).cloud
        self._see, self._operator, self._worker, self._console = see, operator, operator.process, console
        self._cluster, self._hub = site.lab.cluster, site.lab.remote()
        self._local = examples.read(
            "globalservice/service.yaml",
            "globalservice/source.yaml",
            "sesame/sesame.yaml",
            "serviceexport/export.yaml",
            "apischeme/rh-api.yaml",
        )
        self._service, _, self._sesame, self._export, self._scheme = self._local
        self._imports = [
            each for each in examples.read("resourceimport/leader.yaml") if each["kind"] == RESOURCE_IMPORT.name
        ]
        examples.apply(self._cluster, examples.read(*_BACKDROP))
        self._before = see.objects()
        self._scenes = 0

    def tell(self) -> None:
        """Raises `NotSeen` unless all of it happens."""
        self._converge()
        self._repair()
        self._kill_the_worker()
        self._lose_the_hub()
        self._delete()

    def apply_examples(self) -> None:
        examples.apply(self._cluster, self._local)
        examples.apply(self._hub, self._imports)

    def _converge(self) -> None:
        self._scene("Apply an example for each controller")
        self.apply_examples()

        self._ready("globalservice", self._service)
        key = Key.of(self._service)
        mirrors = until("a mirror", lambda: self._cluster.list(ENDPOINT_SLICE, key.namespace, _serving(key)))
        addresses = [each for mirror in mirrors for endpoint in mirror["endpoints"] for each in endpoint["addresses"]]
        self._saw(f"Service {key} has remote endpoint {', '.join(addresses)}", "globalservice")

        self._ready("sesame", self._sesame)
        target = self._sesame["spec"]["namespace"]["name"]
        made = [key for _, key in self._new("sesame") if key.namespace == target]
        self._saw(f"Sesame {Key.of(self._sesame)} has {len(made)} objects in namespace {target}", "sesame")

        self._ready("serviceexport", self._export)
        record = until("the hub's record", self._record)
        pods = len(record["spec"]["serviceDiscoveryEndpoints"])
        self._saw(f"the hub's record {Key.of(record).name} lists {pods} pods", "serviceexport")

        for each in self._imports:
            self._ready("resourceimport", each)
        self._saw(
            f"the leader's {len(self._imports)} imports are {len(self._imported())} objects here", "resourceimport"
        )

        def published() -> bool:
            self._cloud.tend()
            return self._see.ready("apischeme", Key.of(self._scheme))

        until("the APIScheme to be Ready", published)
        self._saw(_published(until("DNS records", self._cloud.records)), "apischeme")

    def _repair(self) -> None:
        key = Key(self._sesame["spec"]["namespace"]["name"], "sesame")
        self._scene(f"Delete a child: the Deployment {key}")

        def uid() -> str | None:
            return self._cluster_uid(DEPLOYMENT, key)

        old, began = until("the Deployment", uid), time.monotonic()
        self._cluster.delete(DEPLOYMENT, key.name, key.namespace)
        until("a new Deployment", lambda: uid() not in (None, old))
        self._saw(f"it is back, with a new uid, after {time.monotonic() - began:.1f} s")

    def _kill_the_worker(self) -> None:
        self._scene(f"Change the DNS name to {_NEW_DNS_NAME}, and kill the worker in mid-work")
        key, cloud, worker = Key.of(self._scheme), self._cloud, self._worker
        workflow = self._see.first_run("apischeme", key)
        change = {"spec": {"managementAPIServerIngress": {"dnsName": _NEW_DNS_NAME}}}
        self._cluster.patch(API_SCHEME, key.name, key.namespace, change)
        (service,) = until("a Service for the new name", cloud.unserved)
        until("a wait for its load balancer", lambda: self._phase("apischeme", key) == "Waiting")
        host = cloud.create_balancer(service)
        cloud.process.freeze()  # or the step would be over too soon to be caught
        cloud.announce(service, host)

        def calling_aws() -> PendingActivityInfo | None:
            found = self._see.activity("apischeme", key)
            running = found and found.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
            return found if found and running and found.activity_type.name == "publish-records" else None

        step = until("the step that publishes records", calling_aws).activity_type.name
        worker.kill()
        cloud.process.thaw()
        self._saw(f"worker {worker.pid} died of {signal.Signals(-(worker.returncode or 0)).name} in the step {step}")
        self._saw(f"as before, {_published(until('the old records', cloud.records))}")

        self._operator.start()
        until("the new name alone", lambda: {target for _, target in cloud.records()} == {host})
        self._ready("apischeme", self._scheme)
        _require(self._see.first_run("apischeme", key) == workflow, "the workflow did not outlive the worker")
        self._saw(f"a new worker, {worker.pid}, finished the change in the same workflow")
        self._saw(f"now {_published(cloud.records())}, and no other")

    def _lose_the_hub(self) -> None:
        self._scene("Kill the hub, which is also the leader, and give the export a new alias")
        key, imported = Key.of(self._export), self._imported()
        aliases = [*self._export["spec"]["aliases"], _NEW_ALIAS]
        self._hub.server.kill()
        self._cluster.patch(SERVICE_EXPORT, key.name, key.namespace, {"spec": {"aliases": aliases}})

        def retried() -> PendingActivityInfo | None:
            found = self._see.activity("serviceexport", key)
            return found if found and found.last_failure.message else None

        retry = until("a retry", retried)
        self._saw(f"Temporal retries the step {retry.activity_type.name}: {retry.last_failure.message}")
        kept = all(self._cluster_uid(kind, key) == uid for (kind, key), uid in imported.items())
        _require(kept, "an imported object was deleted while the leader was away")
        self._saw(f"all {len(imported)} imported objects stay")

        self._hub.server.start()
        until("the new alias on the hub", lambda: dig(self._record(), "spec", "aliases") == aliases)
        self._ready("serviceexport", self._export)
        self._saw(f"the hub is started again, and its record gets the alias {aliases[-1]}")

    def _delete(self) -> None:
        self._scene("Stop the worker, then delete the load balancer's Service before its APIScheme")
        made, records = self._new(), self._cloud.records()
        self._worker.stop()
        _require(self._cluster.delete(SERVICE, _NEW_DNS_NAME, API_SERVER_NAMESPACE), "the Service was not there")
        self._cluster.delete(self._scheme)
        _require(self._cloud.records() == records, "the DNS records changed while no worker ran")
        self._operator.start()
        until("the APIScheme to go", lambda: self._cluster.get(self._scheme) is None)
        _require(not self._cloud.records(), "a DNS record has outlived its APIScheme")
        self._saw(f"a new worker, {self._worker.pid}, removed the {len(records)} DNS records all the same")

        self._scene("Delete the other examples")
        for each in self._local:
            self._cluster.delete(each)
        for each in self._imports:
            self._hub.delete(each)
        try:
            until("every workflow to end", lambda: not self._see.open_workflows())
            until("every object to go", lambda: not self._new())
        except NotSeen as error:
            raise NotSeen(f"{error}; left are: {', '.join(f'{k.name} {key}' for k, key in self._new())}") from None
        self._saw(f"nothing is left of {len(made)} objects in two clusters, and every workflow has ended")

    def _ready(self, controller: str, manifest: Json) -> None:
        key = Key.of(manifest)
        until(f"the {manifest['kind']} {key} to be Ready", lambda: self._see.ready(controller, key))

    def _phase(self, controller: str, key: Key) -> str | None:
        standing = self._see.standing(controller, key)
        return standing.phase if standing else None

    def _new(self, *controllers: str) -> dict[tuple[Kind, Key], str]:
        return {name: uid for name, uid in self._see.objects(*controllers).items() if name not in self._before}

    def _imported(self) -> dict[tuple[Kind, Key], str]:
        """Other controllers make Services too, in other namespaces."""
        namespaces = {each["spec"].get("namespace") for each in self._imports}
        return {
            (kind, key): uid
            for (kind, key), uid in self._new("resourceimport").items()
            if kind.name != RESOURCE_IMPORT.name and (kind != SERVICE or key.namespace in namespaces)
        }

    def _cluster_uid(self, kind: Kind, key: Key) -> str | None:
        uid: str | None = dig(self._cluster.get(kind, key.name, key.namespace), "metadata", "uid")
        return uid

    def _record(self) -> Json | None:
        return next(iter(self._hub.list(SERVICE_EXPORT_CONFIG, HUB_NAMESPACE)), None)

    def _scene(self, heading: str) -> None:
        self._scenes += 1
        self._console.print(f"\n{self._scenes}. {heading}", style="bold", soft_wrap=True)

    def _saw(self, text: str, controller: str = "") -> None:
        mark = Text("   ✓" if self._console.encoding.startswith("utf") else "   +", "green")
        text = printable(f"{controller:<15} {text}" if controller else text)
        if self._console.is_terminal:
            line = Table.grid(padding=(0, 1))  # so that a long line wraps under its own start
            line.add_row(mark, Text(text))
            self._console.print(line)
        else:
            self._console.print(mark, text, soft_wrap=True)


def _serving(service: Key) -> dict[str, str]:
    return {"kubernetes.io/service-name": service.name}


def _published(records: Iterable[tuple[str, str]]) -> str:
    names = [name for name, _ in records]
    return f"Route 53 has {', '.join(sorted(set(names)))} in {len(names)} zones"


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise NotSeen(otherwise)
