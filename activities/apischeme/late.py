"""Removes a record that a late write has made under a name which is no longer published."""

from __future__ import annotations

from datetime import UTC, datetime
from functools import partial

from activities.apischeme.claims import claim_on
from activities.apischeme.cloud import Cloud
from activities.apischeme.connection import connect
from activities.apischeme.ledger import ledger_of, names_of
from activities.apischeme.records import deciding_again, delete_record
from activities.apischeme.settings import SchemeContext
from activities.apischeme.unconfirmed import UNCONFIRMED, Note, notes_of, with_notes
from perdure import Failed, Json, Refused, Waiting, annotations_of, finalizers_of, step, terminating
from perdure.apis.builtin import SERVICE
from perdure.apis.openshift import API_SCHEME

SERVICE_FINALIZER = UNCONFIRMED


@step(remote=True)
async def remove_late_records(ctx: SchemeContext) -> None:
    """The timed checks bring this step back for as long as the APIScheme has a note."""
    await ctx.update(ctx.kind, ctx.raw, with_notes(await _look(ctx)))


@step
async def hand_over_notes(ctx: SchemeContext) -> None:
    """The Service outlives the APIScheme, so the deletion has to wait only if there is none."""
    if not (notes := notes_of(ctx.raw)):
        return
    for name in names_of(ctx.raw):
        service = (await claim_on(ctx, name)).service
        if service and not terminating(service):
            await ctx.update(SERVICE, service, _carrying(service, [*notes_of(service), *notes]))
            return
    raise _waiting(ctx, notes)


@step(remote=True)
async def watch_withdrawn_names(ctx: SchemeContext) -> None:
    """The sweep of a Service that was handed notes."""
    try:
        notes = await _look(ctx)
    except Refused as error:  # a sweep has no timed check to bring it back
        raise Failed(error.message, reason=error.reason) from None
    await ctx.update(SERVICE, ctx.raw, _carrying(ctx.raw, notes))
    if notes:
        raise _waiting(ctx, notes)


async def take_over_notes(ctx: SchemeContext, service: Json | None) -> None:
    """From a Service that this APIScheme adopts, so that the Service is free to go and one object watches the name."""
    if service and carries_notes(service):
        await ctx.update(ctx.kind, ctx.raw, with_notes([*notes_of(ctx.raw), *notes_of(service)]))
        await ctx.update(SERVICE, service, _carrying(service, []))


def carries_notes(service: Json) -> bool:
    return UNCONFIRMED in annotations_of(service) or SERVICE_FINALIZER in finalizers_of(service)


async def _look(ctx: SchemeContext) -> list[Note]:
    """Looks at each noted record, and returns the notes that are still needed."""
    if not (notes := notes_of(ctx.raw)):
        return []
    cloud = await connect(ctx)
    return [note for note in notes if not await deciding_again(partial(_settle, ctx, cloud, note))]


async def _settle(ctx: SchemeContext, cloud: Cloud, note: Note) -> bool:
    """Whether the write is over. That is decided before the read, so that nothing can land after the last one."""
    expired, answered = datetime.now(UTC) > note.until, note.is_answered()
    survey = await ctx.probe(cloud.survey, cloud.platform.record_name(note.name))
    seen = next((each for each in survey.found if each.zone.id == note.zone), None)
    published = await _is_published(ctx, note.name)
    if seen and seen.a and seen.a.points_at(note.targets) and not published:
        await delete_record(ctx, cloud, seen)
    # A refused write of a published name is about to be tried again, under the same note.
    return expired or (answered and not published) or bool(seen and note.has_landed(cloud, seen))


async def _is_published(ctx: SchemeContext, name: str) -> bool:
    """Whether an APIScheme keeps the name's records right, and so mends a late write as it does any drift."""
    return any(ledger_of(each).get(name) and not terminating(each) for each in await ctx.select(API_SCHEME, live=True))


def _carrying(service: Json, notes: list[Note]) -> Json:
    finalizers = [each for each in finalizers_of(service) if notes or each != SERVICE_FINALIZER]
    if notes and SERVICE_FINALIZER not in finalizers and not terminating(service):
        finalizers.append(SERVICE_FINALIZER)
    return {"metadata": {**with_notes(notes)["metadata"], "finalizers": finalizers or None}}


def _waiting(ctx: SchemeContext, notes: list[Note]) -> Waiting:
    names, until = ", ".join(sorted({note.name for note in notes})), max(note.until for note in notes)
    return Waiting(
        f"the cloud never answered a write for {names}, and may apply it until {until:%Y-%m-%dT%H:%M:%SZ}. "
        f"To stop watching for it, remove the annotation {UNCONFIRMED}",
        reason="WriteUnconfirmed",
        after=min(ctx.settings.dns_check_interval, (until - datetime.now(UTC)).total_seconds()),
    )
