"""What a controller watches, and the view of the cache that decides whom an event wakes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Protocol

from typing_extensions import TypeVar

from perdure.objects.index import Index
from perdure.objects.kind import Json, Key, Kind
from perdure.objects.resource import Resource
from perdure.sdk.settings import Settings

S_co = TypeVar("S_co", bound=Settings, default=Settings, covariant=True)


class View(Protocol[S_co]):
    """The cache as it is now. Objects are shared: never change one. A kind that is not synced yet looks empty."""

    @property
    def settings(self) -> S_co: ...

    def get(self, kind: Kind, name: str, namespace: str = "") -> Json | None: ...

    def find(self, index: Index, value: Hashable) -> list[Json]:
        """The objects filed under `value`, by namespace and name."""

    def all(self, kind: Kind) -> list[Json]:
        """Every object of a kind. This scans, so it is for gauges and rare events."""


@dataclass(frozen=True)
class Watch:
    """Keeps a kind, or that of a `Resource` class, in the cache, where steps read it.

    `wakes` names the workflows that an object concerns. It is called with the object as it was and as it is, and may
    name too many: those with nothing to do are not woken. An object of the controller's own kind always wakes itself.

    `namespace`, `name` and `labels` narrow the watch; a label whose value is None need only exist. `trim` returns the
    part of an object that is worth keeping. `writes` says that steps create, change and delete such objects. An
    `optional` kind counts as empty while its CRD is not installed.
    """

    kind: Kind | type[Resource]
    _: KW_ONLY
    wakes: Callable[[View[Any], Json], Iterable[Key]] | None = None
    indexes: Sequence[Index] = ()
    namespace: str | Callable[[Any], str] = ""
    name: str = ""
    labels: Mapping[str, str | None] = field(default_factory=dict)
    trim: Callable[[Json], Json] | None = None
    writes: bool = False
    optional: bool = False


def apart(one: Watch, other: Watch) -> tuple[Watch, ...]:
    """Both watches, or a single one if the first holds all that the second does."""
    wide = one.namespace in ("", other.namespace) and one.name in ("", other.name) and one.trim in (None, other.trim)
    return (joined(one, other),) if wide and one.labels.items() <= other.labels.items() else (one, other)


def joined(one: Watch, other: Watch) -> Watch:
    """A watch of the same kind that holds all that either holds, and wakes all that either wakes."""
    if one == other:
        return one
    wakers = [each.wakes for each in (one, other) if each.wakes]
    return Watch(
        one.kind,
        wakes=lambda view, obj: [key for wakes in wakers for key in wakes(view, obj)],
        indexes=list(dict.fromkeys((*one.indexes, *other.indexes))),
        namespace=one.namespace if one.namespace == other.namespace else "",
        name=one.name if one.name == other.name else "",
        labels={key: value for key, value in one.labels.items() if (key, value) in other.labels.items()},
        trim=one.trim if one.trim == other.trim else None,
        writes=one.writes or other.writes,
        optional=one.optional and other.optional,
    )
