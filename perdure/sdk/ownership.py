"""The marks that say whose child an object is."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from perdure.base.digest import digest
from perdure.objects.errors import ApiError
from perdure.objects.fields import annotations_of, controller_of, dig, labels_of, refers_to, switched_on
from perdure.objects.index import Index
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.names import ADOPTED_BY, CHILD, KINDS, OWNER, PREFIX, RETAIN
from perdure.sdk.context import Context
from perdure.sdk.watches import View, Watch

SETTABLE = frozenset(("name", "namespace", "labels", "annotations"))
"""What a manifest may set of a child's metadata."""


class Note(BaseModel, defer_build=True):
    """What `CHILD` holds. It outlives a release, so a new field needs a default."""

    owner: str
    """NAMESPACE/NAME, which may not fit a label."""
    child: str
    """The child itself: a copy under another name, or one that Kubernetes derives from it, is not ours."""
    label: str
    step: str
    fields: Json | str = Field(default_factory=dict)
    """The manifest's shape."""
    outline: str = ""
    """A digest of the manifest's outline, unless `fields` is that outline."""
    rewritten: list[str] = Field(default_factory=list)
    """Marks of the fields that the server stores otherwise than they are sent."""
    lineage: list[str] = Field(default_factory=list)
    """Of a custom resource whose owner is a child too: the labels of the owners further up."""

    @classmethod
    def on(cls, kind: Kind, obj: Json) -> Note | None:
        note = cls.anywhere(kind, obj)
        return note if note and note.child == title(kind, obj) else None

    @classmethod
    def anywhere(cls, kind: Kind, obj: Json) -> Note | None:
        """Also if it was written in another namespace."""
        try:
            note = cls.model_validate_json(annotations_of(obj).get(CHILD, ""))
        except ValidationError:
            return None
        noted_kind, _, key = note.child.partition(" ")
        return note if (noted_kind, _key(key).name) == (kind.name, Key.of(obj).name) else None

    def is_of(self, kind: Kind, owner: Json) -> bool:
        """At any remove, and by whichever of its controllers. Each that has children has left its name on it."""
        names = (key.removeprefix(PREFIX).removesuffix(KINDS) for key in annotations_of(owner) if key.endswith(KINDS))
        return any(_label(name, kind, Key.of(owner), "") in (self.label, *self.lineage) for name in names)

    def text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


class Owner:
    """A workflow's object, as the owner of children of one kind."""

    def __init__(self, ctx: Context[Any, Any], kind: Kind) -> None:
        self._ctx, self._kind, self._uid = ctx, kind, ctx.raw["metadata"]["uid"]
        self.label = self._label_in(ctx.key.namespace)

    def can_refer(self, child: Json) -> bool:
        """Whether an owner reference works, so that Kubernetes deletes the child with its owner."""
        ctx = self._ctx
        return self._kind.cluster == ctx.kind.cluster and ctx.key.namespace in ("", Key.of(child).namespace)

    def note_on(self, child: Json) -> Note | None:
        note = Note.on(self._kind, child)
        return note if note and note.label == self.label and not self._lost(child) else None

    def adoption(self, child: Json) -> str:
        """The value of `ADOPTED_BY` that hands an object to this owner."""
        ctx = self._ctx
        return f"{ctx.kind.name}/{ctx.key.name if self.can_refer(child) else ctx.key}"

    def owns(self, child: Json, *, made: bool = False) -> bool:
        """For an object that has a wanted name, one mark is enough, and the rest are then repaired.

        If it has none, it is enough that this very object was `made` as a child.
        """
        if (adopted := self._adopted(child)) is not None:
            return adopted
        label = labels_of(child).get(OWNER)
        if label is None and Note.on(self._kind, child) is None:
            # As the operator that this one replaces will have left it.
            return bool(dig(controller_of(child), "uid") == self._uid) or (made and not self._lost(child))
        return bool(self.note_on(child)) or (label == self.label and not self._lost(child))

    def note_from_backup(self, child: Json) -> Note | None:
        """The note, if it may have been this owner's before one of the two was restored into another namespace."""
        note = Note.anywhere(self._kind, child)
        fits = note and note.label == self._label_in(_key(note.owner).namespace) and not self._lost(child)
        return note if fits else None

    async def takes_back(self, child: Json) -> bool:
        """A child that has stayed where it was is its former owner's for as long as that exists."""
        if (note := self.note_from_backup(child)) is None:
            return False
        ctx, former = self._ctx, _key(note.owner)
        try:
            moved = note.child != title(self._kind, child)
            return moved or await ctx._access.get(ctx.kind, former, True) is None
        except ApiError as error:
            if error.status != 403:
                raise
            return False

    def _label_in(self, namespace: str) -> str:
        # By name, so that an object restored from a backup finds its children. But clusters may share another one,
        # where only the uid tells namesakes apart.
        ctx = self._ctx
        uid = self._uid if self._kind.cluster != ctx.kind.cluster else ""
        return _label(ctx.controller.name, ctx.kind, ctx.key._replace(namespace=namespace), uid)

    def _lost(self, child: Json) -> bool:
        if (adopted := self._adopted(child)) is not None:
            return not adopted
        other = controller_of(child)
        return other is not None and not refers_to(other, self._ctx.kind, self._ctx.key.name)

    def _adopted(self, child: Json) -> bool | None:
        """Whether a person has handed it to this owner, or to another. None if nobody has."""
        if not (said := annotations_of(child).get(ADOPTED_BY, "").strip()):
            return None
        kind, _, name = said.partition("/")
        ctx, names = self._ctx, (self.adoption(child).partition("/")[2], str(self._ctx.key))
        return kind.lower() == ctx.kind.name.lower() and name in names


def is_retained(child: Json) -> bool:
    return switched_on(child, RETAIN)


def title(kind: Kind, obj: Json) -> str:
    """For messages and the note. It leaves out the group, so it does not tell objects apart."""
    return f"{kind.name} {Key.of(obj)}"


def _label(controller: str, kind: Kind, key: Key, uid: str) -> str:
    who = [controller, kind.resource, *key, uid]
    return f"{re.sub(r'[^A-Za-z0-9.]+', '-', key.name)[:46]}-{digest(who, 16)}".lstrip("-.")


def _key(text: str) -> Key:
    namespace, _, name = text.rpartition("/")
    return Key(namespace, name)


@cache
def by_label(kind: Kind) -> Index:
    return Index(kind, lambda child: filter(None, [labels_of(child).get(OWNER)]))


def watch(kind: Kind) -> Watch:
    return replace(_shared_watch(kind), kind=kind)  # an equal kind may have been given without its model


@cache
def _shared_watch(kind: Kind) -> Watch:
    """The same for every step and controller, so that they share one stream."""

    def wakes(_: View[Any], child: Json) -> list[Key]:
        if (note := Note.anywhere(kind, child)) is None:
            return []
        owner, moved = _key(note.owner), note.child != title(kind, child)
        return [owner._replace(namespace=Key.of(child).namespace) if moved and owner.namespace else owner]

    return Watch(kind, wakes=wakes, indexes=[by_label(kind)], labels={OWNER: None}, writes=True)
