"""The controllers that a command may concern, and its connections."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterable, Mapping

from temporalio.client import Client as TemporalClient

from perdure.base.errors import Unconfigured, UsageError
from perdure.engine.binding import Binding
from perdure.kube.client import Client
from perdure.kube.clusters import Clusters
from perdure.kube.informer import Informer
from perdure.objects.errors import ApiError
from perdure.objects.kind import LOCAL, Json, Kind
from perdure.runtime.temporal.client import Away, configuration, connect
from perdure.runtime.temporal.settings import TemporalSettings
from perdure.runtime.temporal.workflows import Workflows
from perdure.sdk.controller import Controller
from perdure.sdk.settings import Settings


class Fleet:
    """A controller whose flags are missing raises `Unconfigured` only where they are needed."""

    def __init__(
        self,
        controllers: Mapping[Controller, Settings | Unconfigured],
        clusters: Clusters,
        temporal_settings: TemporalSettings,
        *,
        chosen: bool,
    ) -> None:
        self.controllers = list(controllers)
        self.chosen = chosen
        """The user named them. Otherwise they are all that are installed, and most may not be in use."""
        self.clusters = clusters
        self.temporal_settings = temporal_settings
        self._settings = controllers
        self._temporal: TemporalClient | UsageError | None = None
        self._cluster_id = ""
        self._resources: dict[tuple[Client, str], list[Json]] = {}

    def settings(self, controller: Controller) -> Settings:
        if isinstance(found := self._settings[controller], Unconfigured):
            raise found
        return found

    def bind(self, controller: Controller) -> Binding:
        """Controllers share watches, so bind them all before listing any."""
        return Binding(controller, self.settings(controller), self.clusters)

    def client(self, controller: Controller, kind: Kind) -> Client:
        if kind.cluster == LOCAL:
            return self.clusters.local
        kubeconfig = controller.clusters[kind.cluster](self.settings(controller))
        return self.clusters.other(kind.cluster, str(kubeconfig or ""))

    def namespace(self, controller: Controller, kind: Kind) -> str:
        """The one namespace in which a kind is watched, if there is only one."""
        namespace = controller.watched[kind].namespace
        return namespace if isinstance(namespace, str) else namespace(self.settings(controller))

    async def default_namespace(self) -> str:
        return (await self.clusters.local.credentials.connection()).namespace

    async def cluster_id(self) -> str:
        if not self._cluster_id:
            try:
                self._cluster_id = await self.clusters.cluster_id()
            except ApiError as error:
                raise UsageError(f"{error}; to find the workflows without it, give --cluster-id") from None
        return self._cluster_id

    async def temporal(self) -> TemporalClient:
        """It tries to connect only once."""
        if self._temporal is None:
            try:
                self._temporal = await connect(configuration(self.temporal_settings))
            except Away as error:
                self._temporal = UsageError(f"{error}; check --temporal-address")
        if isinstance(self._temporal, UsageError):
            raise self._temporal
        return self._temporal

    async def workflows(self, controller: Controller) -> Workflows:
        cluster_id = await self.cluster_id()
        return Workflows(await self.temporal(), controller, cluster_id)

    async def resources(self, client: Client, api_version: str) -> list[Json]:
        """The kinds that a server has in one version of a group."""
        if (client, api_version) not in self._resources:
            try:
                target = f"/{'apis' if '/' in api_version else 'api'}/{api_version}"
                found = (await client.request("GET", target, f"look up {api_version}")).get("resources") or []
            except ApiError as error:
                if error.status != 404:
                    raise
                found = []
            self._resources[client, api_version] = [each for each in found if "/" not in each["name"]]
        return self._resources[client, api_version]

    async def serves(self, client: Client, kind: Kind) -> bool:
        return any(each["name"] == kind.plural for each in await self.resources(client, kind.api_version))

    async def could_run(self, controller: Controller) -> bool:
        """Whether the local cluster serves every kind that the controller must watch there."""
        kinds = [kind for kind, watch in controller.watched.items() if kind.cluster == LOCAL and not watch.optional]
        return all([await self.serves(self.clusters.local, kind) for kind in kinds])


async def list_once(informers: Iterable[Informer], seconds: float | None = None) -> None:
    """Fills caches without watching. A list that fails leaves its error in its informer."""

    async def fill(informer: Informer) -> None:
        try:
            with contextlib.suppress(ApiError):
                await asyncio.wait_for(informer.list(), seconds)
        except TimeoutError:
            informer.error = ApiError(f"list {informer.selection.kind.resource}", 0, f"no answer in {seconds} s")

    await asyncio.gather(*map(fill, set(informers)))


def blind_spots(binding: Binding) -> list[ApiError]:
    """Why some of what the controller needs is not in its cache."""
    return [informer.error for informer in binding.needed().values() if informer.error]
