"""What this replica knows of a controller's open workflows."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping

from perdure.base.recent import Recent
from perdure.durable.messages import Phase
from perdure.objects.kind import Key

Gist = tuple[Phase, str, str, bool]

_LIST_LAG = 2  # Temporal's lists are only eventually consistent


class Roster:
    def __init__(self) -> None:
        self.open: dict[Key, Gist | None] = {}
        """Where each stands, or None if it was woken and the outcome is not known here."""
        self.listed = asyncio.Event()
        self._noted: Recent[Key, float] = Recent(5000)

    def phase(self, key: Key) -> Phase | None:
        gist = self.open.get(key)
        return gist[0] if gist else None

    def note(self, key: Key, gist: Gist | None) -> None:
        self._noted[key] = time.monotonic()
        if gist and gist[0] == "Gone":
            self.open.pop(key, None)
        else:
            self.open[key] = gist

    def replace(self, found: Mapping[Key, Gist | None], began: float) -> bool:
        """Takes Temporal's list, except for what has happened here since. False if the two disagree on that."""
        fresh = {key for key, noted in self._noted.items() if noted > began - _LIST_LAG}
        agreed = all((key in found) == (key in self.open) for key in fresh)
        kept = {key: self.open[key] for key in fresh if key in self.open}
        self.open = {key: gist for key, gist in found.items() if key not in fresh} | kept
        self.listed.set()
        return agreed
