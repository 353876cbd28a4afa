"""The marks that say whose child an object is."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from perdure.base.digest import digest
from perdure.objects.fields import annotations_of, controller_of, dig, labels_of, refers_to
from perdure.objects.index import Index
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.names import CHILD, OWNER
from perdure.sdk.context import Context
from perdure.sdk.watches import View, Watch


class Note(BaseModel, defer_build=True):
    """What `CHILD` holds. It outlives a release, so a new field needs a default."""

    owner: str
    """NAMESPACE/NAME, which may not fit a label."""
    child: str
    """The child itself: a copy under another name, or one that Kubernetes derives from it, is not ours."""
    label: str
    step: str
    fields: Json = Field(default_factory=dict)
    rewritten: list[str] = Field(default_factory=list)
    """Marks of the fields that the server stores otherwise than they are sent."""

    @classmethod
    def on(cls, kind: Kind, obj: Json) -> Note | None:
        try:
            note = cls.model_validate_json(annotations_of(obj).get(CHILD, ""))
        except ValidationError:
            return None
        return note if note.child == title(kind, obj) else None

    def text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


class Owner:
    """A workflow's object, as the owner of children of one kind."""

    def __init__(self, ctx: Context[Any, Any], kind: Kind) -> None:
        self._ctx, self._kind, self._uid = ctx, kind, ctx.raw["metadata"]["uid"]
        # By name, so that an object restored from a backup finds its children. But clusters may share another one,
        # where only the uid tells namesakes apart.
        who = [ctx.controller.name, ctx.kind.resource, *ctx.key, self._uid if kind.cluster != ctx.kind.cluster else ""]
        self.label = f"{re.sub(r'[^A-Za-z0-9.]+', '-', ctx.key.name)[:46]}-{digest(who, 16)}".lstrip("-.")

    def can_refer(self, child: Json) -> bool:
        """Whether an owner reference works, so that Kubernetes deletes the child with its owner."""
        ctx = self._ctx
        return self._kind.cluster == ctx.kind.cluster and ctx.key.namespace in ("", Key.of(child).namespace)

    def note_on(self, child: Json) -> Note | None:
        note = Note.on(self._kind, child)
        return note if note and note.label == self.label and not self._lost(child) else None

    def owns(self, child: Json) -> bool:
        """For an object that has a wanted name, one mark is enough, and the rest are then repaired."""
        label = labels_of(child).get(OWNER)
        if label is None and Note.on(self._kind, child) is None:
            # As the operator that this one replaces will have left it.
            return bool(dig(controller_of(child), "uid") == self._uid)
        return bool(self.note_on(child)) or (label == self.label and not self._lost(child))

    def _lost(self, child: Json) -> bool:
        other = controller_of(child)
        return other is not None and not refers_to(other, self._ctx.kind, self._ctx.key.name)


def title(kind: Kind, obj: Json) -> str:
    """For messages and the note. It leaves out the group, so it does not tell objects apart."""
    return f"{kind.name} {Key.of(obj)}"


@cache
def by_label(kind: Kind) -> Index:
    return Index(kind, lambda child: filter(None, [labels_of(child).get(OWNER)]))


def watch(kind: Kind) -> Watch:
    return replace(_shared_watch(kind), kind=kind)  # an equal kind may have been given without its model


@cache
def _shared_watch(kind: Kind) -> Watch:
    """The same for every step and controller, so that they share one stream."""

    def wakes(_: View[Any], child: Json) -> list[Key]:
        if (note := Note.on(kind, child)) is None:
            return []
        namespace, _slash, name = note.owner.rpartition("/")
        return [Key(namespace, name)]

    return Watch(kind, wakes=wakes, indexes=[by_label(kind)], labels={OWNER: None}, writes=True)
