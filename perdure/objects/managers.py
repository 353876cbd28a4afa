"""Who has set which part of a child, going by its `managedFields`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

import orjson

from perdure.objects.fields import dig, labels_of
from perdure.objects.kind import Json
from perdure.objects.layout import Layout
from perdure.objects.names import FIELD_MANAGER, OWNER

Who = Literal["us", "kubectl", "program", "restorer"]


def thin_out(obj: Json, *, ours: bool = False) -> None:
    """Drops the `managedFields`, which are half of an object, except those that the merge of a child needs."""
    entries = obj["metadata"].pop("managedFields", None)
    if entries and OWNER in labels_of(obj):
        kept = [each for each in entries if each.get("subresource") != "status"]
        if kept := [each for each in kept if ours or each.get("manager") != FIELD_MANAGER]:
            obj["metadata"]["managedFields"] = kept


class Managers(NamedTuple):
    """Those that have set something at one place. The server's defaults count for the writer, a webhook's for none."""

    sets: tuple[tuple[Who, Json], ...] = ()
    complete: bool = False
    """Our own entry is known. The cache does not keep it."""

    @classmethod
    def of(cls, obj: Json) -> Managers:
        sets = tuple((_who(each), each.get("fieldsV1") or {}) for each in obj["metadata"].get("managedFields") or ())
        return cls(sets, any(who == "us" for who, _ in sets))

    def field(self, name: str) -> Managers:
        if not self.sets:
            return self
        return self._replace(sets=tuple((who, at[f"f:{name}"]) for who, at in self.sets if f"f:{name}" in at))

    def items(self, layout: Layout) -> Callable[[Json], Managers]:
        """Gives those of each item. A list that has no keys in the schema is its last writer's, with every item."""
        found: dict[str, list[tuple[Who, Json]]] = {}
        for who, at in self.sets:
            for name in at.keys() - {"."}:
                if name.startswith("k:"):
                    found.setdefault(layout.key_of(orjson.loads(name[2:])), []).append((who, at[name]))
        whole = [(who, at) for who, at in self.sets if not at]
        return lambda item: self._replace(sets=tuple(found.get(layout.key_of(item), whole)))

    def touched_by(self, *these: Who) -> bool:
        """Whether one of them has set this, or anything in it."""
        return any(who in these for who, _ in self.sets)

    def made_by(self, *these: Who) -> bool:
        return any(who in these and (not at or "." in at) for who, at in self.sets)

    @property
    def presumably_ours(self) -> bool:
        return not self.made_by("kubectl", "program", "restorer") and (self.touched_by("us") or not self.complete)


def _who(entry: Json) -> Who:
    manager = entry.get("manager", "")
    if manager == FIELD_MANAGER:
        return "us"
    # Whoever put our label there made the object from a backup, and so holds what was ours and others' alike.
    if entry.get("operation") == "Update" and dig(entry, "fieldsV1", "f:metadata", "f:labels", f"f:{OWNER}") == {}:
        return "restorer"
    return "kubectl" if manager.partition("-")[0].removesuffix(".exe") == "kubectl" else "program"
