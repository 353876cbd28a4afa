"""`perdure crds`."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Mapping
from typing import Annotated

import typer

from perdure.apis.builtin import CRD
from perdure.base import yaml_text
from perdure.base.errors import UsageError
from perdure.cli.options import Given, command
from perdure.objects.errors import ApiError
from perdure.objects.fields import (
    condition_of,
    dig,
    terminating,
)
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.runtime.crds import generated
from perdure.runtime.settings import ClusterSettings

_ESTABLISHED_SECONDS = 30


@command(ClusterSettings, controllers="names")
def crds(
    given: Given,
    install: Annotated[
        bool, typer.Option("--install", help="Create those that the cluster lacks. An installed CRD is never changed.")
    ] = False,
) -> None:
    """Print the CRDs of the controllers' resources, or install the missing ones. Default: every controller's."""
    found = generated(given.controllers)
    if not found:
        print("These controllers have no custom resource.", file=sys.stderr)
    elif install:
        asyncio.run(_install(given.settings(ClusterSettings), found))
    else:
        for kind, crd in found.items():
            where = "" if kind.cluster == LOCAL else f"# For the {kind.cluster} cluster.\n"
            print(f"---\n{where}{yaml_text.for_programs(crd)}", end="")


async def _install(settings: ClusterSettings, found: Mapping[Kind, Json]) -> None:

    async with settings.clusters() as clusters:
        await clusters.load_credentials()
        client = clusters.local

        async def create(crd: Json) -> bool:
            try:
                return await client.get(CRD, Key.of(crd)) is None and bool(await client.create(CRD, crd))
            except ApiError as error:
                if error.status == 409:
                    return False
                raise

        for kind, crd in found.items():
            created = await create(crd)
            for _ in range(_ESTABLISHED_SECONDS * 10):
                if _established(stored := await client.get(CRD, Key.of(crd)) or {}):
                    break
                await asyncio.sleep(0.1)
            else:
                raise UsageError(f"the CRD {kind.resource} was not established in {_ESTABLISHED_SECONDS} s")
            print(f"{kind.resource} {'created' if created else 'exists, and was left as it is'}")
            if not any(each["name"] == kind.version and each["served"] for each in stored["spec"]["versions"]):
                print(f"Warning: it does not serve {kind.version}, which the controller uses.", file=sys.stderr)


def _established(crd: Json) -> bool:
    if not crd or terminating(crd):
        raise UsageError(f"the CRD {dig(crd, 'metadata', 'name') or ''} is being deleted: try again when it is gone")
    if (names := condition_of(crd, "NamesAccepted")).get("status") == "False":
        raise UsageError(f"the CRD {Key.of(crd)} was not accepted: {names['message']}")
    return condition_of(crd, "Established").get("status") == "True"
