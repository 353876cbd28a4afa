"""The CRDs of controllers' models, and how one is installed."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

from perdure.apis.builtin import CRD
from perdure.base.errors import UsageError
from perdure.objects.crd import established
from perdure.objects.errors import ApiError
from perdure.objects.fields import dig, terminating
from perdure.objects.kind import Json, Key, Kind
from perdure.sdk.controller import Controller

if TYPE_CHECKING:
    from perdure.kube.client import Client

_ESTABLISHED_SECONDS = 30


def generated(controllers: Iterable[Controller]) -> dict[Kind, Json]:
    """A CRD for each model that a controller names. A key names the kind's cluster too."""
    controllers = list(controllers)
    # Of two models of one kind, the one that is a controller's resource counts.
    models = {
        kind: each.models[kind]
        for each in controllers
        for kind in (*each.watched, *each.targets)
        if kind in each.models
    }
    models |= {each.kind: each.model for each in controllers if each.model}
    try:
        return {kind: model.crd() for kind, model in models.items()}
    except TypeError as error:
        raise UsageError(str(error)) from None


async def install_crd(client: Client, crd: Json) -> tuple[bool, Json]:
    """Whether the CRD had to be created, and the one that the cluster now serves. An installed one is never changed."""
    key = Key.of(crd)
    try:
        created = await client.get(CRD, key) is None and bool(await client.create(CRD, crd))
    except ApiError as error:
        if error.status != 409:
            raise
        created = False
    for _ in range(_ESTABLISHED_SECONDS * 10):
        if _established(stored := await client.get(CRD, key) or {}):
            return created, stored
        await asyncio.sleep(0.1)
    raise UsageError(f"the CRD {key} was not established in {_ESTABLISHED_SECONDS} s")


def _established(crd: Json) -> bool:
    if not crd or terminating(crd):
        raise UsageError(f"the CRD {dig(crd, 'metadata', 'name') or ''} is being deleted: try again when it is gone")
    return established(crd, UsageError)
