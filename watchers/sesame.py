"""Sesames, and the eleven kinds of their children.

Children are not selected by their owner labels: a foreign object with a child's name has to be seen, or its place would
look empty for ever. A kind with one fixed name is selected by that name. Of other objects, only the identity is kept.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from activities.sesame.ownership import BY_OWNER, BY_TARGET, NAMES, owner_of, target_for, target_of
from perdure import Json, Key, Kind, View, Watch, dig
from perdure.apis.builtin import NAMESPACE
from perdure.apis.sesame import SESAME


def _naming(view: View, target: str | None) -> Iterator[Key]:
    return map(Key.of, view.find(BY_TARGET, target))


def _sesame_wakes(view: View, sesame: Json) -> Iterator[Key]:
    """Those that want the target it names, or one that it still holds."""
    key = Key.of(sesame)
    held = {target_for(kind, child) for kind, index in BY_OWNER.items() for child in view.find(index, key)}
    for target in held | {target_of(sesame)}:
        yield from _naming(view, target)


def _child_wakes(kind: Kind, view: View, obj: Json) -> Iterator[Key]:
    if target := target_for(kind, obj):
        yield from _naming(view, target)
        if owner := owner_of(obj):
            yield owner


def _trim(kind: Kind, obj: Json) -> Json:
    if not target_for(kind, obj):
        return {}
    # Only these parts of a status are read, so the churn of a rollout does not even cause a rehearsal.
    status = {name: dig(obj, "status", name) for name in ("availableReplicas", "numberAvailable")}
    conditions = dig(obj, "status", "conditions") or ()
    status["conditions"] = [each for each in conditions if each.get("type") in ("Available", "Failed")]
    kept = {name: value for name, value in obj.items() if name != "status"} if owner_of(obj) else {}
    return {**kept, "status": status} if any(status.values()) else kept


def _children(kind: Kind) -> Watch:
    names = NAMES[kind] if kind.namespaced else []
    return Watch(
        kind,
        wakes=partial(_child_wakes, kind),
        indexes=[BY_OWNER[kind]] if kind in BY_OWNER else [],
        name=names[0] if len(names) == 1 else "",
        trim=partial(_trim, kind),
        writes=True,
    )


WATCHES = (Watch(SESAME, wakes=_sesame_wakes, indexes=[BY_TARGET]), *map(_children, (NAMESPACE, *NAMES)))
