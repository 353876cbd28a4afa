"""Works out what an object should become: we set, repair and remove what our manifest says, and nothing else.

It merges three things: what is wanted, what is stored, and the shape of what was wanted the last time.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from perdure.base.digest import digest
from perdure.objects import defaults
from perdure.objects.kind import Json
from perdure.objects.layout import KEYED_BY_RULE, UNKNOWN, Layout
from perdure.objects.managers import Managers
from perdure.objects.patches import Exactly, difference, plain
from perdure.objects.shapes import folded, outline, shape

_FORGOTTEN = "?"  # in place of a shape: only `managedFields` can tell what was ours
_NO_ITEMS = outline([])
_MOST_MARKS = 200


def mark(*sent_and_stored: object, length: int = 8) -> str:
    """Stands for "the server stored this otherwise". While neither side changes, it is not written again."""
    return digest(sent_and_stored, length)


def merged(wanted: Json, stored: Json, layout: Layout = UNKNOWN) -> Json:
    """`stored` with all that is wanted, for a controller that keeps no note of its last manifest."""
    return Merge(wanted, stored, layout=layout).result


class _Place(NamedTuple):
    layout: Layout
    managers: Managers
    path: str = ""
    name: str = ""

    def of(self, name: str) -> _Place:
        managers = self.managers if self.layout.atomic else self.managers.field(name)
        return _Place(self.layout.of(name), managers, f"{self.path}.{name}".lstrip("."), name)

    def item(self, managers: Managers, key: str, item: Json) -> _Place:
        label = next((item[name] for name in ("name", *self.layout.keys) if item.get(name)), "")
        return _Place(self.layout.item, managers, f"{self.path}[{label}]", key)


class Merge:
    """`before` is the shape of the last manifest. A difference whose mark is `accepted` is none.

    In a list that is keyed by rule alone, `managedFields` gives every item to the last writer. So the items of other
    programs are collected in `guests`, by which a later merge tells them from one that kubectl has added.
    """

    def __init__(
        self,
        wanted: Json,
        stored: Json,
        before: Any = None,
        *,
        layout: Layout = UNKNOWN,
        managers: Managers = Managers(),  # noqa: B008
        accepted: Collection[str] = (),
        guests: set[str] | None = None,
    ) -> None:
        self._accepted, self._pod = set(accepted), layout.name == "Pod"
        self._guests = set() if guests is None else guests
        self._run(wanted, stored, before, _Place(layout, managers))
        if len(self.unmet) > _MOST_MARKS and mark(*sorted(self.unmet)) in self._accepted:
            self._accepted.update(self.unmet)
            self._run(wanted, stored, before, _Place(layout, managers))

    def _run(self, wanted: Json, stored: Json, before: Any, at: _Place) -> None:
        self.unmet: dict[str, str] = {}
        """The paths of what is not stored as it is wanted, by their marks."""
        self._excused: set[str] = set()
        self.removes = False
        """Something goes because it has left the manifest."""
        self.presumes = False
        """The result might be another if our own entry of the `managedFields` were known."""
        self.result = self._mapping(wanted, stored, before, at)

    def marks(self, *, accepting: bool = False) -> list[str]:
        """Those that still excuse something. When `accepting`, also those of what is unmet."""
        marks = sorted(self._excused.union(self.unmet if accepting else ()))
        return marks if len(marks) <= _MOST_MARKS else [mark(*marks)]

    def _value(self, want: Any, have: Any, was: Any, at: _Place) -> Any:
        if want == have or (have is None and _is_dropped(want, at.layout)):
            return have
        if not isinstance(want, Exactly):
            if isinstance(want, dict) and isinstance(have, dict):
                return self._mapping(want, have, was, at)
            if at.layout.is_keyed(want) and at.layout.is_keyed(have):
                return have if self._excused_as_a_whole(want, have, at) else self._items(want, have, was, at)
            if want == [] and was in (None, _NO_ITEMS) and not at.managers.touched_by("kubectl"):
                return have
        return self._whole(want, have, was, at)

    def _whole(self, want: Any, have: Any, was: Any, at: _Place) -> Any:
        """What a list's items have beyond ours is the server's defaults, unless it was ours or someone else wrote."""
        reshaped = isinstance(want, list) and was not in (None, outline(want))
        meddled = isinstance(want, list) and at.managers.touched_by("kubectl", "program")
        if _covers(have, want, at.layout) and not (reshaped or meddled):
            return have
        if self._excuses(at, want, have):
            return have
        self.removes |= reshaped and bool(have)
        return plain(want)

    def _mapping(self, want: Json, have: Json, was: Any, at: _Place) -> Json:
        if isinstance(was, str):
            was = _unfolded(was, at.layout, want, have) or dict.fromkeys(have, _FORGOTTEN)
        was, result = was if isinstance(was, dict) else {}, dict(have)
        for name in was:
            if want.get(name) is None and have.get(name) is not None:
                _keep(result, name, self._without(result.pop(name), was[name], at.of(name)))
        for name, item in want.items():
            if item is not None and item != have.get(name):
                _keep(result, name, self._value(item, have.get(name), was.get(name), at.of(name)))

        def is_theirs(name: str) -> bool:
            return at.of(name).managers.touched_by("kubectl", "program")

        return defaults.cleared(at.layout, defaults.Change(want, have, result), is_theirs, pod=self._pod)

    def _without(self, have: Any, was: Any, at: _Place) -> Any:
        """What stays of a field that has left the manifest."""
        if isinstance(have, dict) and was != 1:
            left = self._mapping({}, have, was, at)
            if self._is_shared(left, at):
                return left
        elif was == _NO_ITEMS:
            return have
        elif at.layout.is_keyed(have) and was != 1:
            if left_items := self._items(None, have, was, at):
                return left_items
            left = {} if have else have
        else:
            left = have
        if was == _FORGOTTEN and left == have and not self._presumed(at):
            return have
        self.removes = True
        return None

    def _is_shared(self, left: Json, at: _Place) -> bool:
        """Whether what is left of a mapping is more than the defaults that came with our keys."""
        if not (left and defaults.can_stand(at.layout, left)):
            return False

        def is_theirs(name: str) -> bool:
            if name not in at.layout.fields or (left[name] and at.layout.of(name).is_keyed(left[name])):
                return True
            if isinstance(left[name], dict) and left[name]:
                return self._is_shared(left[name], at.of(name))
            return not self._presumed(at.of(name))

        return any(map(is_theirs, left))

    def _items(self, want: list[Json] | None, have: list[Json], was: Any, at: _Place) -> list[Json]:
        wanted, stored, managers = at.layout.by_key(want or ()), at.layout.by_key(have), at.managers.items(at.layout)
        was = _items_before(was, wanted, stored, at) if isinstance(was, str) else was if isinstance(was, dict) else {}
        items: dict[str, Json] = {}
        for key, item in (stored | wanted).items():
            place = at.item(managers(item), key, item)
            if key in wanted:
                _keep(items, key, self._value(item, stored.get(key), was.get(key), place))
            elif key in was and (was[key] != _FORGOTTEN or self._presumed(place)):
                self.removes = True
            elif want is None or not self._intrudes(item, wanted, at, place) or self._excuses(place, None, item):
                items[key] = item
        ours, present = [key for key in wanted if key in items], [key for key in stored if key in wanted]
        due = [key for key in ours if key in stored]
        if due != present and self._excuses(at, due, present):
            ours = [*present, *(key for key in ours if key not in stored)]
        return [items[key] for key in _in_order(ours, list(stored), items)]

    def _intrudes(self, item: Json, wanted: dict[str, Json], at: _Place, place: _Place) -> bool:
        """Whether an item that was never ours has to go."""
        if at.layout.closed or at.layout.key_of(item) in wanted:
            return True
        if any(defaults.collide(place.layout, ours, item) for ours in wanted.values()):
            return True
        by_hand = place.managers.made_by("kubectl") and not place.managers.made_by("program")
        if at.name not in KEYED_BY_RULE:
            return by_hand
        if not by_hand:
            self._guests.add(at.path + place.name)
        return at.path + place.name not in self._guests and not self._pod  # a Pod cannot lose a toleration

    def _presumed(self, at: _Place) -> bool:
        self.presumes |= at.managers.presumably_ours and not at.managers.complete
        return at.managers.presumably_ours

    def _excuses(self, at: _Place, want: object, have: object) -> bool:
        if (found := mark(at.name, want, have)) in self._accepted:
            self._excused.add(found)
            return True
        self.unmet[found] = at.path
        return False

    def _excused_as_a_whole(self, want: list[Json], have: list[Json], at: _Place) -> bool:
        """The first release marked a whole list, to which other programs may have added since."""
        if not self._accepted:
            return False
        found = self._accepted & {mark(at.name, want, each) for each in (have, _before_others(have, at))}
        self._excused |= found
        return bool(found)


def _keep(mapping: Json, name: str, value: object) -> None:
    if value is not None:
        mapping[name] = value


def _unfolded(was: str, layout: Layout, *candidates: Any) -> Any:
    """The shape that a digest stands for, if it is that of one of these."""
    return next((found for each in candidates if folded(found := shape(each, layout)) == was), None)


def _items_before(was: str, wanted: dict[str, Json], stored: dict[str, Json], at: _Place) -> Any:
    """The shapes of our items, from no more than a digest."""
    want, have = list(wanted.values()), list(stored.values())
    if was == _NO_ITEMS:
        return {}
    if was == outline(want) and wanted.keys() <= stored.keys():
        return {key: outline(item) for key, item in wanted.items()}
    if at.name in KEYED_BY_RULE:  # these get no defaults, and others as a rule add at the end
        for length in range(len(have), 0, -1):
            first = at.layout.by_key(have[:length])
            if was == outline(have[:length]) and wanted.keys() & stored.keys() <= first.keys():
                return {key: outline(item) for key, item in first.items()}
    return _unfolded(was, at.layout, want, have) or dict.fromkeys(stored, _FORGOTTEN)


def _in_order(ours: list[str], stored: list[str], kept: Collection[str]) -> list[str]:
    """Ours take our order among their own places, and a new one follows its predecessor. Others' stay put."""
    mine, old = set(ours), set(stored)
    runs: list[list[str]] = [[]]
    for key in ours:
        if key in old:
            runs.append([])
        runs[-1].append(key)
    leading, turns, order = runs[0], iter(runs[1:]), []
    for key in stored:
        if key in mine or key not in kept:
            order += leading + (next(turns) if key in mine else [])
            leading = []
        else:
            order.append(key)
    return order + leading


def _before_others(have: Any, at: _Place) -> Any:
    """Without what other programs have added."""
    if not at.managers.touched_by("program"):
        return have
    if isinstance(have, dict) and not at.layout.atomic:
        parts = {name: _before_others(value, at.of(name)) for name, value in have.items()}
        left: Any = {name: value for name, value in parts.items() if value is not None}
    elif at.layout.is_keyed(have):
        managers = at.managers.items(at.layout)
        places = [(item, at.item(managers(item), "", item)) for item in have]
        left = [_before_others(item, place) for item, place in places if not place.managers.made_by("program")]
    else:
        return None
    return left if left or not at.managers.made_by("program") else None


def _is_dropped(want: Any, layout: Layout) -> bool:
    return want == [] or (layout.drops_empty and plain(want) == {})


def _covers(have: Any, want: Any, layout: Layout) -> bool:
    if isinstance(want, dict) and isinstance(have, dict):
        if isinstance(want, Exactly):
            return not difference(have, want, exact=True)
        return all(item is None or _covers(have.get(name), item, layout.of(name)) for name, item in want.items())
    if isinstance(want, list) and isinstance(have, list):
        return len(have) == len(want) and all(_covers(*pair, layout.item) for pair in zip(have, want, strict=True))
    return bool(have == want or (have is None and _is_dropped(want, layout)))
