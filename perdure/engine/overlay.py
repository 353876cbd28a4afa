"""Objects as they would be after writes that were withheld. The server is asked, by dry runs, what it would store."""

from __future__ import annotations

import uuid
from collections.abc import Iterator

from perdure.apis.builtin import NAMESPACE, SERVICE
from perdure.kube.client import MERGE, Client, path, writing
from perdure.objects.errors import ApiError, KindMissing, NotFound
from perdure.objects.fields import dig, held, timestamp
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.managers import thin_out
from perdure.objects.patches import patched, plain
from perdure.sdk.access import Write

Place = tuple[Client, str, Key]
"""Where an object lives, whichever version and name of the cluster a controller knows it by."""


class Overlay:
    def __init__(self) -> None:
        self.invented: set[str] = set()
        """Uids and addresses that a dry run made up, and that the real write would choose anew."""
        self.fresh: list[Place] = []
        """What was put here, for whoever wants to pass that on."""
        self._objects: dict[tuple[Client, str], dict[Key, Json | None]] = {}

    def of(self, client: Client, resource: str) -> dict[Key, Json | None]:
        """None stands for an object that would be gone."""
        return self._objects.setdefault((client, resource), {})

    def put(self, client: Client, kind: Kind, key: Key, obj: Json | None) -> None:
        if obj:
            thin_out(obj, ours=True)
        self.of(client, kind.resource)[key] = obj
        self.fresh.append((client, kind.resource, key))

    async def get(self, client: Client, kind: Kind, key: Key) -> Json | None:
        known = self.of(client, kind.resource)
        return known[key] if key in known else await client.get(kind, key)

    async def create(
        self, client: Client, kind: Kind, wanted: Json, *, strict: bool = False, applied: bool = False
    ) -> Json:
        """What would be stored. Unless a person has `applied` it, only content that the server rejects is an error."""
        key, wanted = Key.of(wanted), plain(wanted)
        replaces = key in self.of(client, kind.resource)
        early = bool(self.of(client, NAMESPACE.resource).get(Key("", key.namespace)))
        query = writing(dry_run=True, strict=strict or applied)

        async def attempt(namespace: str) -> Json:
            body = patched(wanted, {"metadata": {"namespace": namespace or None}})
            target = path(kind, Key(namespace, ""))
            stored = await client.request("POST", target, f"create {kind.name} {key}", body, query)
            return patched(stored, {"metadata": {"namespace": key.namespace or None}})

        try:
            try:
                stored = await attempt(key.namespace)
            except NotFound:
                if not early:
                    raise
                stored = await attempt("default")  # its own namespace is not there yet
        except ApiError as error:
            taken = error.status == 409
            excused = replaces or (early and taken) or not (applied or taken or _would_recur(error, early))
            if not excused:
                raise
            made = {"uid": str(uuid.uuid4()), "creationTimestamp": timestamp(), "generation": 1}
            stored = patched(wanted, {"metadata": made})
        stored["metadata"]["resourceVersion"] = "0"
        self.invented.update(_invented(kind, wanted, stored))
        return stored

    async def update(self, client: Client, write: Write, before: Json, *, strict: bool) -> Json | None:
        """What would be stored. None if this lets a terminating object go."""
        kind, key, patch = write.kind, write.key, write.patch
        after = patched(before, patch)
        if held(before) and not held(after):
            return None
        if key in self.of(client, kind.resource):
            return after  # the server would start from another object
        target = path(kind, key) + (f"/{write.subresource}" if write.subresource else "")
        query = writing(dry_run=True, strict=strict and not write.subresource)
        try:
            return await client.request("PATCH", target, f"update {kind.name} {key}", patch, query, MERGE)
        except ApiError as error:
            if _would_recur(error, early=False):
                raise
            return after


def lacks_namespace(error: ApiError) -> bool:
    return isinstance(error, NotFound) and error.message.startswith("namespaces ")


def _would_recur(error: ApiError, early: bool) -> bool:
    """Not so a missing permission, which may be this user's alone, or a webhook that refuses dry runs."""
    lasting = error.status in (0, 413, 422) or isinstance(error, KindMissing) or bool(error.unknown_fields)
    return lasting or (not early and (lacks_namespace(error) or error.namespace_terminating))


def _invented(kind: Kind, wanted: Json, stored: Json) -> Iterator[str]:
    yield stored["metadata"]["uid"]
    if kind.resource == SERVICE.resource and not (
        dig(wanted, "spec", "clusterIP") or dig(wanted, "spec", "clusterIPs")
    ):
        yield from dig(stored, "spec", "clusterIPs") or ()
