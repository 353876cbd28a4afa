"""The record of the children that have been made: which object each is, and a digest of its last manifest.

A child's own marks cannot say that, since they go when it is deleted or replaced.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import orjson
from pydantic import BaseModel, Field, ValidationError

from perdure.apis.builtin import SECRET
from perdure.base.digest import digest
from perdure.objects.fields import annotations_of, version_of
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.once import filled, placeholder
from perdure.objects.patches import plain
from perdure.objects.secrets import is_secret, shown_by, values_of
from perdure.sdk import records, slips
from perdure.sdk.context import Context
from perdure.sdk.ownership import Note, Owner, is_retained
from perdure.sdk.pruning import Child, Identity

_LARGEST = 48_000
_BY_VERSION = "v"


class Entry(NamedTuple):
    uid: str
    """A digest."""
    mark: str
    """Stands for the manifest. It is empty in a step that nothing can hold back, which spares each edit a write."""


class _Record(BaseModel, defer_build=True):
    """It outlives a release."""

    owner: str = ""
    """A digest of the uid. A copy of the owner has made nothing, so its children must wait their turn."""
    steps: dict[str, dict[str, Entry]] = Field(default_factory=dict)


class Applied:
    """One step's part of the record, and this process's memory of the manifests themselves."""

    def __init__(self, ctx: Context[Any, Any], step: str, source: object) -> None:
        self._ctx, self._step, self._source = ctx, step, source
        self._steps = _read(ctx)
        self._marks = ctx.controller.can_hold_back(step)
        self.entries = dict(self._steps.get(step, {}))

    def name(self, child: Child) -> str:
        key, kind = Key.of(child.obj), child.kind
        return f"{_sort(kind)}/{'' if key.namespace == self._ctx.key.namespace else key.namespace}/{key.name}"

    def child(self, name: str, kinds: tuple[Kind, ...]) -> Child | None:
        """With no more than its name."""
        sort, namespace, own = (*name.split("/", 2), "", "")[:3]
        if (kind := next((each for each in kinds if _sort(each) == sort), None)) is None:
            return None
        where = {"namespace": namespace or self._ctx.key.namespace} if kind.namespaced else {}
        return Child(kind, {"metadata": {"name": own, **where}})

    def entry(self, child: Child) -> Entry | None:
        """From any step, since a child may have moved."""
        name = self.name(child)
        return self.entries.get(name) or next((each[name] for each in self._steps.values() if name in each), None)

    def is_as_applied(self, child: Child) -> bool:
        entry = self.entry(child)
        if entry and entry.mark.startswith(_BY_VERSION):
            return bool((last := self.last(child)) and _digest(last) == _digest(child))
        return bool(entry and entry.mark == _digest(child))

    def last(self, child: Child) -> Child | None:
        """With the manifest that was last applied, if this process knows that."""
        entry, known = self.entry(child), self._ctx._access.memory.get(_slot(child))
        return Child(child.kind, known["manifest"]) if entry and known and known["mark"] == entry.mark else None

    def note(self, child: Child, stored: Json) -> None:
        memory, name, mark = self._ctx._access.memory, self.name(child), self._mark(child, stored)
        self.entries[name] = Entry(uid_of(stored), mark)
        if mark not in ("", self._restless) and memory.get(_slot(child), {}).get("mark") != mark:
            memory[_slot(child)] = {"mark": mark, "manifest": child.obj}

    def note_restless(self, before: Mapping[Identity, Child], after: Mapping[Identity, Child]) -> None:
        """A manifest that changes with the record itself, as with the owner's version, would be noted for ever."""
        for identity, child in before.items():
            entry, other = self.entries.get(self.name(child)), after.get(identity)
            if entry and entry.mark and other and _digest(other) != _digest(child):
                self.entries[self.name(child)] = entry._replace(mark=self._restless)

    async def replaced(self, kinds: tuple[Kind, ...], known: Iterable[Child]) -> list[Child]:
        """The children, besides the `known` ones, that have lost their marks and so cannot be found by them."""
        found = []
        for name in sorted(self.entries.keys() - set(map(self.name, known))):
            child = self.child(name, kinds)
            stored = child and await self._ctx._access.get(child.kind, Key.of(child.obj), True)
            if child and stored and uid_of(stored) == self.entries[name].uid and not is_retained(stored):
                unmarked = Note.on(child.kind, stored) is None
                found += [Child(child.kind, stored)] * (
                    unmarked and Owner(self._ctx, child.kind).owns(stored, made=True)
                )
        return found

    def keep_only(self, wanted: Mapping[Any, Child]) -> None:
        names, memory = set(map(self.name, wanted.values())), self._ctx._access.memory
        for name in self.entries.keys() - names:
            del self.entries[name]
            sort, namespace, own = (*name.split("/", 2), "", "")[:3]
            memory.pop(Key(namespace or self._ctx.key.namespace, own, sort), None)

    async def write(self) -> bool:
        """Whether it has written digests."""
        ctx, before, raw = self._ctx, self._steps.get(self._step, {}), self._ctx.raw
        if self.entries == before or not ctx._access.keeps_records or ctx.kind.cluster != LOCAL:
            return False
        others = {step: each for step, each in _read(ctx).items() if step in ctx.controller.workflow.steps}
        room, entries = _LARGEST - len(orjson.dumps(_data(others | {self._step: {}}))), {}
        for name, entry in sorted(self.entries.items()):
            if (room := room - len(orjson.dumps({name: tuple(entry)}))) > 0:
                entries[name] = entry
        if entries != before:
            steps = _data(others | {self._step: entries})
            text = orjson.dumps({"owner": uid_of(ctx.raw), "steps": steps}, option=orjson.OPT_SORT_KEYS).decode()
            loss = "its children are not noted, so none is repaired while an earlier step waits"
            await records.write_if_allowed(ctx, {records.applied_key(ctx.controller): text if steps else None}, loss)
            self._steps[self._step] = entries
        return self._marks and ctx.raw is not raw

    @property
    def _restless(self) -> str:
        return f"*{self._ctx.raw['metadata'].get('generation')}"

    def _mark(self, child: Child, stored: Json) -> str:
        """A reader of the owner could test guesses against a digest of a Secret's values, and not its version."""
        entry = self.entries.get(self.name(child))
        if not self._marks or (entry and entry.mark == self._restless):
            return self._restless * self._marks
        if is_secret(child.kind) and not self._is_public(child.obj):
            return f"{_BY_VERSION}{version_of(stored)}"
        return _digest(child)

    def _is_public(self, secret: Json) -> bool:
        """Whether its values are put together from what the owner shows and from the function's own texts."""
        given = {key: each for key, each in (secret.get("data") or {}).items() if isinstance(each, str)}
        owner = {**self._ctx.raw, "metadata": {**self._ctx.raw["metadata"], "annotations": None}}
        texts = {*shown_by(self._ctx.kind, owner), *slips.texts_in(self._source)}
        parts = sorted((each.encode(errors="replace") for each in texts if each[1:] or not each.isalnum()), key=len)

        def is_public(value: str | bytes) -> bool:
            left = value.encode() if isinstance(value, str) else value
            return not reduce(lambda left, part: left.replace(part, b""), reversed(parts), left)

        return all(map(is_public, values_of(SECRET, {"data": given})))


def uid_of(obj: Json) -> str:
    return digest(obj["metadata"].get("uid"))


def _read(ctx: Context[Any, Any]) -> dict[str, dict[str, Entry]]:
    try:
        record = _Record.model_validate_json(annotations_of(ctx.raw).get(records.applied_key(ctx.controller), "{}"))
    except ValidationError:
        return {}
    return record.steps if record.owner == uid_of(ctx.raw) else {}


def _data(steps: dict[str, dict[str, Entry]]) -> Json:
    return {step: {name: tuple(entry) for name, entry in each.items()} for step, each in steps.items() if each}


def _digest(child: Child) -> str:
    return digest(plain(filled(child.obj, None, placeholder)), 10)


def _sort(kind: Kind) -> str:
    return kind.resource if kind.cluster == LOCAL else f"{kind.cluster}:{kind.resource}"


def _slot(child: Child) -> Key:
    return Key.of(child.obj)._replace(kind=_sort(child.kind))
