"""Remembers the records that this process has seen an object lose.

A run writes its record from a workflow of its own. The copy in the object's workflow follows a moment later, and a
`kubectl replace` in that moment would otherwise have the older copy put back.
"""

from __future__ import annotations

from perdure.base.recent import Recent
from perdure.durable.messages import Records
from perdure.engine import records
from perdure.objects.fields import annotations_of
from perdure.objects.kind import Json, Key, Kind
from perdure.sdk.controller import Controller


class Witness:
    """It listens to the watch of a controller's own kind."""

    def __init__(self, controller: Controller) -> None:
        self.lost: dict[Key, Records] = {}
        self.vouched: Recent[str, None] = Recent(20_000)
        """The uids whose workflow has been asked, since the loss may be from before this process began to watch."""
        self._controller = controller

    def newer(self, key: Key, kept: Records | None) -> Records | None:
        return self.lost[key].or_newer(kept) if key in self.lost else kept

    def tell(self, obj: Json, known: Records | None) -> None:
        key = Key.of(obj)
        true = records.true_records(self._controller, obj, self.newer(key, known))
        if true and true.revision and records.out_of_order(self._controller, obj, true):
            self.lost[key] = true
        else:
            self.lost.pop(key, None)

    def changed(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if old and not new:
            self.lost.pop(Key.of(old), None)
        elif old and new and annotations_of(old) != annotations_of(new):
            self.tell(new, records.records_on(self._controller, old))

    def listed(self, kind: Kind) -> None:
        pass
