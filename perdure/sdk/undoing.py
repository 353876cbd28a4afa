"""What an effect has left on its object, and how that is taken back."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Literal

import orjson
from pydantic import BaseModel, TypeAdapter, ValidationError
from typing_extensions import TypeVar

from perdure.base.digest import digest
from perdure.base.errors import Refused, UsageError
from perdure.base.redaction import disclose
from perdure.objects.fields import annotations_of, switched_on, terminating
from perdure.objects.kind import Json, Key
from perdure.objects.model import Model
from perdure.objects.names import RETAIN, by_hand, is_label
from perdure.sdk import records, slips
from perdure.sdk.access import Aftermath
from perdure.sdk.adoption import LONGEST_ID
from perdure.sdk.context import Context
from perdure.sdk.controller import Controller
from perdure.sdk.functions import Source, ask, noting, require_source
from perdure.sdk.limits import Limit
from perdure.sdk.signatures import require_parameters
from perdure.sdk.steps import Step

T_co = TypeVar("T_co", default=Any, covariant=True)
I_co = TypeVar("I_co", default=Any, covariant=True)
T = TypeVar("T")

_GRACE = 10  # for a first call, whose id would be lost if it were cut off


@dataclass(frozen=True)
class Effect(Generic[T_co, I_co]):
    """What an effect's function, and its `undo`, are asked to do: `Effect[TheRecord, TheInputs]`."""

    record: T_co
    """Which outside thing. In `undo`, it is the one that was stored, which the object's editors can change."""
    inputs: I_co
    """What that thing should be like. None in `undo`."""
    key: str
    """An idempotency key: 32 hex digits that are the same in every attempt at this change, and in no other."""
    external_id: str = ""
    """The id that the outside system chose, once a call has returned it in `Made`."""


@dataclass(frozen=True)
class Made:
    """What an effect's function can return: the id that the outside system chose, and fields for the status."""

    external_id: str = ""
    status: Json | Model | None = None


Change = Callable[
    [Context[Any, Any], Effect[T, Any]], Awaitable[Made | Json | Model | None] | Made | Json | Model | None
]


class Entry(BaseModel, frozen=True, defer_build=True):
    """What the annotation holds. It outlives a release, so a new field needs a default."""

    record: Any
    state: Literal["begun", "done", "undoing"]
    key: str
    inputs: str
    """A digest."""
    uid: str
    """A copy of the object has the annotation too, and must not undo what the original made."""
    secrets: str = ""
    """A digest of the inputs' `SecretStr` values, under a key that only a reader of their Secrets has."""
    spec: str = ""
    """A digest of the spec that last gave this record, unless that is `inputs`. "-" if it depends on more."""
    held: bool = False
    """A release has given another record for the same spec."""
    external_id: str = ""
    object: str = ""
    """NAMESPACE/NAME, beside an external id: under that name, an object with another uid has been restored."""
    adopted: str = ""
    """The id that the annotation has given, which counts once, and not for a copy."""

    def text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    def naming(self, external_id: str, key: Key) -> Entry:
        """With the id that a call for this object has returned, if any."""
        return self.model_copy(update={"external_id": external_id, "object": str(key)}) if external_id else self

    @property
    def shown(self) -> str:
        return orjson.dumps(self.record).decode()

    @classmethod
    def stored_for(cls, obj: Json, key: str) -> bool:
        try:
            return bool(cls.model_validate_json(annotations_of(obj)[key]).uid == obj["metadata"]["uid"])
        except ValidationError:
            return False


@dataclass(frozen=True, eq=False)
class _UndoStep(Step):
    names: Sequence[str] = field(kw_only=True)


@dataclass(frozen=True)
class Trace:
    """What an effect has left, and how to take it back. The first of `names` is the present one."""

    names: tuple[str, ...]
    undo: Change[Any]
    adapter: TypeAdapter[Any]
    retain: Source[bool] | None

    def step(self, long: bool, limit: Limit | None) -> Step:
        require_parameters(f"step {self.names[0]}: `undo`", self.undo, "the context", "an Effect")
        if self.retain is not None:
            require_source(f"step {self.names[0]}: `retain`", self.retain)
        if odd := [name for name in self.names if not is_label(name)]:
            raise UsageError(f"a step cannot be named {odd[0]!r}: use lower-case words with hyphens")
        return _UndoStep(f"undo-{self.names[0]}", self._delete, remote=True, long=long, limit=limit, names=self.names)

    def key(self, ctx: Context[Any, Any]) -> str:
        return records.step_key(ctx.controller, self.names[0])

    async def entry(self, ctx: Context[Any, Any]) -> Entry | None:
        """This object's. One that stands under a former name is moved first."""
        for key, entry in self._entries(ctx):
            if entry.uid == ctx.raw["metadata"]["uid"]:
                if key != self.key(ctx):
                    await records.write(ctx, {key: None, self.key(ctx): annotations_of(ctx.raw)[key]})
                return entry
        return None

    def inherited(self, ctx: Context[Any, Any]) -> Entry | None:
        """That of the object which this one was copied or restored from."""
        return next((entry for _, entry in self._entries(ctx) if entry.uid != ctx.raw["metadata"]["uid"]), None)

    def restored(self, ctx: Context[Any, Any]) -> Entry | None:
        """The inherited entry, if its thing is now this object's."""
        entry = self.inherited(ctx)
        return entry if entry and entry.object == str(ctx.key) and entry.state != "undoing" else None

    async def retained(self, ctx: Context[Any, Any]) -> bool:
        return switched_on(ctx.raw, RETAIN) or bool(self.retain and await ask(self.retain, ctx))

    def read(self, ctx: Context[Any, Any], entry: Entry) -> object:
        try:
            return self.adapter.validate_json(orjson.dumps(entry.record))
        except ValidationError:
            raise _unreadable(ctx, f"the record in the annotation {self.key(ctx)}") from None

    async def write(self, ctx: Context[Any, Any], entry: Entry | None) -> None:
        await records.write(ctx, {self.key(ctx): entry.text() if entry else None})

    async def take_back(self, ctx: Context[Any, Any], entry: Entry) -> None:
        """Undoes the thing, or leaves it behind if it is to be retained. The caller then replaces the entry."""
        if await self.retained(ctx):
            known_as = f", with the id {entry.external_id}," if entry.external_id else ""
            return await ctx.event("Retained", f"what {self.names[0]} has made for {entry.shown}{known_as} is kept")
        task = self._undoing(ctx, entry)
        # Noted first: if the old record were wanted again after a crash, it must not still count as done.
        await self.write(ctx, entry := entry.model_copy(update={"state": "undoing"}))
        # An edit during the call has the step start again. If that repeated the call, steady edits would starve it.
        if ctx._access.memory.get(self._undone) != self._moment(ctx, entry):
            await self.call(ctx, f"undo {self.names[0]}", self.undo, entry, task)
        return None

    async def call(self, ctx: Context[Any, Any], what: str, change: Change[Any], entry: Entry, task: Effect) -> Made:
        results: list[object] = []
        disclose(entry.shown)  # the object shows it from now on, whatever a Secret holds too
        grace = _GRACE if entry.state == "begun" and not entry.external_id else 0
        aftermath = Aftermath(partial(self._settle, ctx, entry, results), grace)
        slips.require_no_idle_calls(change)
        await ctx._access.act(calling(results, change, ctx, task), f"{what} for {entry.shown}", aftermath)
        if results:  # not in a preview
            slips.require_no_error(change, results[0])
            ctx._review(change)
            if entry.state == "undoing":
                ctx._access.memory[self._undone] = self._moment(ctx, entry)
            await self._refresh(ctx, entry)
        return _made(results)

    @property
    def _undone(self) -> Key:
        return Key("", self.names[0], "undone")

    def _moment(self, ctx: Context[Any, Any], entry: Entry) -> Json:
        """A key can come back once its entry has been removed, but not with the same revision of the records."""
        return {"key": entry.key, "revision": annotations_of(ctx.raw).get(records.revision_key(ctx.controller))}

    def _entries(self, ctx: Context[Any, Any]) -> Iterator[tuple[str, Entry]]:
        for key in (records.step_key(ctx.controller, name) for name in self.names):
            if entry := _entry_on(ctx, ctx.raw, key):
                yield key, entry

    async def _delete(self, ctx: Context[Any, Any]) -> None:
        if ctx.deleting and not await self.entry(ctx) and (restored := self.restored(ctx)):
            await self.write(ctx, restored.model_copy(update={"uid": ctx.raw["metadata"]["uid"]}))
        for _ in self.names:  # each may have a record
            if ctx.deleting and (entry := await self.entry(ctx)):
                await self.take_back(ctx, entry)
                await self.write(ctx, None)

    def _undoing(self, ctx: Context[Any, Any], entry: Entry) -> Effect:
        return Effect(self.read(ctx, entry), None, digest(entry.key, 32), entry.external_id)

    async def _refresh(self, ctx: Context[Any, Any], entry: Entry) -> None:
        """The object may have changed during the call, and a write that is refused would have the call repeated."""
        fresh = await ctx.get(ctx.kind, ctx.key.name, live=True)
        if fresh and fresh["metadata"]["uid"] == entry.uid:
            key = self.key(ctx)
            if annotations_of(fresh).get(key) in (None, annotations_of(ctx.raw).get(key)):
                ctx.raw = fresh

    async def _settle(self, ctx: Context[Any, Any], entry: Entry, results: list[object], late: bool) -> None:
        """Notes a new id, which only this process knows. If the call was `late`, another replica may have gone on."""
        new_id = _made(results).external_id if entry.state == "begun" else ""
        if not late and new_id in ("", entry.external_id):
            return
        ended = entry.naming(new_id, ctx.key)
        live = await ctx.get(ctx.kind, ctx.key.name, live=True)
        now = live and _entry_on(ctx, live, self.key(ctx))
        ours = live and live["metadata"]["uid"] == entry.uid
        if live and ours and (now == entry or not (now or late)):
            await self._put(ctx, live, ended)
        elif late and live and now and now.state != "undoing" and self._same_thing(ctx, now, ended):
            if now.key != entry.key and now.state == "done":
                again = {"state": "begun", "key": digest([now.key, entry.key], 32)}
                now = now.model_copy(update=again)
            await self._put(ctx, live, now.naming(new_id, ctx.key))
        elif late and entry.state != "undoing" and (now or live is None or terminating(live)):
            if not await self.retained(ctx):
                await ctx.probe(calling([], self.undo, ctx, self._undoing(ctx, ended)))
        elif new_id:
            ctx.warn(f"{self.names[0]} has made {new_id} for {entry.shown}, which the object can no longer note")

    def _same_thing(self, ctx: Context[Any, Any], one: Entry, other: Entry) -> bool:
        return one.external_id in ("", other.external_id) and self.read(ctx, one) == self.read(ctx, other)

    async def _put(self, ctx: Context[Any, Any], live: Json, entry: Entry) -> None:
        await ctx.update(ctx.kind, live, {"metadata": {"annotations": {self.key(ctx): entry.text()}}})


def _made(results: list[object]) -> Made:
    result = next(iter(results), None)
    if not isinstance(result, Made):
        return Made(
            status=dict(result) if isinstance(result, Mapping) else result if isinstance(result, Model) else None
        )
    external_id = "" if result.external_id is None else str(result.external_id)  # a client may give a number
    if len(external_id) > LONGEST_ID:
        raise Refused(f"an external id may have {LONGEST_ID} characters at most", reason="InvalidEffect")
    return Made(external_id, result.status)


def declared_keys(controller: Controller) -> set[str]:
    """The annotations whose records this release can undo."""
    steps = (step for stage in controller.workflow.delete for step in stage.steps if isinstance(step, _UndoStep))
    return {records.step_key(controller, name) for step in steps for name in step.names}


def effect_names(controller: Controller) -> set[str]:
    return {step.names[0] for step in controller.workflow.steps.values() if isinstance(step, _UndoStep)}


def strays(controller: Controller, obj: Json) -> list[str]:
    """The annotations that name something which an effect has made for this object, and no step can undo."""
    keys = {key for key in annotations_of(obj) if records.is_steps(controller, key)}
    return sorted(key for key in keys and keys - declared_keys(controller) if Entry.stored_for(obj, key))


def require_no_strays(ctx: Context[Any, Any]) -> None:
    if keys := strays(ctx.controller, ctx.raw):
        raise Refused(
            f"the record {', '.join(keys)} is of an effect that this release does not have. Name that effect in "
            "`formerly` or `undo_only`; or clean up by hand what the annotation names, and remove it",
            reason="UnknownRecord",
        )


def _entry_on(ctx: Context[Any, Any], obj: Json, key: str) -> Entry | None:
    try:
        return None if (text := annotations_of(obj).get(key)) is None else Entry.model_validate_json(text)
    except ValidationError:
        raise _unreadable(ctx, f"the annotation {key}") from None


def calling(results: list[object], change: Change[Any], ctx: Context[Any, Any], task: Effect) -> Callable[[], object]:
    return noting(results, change, _Scoped(ctx, task.key), task)


class _Scoped(Context[Any, Any]):
    """The context, with the progress of one change: that of a change with other inputs would skip work."""

    def __init__(self, ctx: Context[Any, Any], key: str) -> None:
        vars(self).update(vars(ctx))
        self._scope = self._idempotency_key = key

    @property
    def progress(self) -> Any:
        saved = super().progress
        return saved.get(self._scope) if isinstance(saved, dict) else None

    def heartbeat(self, progress: Any) -> None:
        super().heartbeat({self._scope: progress})


def _unreadable(ctx: Context[Any, Any], what: str) -> Refused:
    way_out = f"mend it, or remove it and clean up by hand what it names; {by_hand(ctx.controller.name)}"
    return Refused(f"{what} cannot be read: {way_out}", reason="InvalidRecord")
