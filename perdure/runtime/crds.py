"""The CRDs of controllers' models: how one is installed, and how its objects come to be stored anew."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from perdure.apis.builtin import CRD
from perdure.base.errors import UsageError
from perdure.objects.conversion import why_unconverted
from perdure.objects.crd import established
from perdure.objects.errors import ApiError, KindMissing, NotFound
from perdure.objects.fields import dig, terminating
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.patches import pinned
from perdure.objects.resource import versions_of
from perdure.sdk.controller import Controller

if TYPE_CHECKING:
    from perdure.kube.client import Client

STORAGE_SECONDS = 2
"""After so long, the API servers store in a CRD's new version."""

_ESTABLISHED_SECONDS = 30
_TRIES = 5


@dataclass
class Rewritten:
    count: int = 0
    unconverted: list[str] = field(default_factory=list)
    """Those that are stored anew, though with their content in an annotation."""
    errors: list[str] = field(default_factory=list)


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
    newest: dict[tuple[str, str], Kind] = {}
    for kind in sorted(models, key=lambda each: -len(models[each]._older)):
        first = newest.setdefault((kind.cluster, kind.resource), kind)
        if kind.version not in versions_of(models[first]):
            both = f"{models[first].__name__} and {models[kind].__name__} are two versions of {kind.resource}"
            raise UsageError(f"{both}: name the older in the newer one's `older`, with a way to convert")
    try:
        return {kind: model.crd() for kind, model in models.items() if kind in newest.values()}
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


async def change(client: Client, kind: Kind, patch: Callable[[Json], Json], subresource: str = "") -> Json:
    """Patches the kind's CRD as it is now, and returns it. The server keeps changing its status."""
    key, left = Key("", kind.resource), _TRIES
    while True:
        if not (crd := await client.get(CRD, key)):
            raise KindMissing(f"change the CRD {key}", 404, "it has gone")
        try:
            return await client.patch(CRD, key, pinned(patch(crd), crd), subresource)
        except ApiError as error:
            if error.status != 409 or not (left := left - 1):
                raise


async def read_all(client: Client, kind: Kind, namespaces: Sequence[str] = ()) -> None:
    """It raises unless every object can be had in this version."""
    for namespace in namespaces or [""]:
        async for _ in client.pages(kind, namespace):
            pass


async def rewrite(client: Client, kind: Kind, namespaces: Sequence[str] = ()) -> Rewritten:
    """An empty patch changes nothing, except that the server writes an object that is stored in another version."""
    done = Rewritten()
    for namespace in namespaces or [""]:
        listed = (obj async for page in client.pages(kind, namespace) for obj in page["items"])
        for key, why in [(Key.of(obj), why_unconverted(obj)) async for obj in listed]:
            try:
                # The server would refuse an unconverted object's empty spec, which it does not check for a status.
                why = why_unconverted(await client.patch(kind, key, {}, "status" if why else ""))
            except NotFound:
                continue
            except ApiError as error:
                if error.unanswered:
                    raise
                done.errors.append(str(error))
            else:
                done.count += 1
                done.unconverted += [f"{kind.name} {key}: {why}"] if why else []
    return done


def _established(crd: Json) -> bool:
    if not crd or terminating(crd):
        raise UsageError(f"the CRD {dig(crd, 'metadata', 'name') or ''} is being deleted: try again when it is gone")
    return established(crd, UsageError)
