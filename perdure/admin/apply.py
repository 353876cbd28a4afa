"""Asks the server what `kubectl apply` would make of a manifest, without storing it."""

from __future__ import annotations

import orjson

from perdure.engine.overlay import Overlay
from perdure.kube.client import APPLY, MERGE, Client, path
from perdure.objects.fields import BOOKKEEPING, annotations_of
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.names import LAST_APPLIED
from perdure.objects.patches import patched


async def applied(overlay: Overlay, client: Client, kind: Kind, manifest: Json) -> Json:
    """With the server's defaults, and merged with the object that is there."""
    # `kubectl get -o yaml` leaves these in a manifest, and the server would refuse them or hold them against it.
    key, manifest = Key.of(manifest), patched(manifest, {"metadata": BOOKKEEPING, "status": None})
    live = await client.get(kind, key)
    if live is None:
        return await overlay.create(client, kind, manifest, applied=True)
    query = {"dryRun": "All", "fieldValidation": "Strict"}
    # Only whoever set a field removes it by leaving it out, so the manifest is applied as the object was before.
    if last := _last_applied(live):
        body, form, query = _with_removals(manifest, last), MERGE, {**query, "fieldManager": "kubectl"}
    else:
        body, form, query = manifest, APPLY, {**query, "fieldManager": _applier(live), "force": "true"}
    return await client.request("PATCH", path(kind, key), f"apply {kind.name} {key}", body, query, form)


def _last_applied(live: Json) -> Json | None:
    try:
        last = orjson.loads(annotations_of(live).get(LAST_APPLIED, ""))
    except orjson.JSONDecodeError:
        return None
    return patched(last, {"metadata": BOOKKEEPING, "status": None}) if isinstance(last, dict) else None


def _with_removals(manifest: Json, last: Json, keep: tuple[str, ...] = ("labels", "annotations")) -> Json:
    """A merge patch. Other people's labels and annotations outlive the last of the manifest's own."""
    patch = dict(manifest)
    for name, was in last.items():
        now = manifest.get(name, {} if name in keep else None)
        patch[name] = (
            _with_removals(now, was) if isinstance(now, dict) and isinstance(was, dict) else manifest.get(name)
        )
    return patch


def _applier(live: Json) -> str:
    entries = live["metadata"].get("managedFields") or ()
    appliers = [each for each in entries if each.get("operation") == "Apply" and not each.get("subresource")]
    chief: Json = max(appliers, key=lambda each: len(orjson.dumps(each.get("fieldsV1"))), default={})
    return str(chief.get("manager") or "kubectl")
