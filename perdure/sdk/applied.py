"""The record of the children that have been made: which object each is, and a digest of its last manifest.

A child's own marks cannot say that, since they go when it is deleted or replaced.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson
from pydantic import BaseModel, Field, ValidationError

from perdure.base.digest import digest
from perdure.objects.fields import annotations_of, version_of
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.once import filled, placeholder
from perdure.objects.patches import plain
from perdure.objects.secrets import is_secret
from perdure.sdk import records
from perdure.sdk.context import Context
from perdure.sdk.pruning import Child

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

    def __init__(self, ctx: Context[Any, Any], step: str) -> None:
        self._ctx, self._step = ctx, step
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
        memory, mark = self._ctx._access.memory, _mark(child, stored) if self._marks else ""
        self.entries[self.name(child)] = Entry(uid_of(stored), mark)
        if mark and memory.get(_slot(child), {}).get("mark") != mark:
            memory[_slot(child)] = {"mark": mark, "manifest": child.obj}

    def keep_only(self, wanted: Mapping[Any, Child]) -> None:
        names, memory = set(map(self.name, wanted.values())), self._ctx._access.memory
        for name in self.entries.keys() - names:
            del self.entries[name]
            sort, namespace, own = (*name.split("/", 2), "", "")[:3]
            memory.pop(Key(namespace or self._ctx.key.namespace, own, sort), None)

    async def write(self) -> None:
        ctx, before = self._ctx, self._steps.get(self._step, {})
        if self.entries == before or not ctx._access.keeps_records or ctx.kind.cluster != LOCAL:
            return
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


def _mark(child: Child, stored: Json) -> str:
    """Whoever reads the owner could test guesses against a digest of a Secret's values. Its version tells nothing."""
    given = is_secret(child.kind) and any(isinstance(each, str) for each in (child.obj.get("data") or {}).values())
    return f"{_BY_VERSION}{version_of(stored)}" if given else _digest(child)


def _digest(child: Child) -> str:
    return digest(plain(filled(child.obj, None, placeholder)), 10)


def _sort(kind: Kind) -> str:
    return kind.resource if kind.cluster == LOCAL else f"{kind.cluster}:{kind.resource}"


def _slot(child: Child) -> Key:
    return Key.of(child.obj)._replace(kind=_sort(child.kind))
