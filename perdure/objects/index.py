"""Files objects under values of their own, so that finding some never scans them all."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from perdure.objects.kind import Json, Key, Kind
from perdure.objects.secrets import blame

log = logging.getLogger(__name__)


class AllOf(frozenset[Hashable]):
    """In place of one value to look up: the objects that are filed under every one of these."""


@dataclass(frozen=True, eq=False)
class Index:
    """Files each object of a watched kind under the values that `values` returns, for `find` to look up."""

    kind: Kind
    values: Callable[[Json], Iterable[Hashable]]

    def of(self, obj: Json) -> frozenset[Hashable]:
        try:
            return frozenset(self.values(obj))
        except Exception as error:  # one malformed object must not end the watch
            log.warning("cannot index %s %s: %s", self.kind.name, Key.of(obj), blame(self.kind, error))
            return frozenset()

    def files(self, obj: Json, value: Hashable) -> bool:
        """Whether a look-up of `value` would find this object."""
        return value <= self.of(obj) if isinstance(value, AllOf) else value in self.of(obj)
