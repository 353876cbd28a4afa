"""Notes of DNS writes that the cloud may still apply.

A request that timed out, or whose sender died, cannot be called back. So each write is noted before it is sent, and
the note stays until the write is known to be over or can no longer be accepted. Whichever object carries a note
looks after that name: the APIScheme or, once that has gone, its Service.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from activities.apischeme.cloud import AtName, Balancer, Cloud, CloudError, Unanswered
from activities.apischeme.rules import is_dns_name
from activities.apischeme.settings import SchemeContext
from perdure import Json, annotations_of

UNCONFIRMED = "perdure.io/unconfirmed-dns"

# A note covers the sends of this long. Each change of it wakes the APIScheme, so a retry must be able to use it again.
_REUSE = timedelta(minutes=5)


class Note(BaseModel, frozen=True):
    name: str
    zone: str
    targets: tuple[str, ...]
    alias_zone: str = ""
    until: AwareDatetime
    id: str = ""
    """Set while at most one request can be under way, so that the record's arrival ends the doubt."""

    def has_landed(self, cloud: Cloud, seen: AtName) -> bool:
        return bool(self.id) and cloud.is_right(seen.a, Balancer(self.targets, self.alias_zone))

    def is_answered(self) -> bool:
        return self.id in _answered


_NOTES = TypeAdapter(list[Note])

# The notes of this process under which no request is under way. To forget one only makes its name be watched longer.
_answered: set[str] = set()


def notes_of(carrier: Json) -> list[Note]:
    try:
        notes = _NOTES.validate_json(annotations_of(carrier).get(UNCONFIRMED) or "[]")
    except ValidationError:
        return []
    return [note for note in notes if is_dns_name(note.name)]


def with_notes(notes: Iterable[Note]) -> Json:
    """Notes of one record become one, which only time ends."""
    merged: dict[tuple[str, str], Note] = {}
    for note in notes:
        other = merged.setdefault((note.name, note.zone), note)
        if other != note:
            targets, until = tuple(sorted({*note.targets, *other.targets})), max(note.until, other.until)
            merged[note.name, note.zone] = Note(name=note.name, zone=note.zone, targets=targets, until=until)
    text = _NOTES.dump_json(list(merged.values()), exclude_defaults=True).decode()
    return {"metadata": {"annotations": {UNCONFIRMED: text if merged else None}}}


async def write(ctx: SchemeContext, cloud: Cloud, name: str, seen: AtName, balancer: Balancer, change: str) -> None:
    """Points a record at the balancer, under a note."""
    window = timedelta(seconds=ctx.settings.dns_write_window or cloud.write_window)
    note = await _note(ctx, name, seen.zone.id, balancer, window)

    def covered() -> bool:
        return ctx.active() and datetime.now(UTC) + window <= note.until

    def send() -> None:
        _answered.discard(note.id)
        try:
            cloud.write(seen, balancer, covered)
        except CloudError as error:
            if not isinstance(error, Unanswered):
                _answer(note)
            raise
        _answer(note)

    await ctx.act(change, send)
    if note.is_answered():
        await ctx.update(ctx.kind, ctx.raw, with_notes(each for each in notes_of(ctx.raw) if each != note))
        _answered.discard(note.id)


async def _note(ctx: SchemeContext, name: str, zone: str, balancer: Balancer, window: timedelta) -> Note:
    """The note that covers a write which is sent now."""
    notes, reuse, now = notes_of(ctx.raw), min(window, _REUSE), datetime.now(UTC)
    old = next((each for each in notes if (each.name, each.zone) == (name, zone)), None)
    until = old.until if old and old.until >= now + window + reuse / 2 else now + window + reuse
    if old and not old.is_answered():
        note = Note(name=name, zone=zone, targets=tuple(sorted({*old.targets, *balancer.targets})), until=until)
    else:
        own = old.id if old else secrets.token_hex(8)
        note = Note(name=name, zone=zone, targets=balancer.targets, alias_zone=balancer.alias_zone, until=until, id=own)
    await ctx.update(ctx.kind, ctx.raw, with_notes([note if each is old else each for each in notes] + [note]))
    _answer(note)  # so far nothing was sent under it
    return note


def _answer(note: Note) -> None:
    if note.id:
        _answered.add(note.id)
