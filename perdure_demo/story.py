"""The demo's second part: the five bundled controllers."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import cast

from temporalio.api.workflow.v1 import PendingActivityInfo

from perdure.apis.antrea import RESOURCE_IMPORT
from perdure.apis.builtin import DEPLOYMENT, ENDPOINT_SLICE, SERVICE
from perdure.apis.kubeslice import SERVICE_EXPORT, SERVICE_EXPORT_CONFIG
from perdure.objects.fields import dig
from perdure.objects.kind import Json, Key, Kind
from perdure.testing.site import Site
from perdure_demo import examples
from perdure_demo.cloud import API_SERVER_NAMESPACE
from perdure_demo.narrator import Narrator
from perdure_demo.observer import NotSeen, Observer, require, until
from perdure_demo.setups import HUB_NAMESPACE, APISchemeSetup

CONTROLLERS = ("globalservice", "sesame", "serviceexport", "resourceimport", "apischeme")

_BACKDROP = ("serviceexport/cluster.yaml", "serviceexport/stand-ins.yaml", "resourceimport/member.yaml")
_NEW_ALIAS = "shop.bakery.example"


class Story:
    def __init__(self, site: Site, see: Observer, say: Narrator) -> None:
        self._cloud = cast(APISchemeSetup, site.setups["apischeme"]).cloud
        self._see, self._say = see, say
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

    def tell(self) -> None:
        """Raises `NotSeen` unless all of it happens."""
        self._converge()
        self._repair()
        self._lose_the_hub()
        self._delete()

    def apply_examples(self) -> None:
        examples.apply(self._cluster, self._local)
        examples.apply(self._hub, self._imports)

    def _converge(self) -> None:
        self._say.scene("Apply an example for each of the five bundled controllers")
        self.apply_examples()

        self._ready("globalservice", self._service)
        key = Key.of(self._service)
        mirrors = until("a mirror", lambda: self._cluster.list(ENDPOINT_SLICE, key.namespace, _serving(key)))
        addresses = [each for mirror in mirrors for endpoint in mirror["endpoints"] for each in endpoint["addresses"]]
        self._say.saw(f"Service {key} has remote endpoint {', '.join(addresses)}", "globalservice")

        self._ready("sesame", self._sesame)
        target = self._sesame["spec"]["namespace"]["name"]
        made = [key for _, key in self._new("sesame") if key.namespace == target]
        self._say.saw(f"Sesame {Key.of(self._sesame)} has {len(made)} objects in namespace {target}", "sesame")

        self._ready("serviceexport", self._export)
        record = until("the hub's record", self._record)
        pods = len(record["spec"]["serviceDiscoveryEndpoints"])
        self._say.saw(f"the hub's record {Key.of(record).name} lists {pods} pods", "serviceexport")

        for each in self._imports:
            self._ready("resourceimport", each)
        self._say.saw(
            f"the leader's {len(self._imports)} imports are {len(self._imported())} objects here", "resourceimport"
        )

        def published() -> bool:
            self._cloud.tend()
            return self._see.ready("apischeme", Key.of(self._scheme))

        until("the APIScheme to be Ready", published)
        self._say.saw(_published(until("DNS records", self._cloud.records)), "apischeme")

    def _repair(self) -> None:
        key = Key(self._sesame["spec"]["namespace"]["name"], "sesame")
        self._say.scene(f"Delete a child: the Deployment {key}")

        def uid() -> str | None:
            return self._cluster_uid(DEPLOYMENT, key)

        old, began = until("the Deployment", uid), time.monotonic()
        self._cluster.delete(DEPLOYMENT, key.name, key.namespace)
        until("a new Deployment", lambda: uid() not in (None, old))
        self._say.saw(f"it is back, with a new uid, after {time.monotonic() - began:.1f} s")

    def _lose_the_hub(self) -> None:
        self._say.scene("Kill the hub, which is also the leader, and give the export a new alias")
        key, imported = Key.of(self._export), self._imported()
        aliases = [*self._export["spec"]["aliases"], _NEW_ALIAS]
        self._hub.server.kill()
        self._cluster.patch(SERVICE_EXPORT, key.name, key.namespace, {"spec": {"aliases": aliases}})

        def retried() -> PendingActivityInfo | None:
            found = self._see.activity("serviceexport", key)
            return found if found and found.last_failure.message else None

        retry = until("a retry", retried)
        self._say.saw(f"Temporal retries the step {retry.activity_type.name}: {retry.last_failure.message}")
        kept = all(self._cluster_uid(kind, key) == uid for (kind, key), uid in imported.items())
        require(kept, "an imported object was deleted while the leader was away")
        self._say.saw(f"all {len(imported)} imported objects stay")

        self._hub.server.start()
        until("the new alias on the hub", lambda: dig(self._record(), "spec", "aliases") == aliases)
        self._ready("serviceexport", self._export)
        self._say.saw(f"the hub is started again, and its record gets the alias {aliases[-1]}")

    def _delete(self) -> None:
        self._say.scene("Delete the examples")
        made = self._new()
        for each in self._local:
            self._cluster.delete(each)
        for each in self._imports:
            self._hub.delete(each)
        try:
            until("every workflow to end", lambda: not self._see.open_workflows())
            for service in self._cluster.list(SERVICE, API_SERVER_NAMESPACE):  # apischeme leaves that to a person
                self._cluster.delete(service)
            until("every object to go", lambda: not self._new())
        except NotSeen as error:
            raise NotSeen(f"{error}; left are: {', '.join(f'{k.name} {key}' for k, key in self._new())}") from None
        require(not self._cloud.records(), "a DNS record has outlived its APIScheme")
        self._say.saw(f"no DNS record is left, none of {len(made)} objects in two clusters, and no open workflow")

    def _ready(self, controller: str, manifest: Json) -> None:
        key = Key.of(manifest)
        until(f"the {manifest['kind']} {key} to be Ready", lambda: self._see.ready(controller, key))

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


def _serving(service: Key) -> dict[str, str]:
    return {"kubernetes.io/service-name": service.name}


def _published(records: Iterable[tuple[str, str]]) -> str:
    names = [name for name, _ in records]
    return f"Route 53 has {', '.join(sorted(set(names)))} in {len(names)} zones"
