"""What an effect has left on its object, and how that is taken back."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Literal

import orjson
from pydantic import BaseModel, TypeAdapter, ValidationError
from typing_extensions import TypeVar

from perdure.base.digest import digest
from perdure.base.errors import Refused, UsageError
from perdure.objects.fields import annotations_of, terminating
from perdure.objects.kind import Json
from perdure.objects.names import is_label
from perdure.sdk import records
from perdure.sdk.context import Context
from perdure.sdk.controller import Controller
from perdure.sdk.functions import require_parameters
from perdure.sdk.steps import Step

T_co = TypeVar("T_co", default=Any, covariant=True)
I_co = TypeVar("I_co", default=Any, covariant=True)
T = TypeVar("T")


@dataclass(frozen=True)
class Effect(Generic[T_co, I_co]):
    """What an effect's function, and its `undo`, are asked to do: `Effect[TheRecord, TheInputs]`."""

    record: T_co
    """Which outside thing. In `undo`, it is the one that was stored, which the object's editors can change."""
    inputs: I_co
    """What that thing should be like. None in `undo`."""
    key: str
    """An idempotency key: 32 hex digits that are the same in every attempt at this change, and in no other."""


Change = Callable[[Context[Any, Any], Effect[T, Any]], Awaitable[Json | None] | Json | None]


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

    def text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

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

    def step(self, long: bool) -> Step:
        require_parameters(f"step {self.names[0]}: `undo`", self.undo, "the context", "an Effect")
        if odd := [name for name in self.names if not is_label(name)]:
            raise UsageError(f"a step cannot be named {odd[0]!r}: use lower-case words with hyphens")
        return _UndoStep(f"undo-{self.names[0]}", self._delete, remote=True, long=long, names=self.names)

    def key(self, ctx: Context[Any, Any]) -> str:
        return records.step_key(ctx.controller, self.names[0])

    async def entry(self, ctx: Context[Any, Any]) -> Entry | None:
        """One that stands under a former name is moved first."""
        for key in (records.step_key(ctx.controller, name) for name in self.names):
            if (entry := _entry_on(ctx, ctx.raw, key)) and entry.uid == ctx.raw["metadata"]["uid"]:
                if key != self.key(ctx):
                    await records.write(ctx, {key: None, self.key(ctx): annotations_of(ctx.raw)[key]})
                return entry
        return None

    def read(self, ctx: Context[Any, Any], entry: Entry) -> object:
        try:
            return self.adapter.validate_json(orjson.dumps(entry.record))
        except ValidationError:
            raise _unreadable(ctx, f"the record in the annotation {self.key(ctx)}") from None

    async def write(self, ctx: Context[Any, Any], entry: Entry | None) -> None:
        await records.write(ctx, {self.key(ctx): entry.text() if entry else None})

    async def take_back(self, ctx: Context[Any, Any], entry: Entry) -> None:
        task = self._undoing(ctx, entry)
        # Noted first: if the old record were wanted again after a crash, it must not still count as done.
        await self.write(ctx, entry := entry.model_copy(update={"state": "undoing"}))
        await self.call(ctx, f"undo {self.names[0]}", self.undo, entry, task)

    async def call(self, ctx: Context[Any, Any], what: str, change: Change[Any], entry: Entry, task: Effect) -> object:
        results: list[object] = []
        description = f"{what} for {orjson.dumps(entry.record).decode()}"
        await ctx._access.act(_noting(results, change, ctx, task), description, partial(self._amend, ctx, entry))
        if results:  # not in a preview
            await self._refresh(ctx, entry)
        return next(iter(results), None)

    async def _delete(self, ctx: Context[Any, Any]) -> None:
        for _ in self.names:  # each may have a record
            if ctx.deleting and (entry := await self.entry(ctx)):
                await self.take_back(ctx, entry)
                await self.write(ctx, None)

    def _undoing(self, ctx: Context[Any, Any], entry: Entry) -> Effect:
        return Effect(self.read(ctx, entry), None, digest(entry.key, 32))

    async def _refresh(self, ctx: Context[Any, Any], entry: Entry) -> None:
        """The object may have changed during the call, and a write that is refused would have the call repeated."""
        fresh = await ctx.get(ctx.kind, ctx.key.name, live=True)
        if fresh and fresh["metadata"]["uid"] == entry.uid:
            key = self.key(ctx)
            if annotations_of(fresh).get(key) in (None, annotations_of(ctx.raw).get(key)):
                ctx.raw = fresh

    async def _amend(self, ctx: Context[Any, Any], entry: Entry, live: Json | None) -> None:
        """Another replica may have taken this one for dead, and gone on before the call landed."""
        now = live and _entry_on(ctx, live, self.key(ctx))
        if live and now and now.state != "undoing" and self.read(ctx, now) == self.read(ctx, entry):
            if now.key != entry.key and now.state == "done":
                again = now.model_copy(update={"state": "begun", "key": digest([now.key, entry.key], 32)})
                await ctx.update(ctx.kind, live, {"metadata": {"annotations": {self.key(ctx): again.text()}}})
        elif entry.state != "undoing" and (now or live is None or terminating(live)):
            await ctx.probe(_noting([], self.undo, ctx, self._undoing(ctx, entry)))


def declared_keys(controller: Controller) -> set[str]:
    """The annotations whose records this release can undo."""
    steps = (step for stage in controller.workflow.delete for step in stage.steps if isinstance(step, _UndoStep))
    return {records.step_key(controller, name) for step in steps for name in step.names}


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


def _noting(results: list[object], change: Change[Any], ctx: Context[Any, Any], task: Effect) -> Callable[[], object]:
    """A call of `change` that leaves what it returns in `results`."""
    scoped = _Scoped(ctx, task.key)

    async def awaiting(result: Any = None) -> None:
        results.append(await (result or change(scoped, task)))  # type: ignore[misc]

    def in_thread() -> Awaitable[None] | None:
        if isinstance(result := change(scoped, task), Awaitable):
            return awaiting(result)
        results.append(result)
        return None

    return awaiting if inspect.iscoroutinefunction(change) else in_thread


class _Scoped(Context[Any, Any]):
    """The context, with the progress of one change: that of a change with other inputs would skip work."""

    def __init__(self, ctx: Context[Any, Any], key: str) -> None:
        vars(self).update(vars(ctx))
        self._scope = key

    @property
    def progress(self) -> Any:
        saved = super().progress
        return saved.get(self._scope) if isinstance(saved, dict) else None

    def heartbeat(self, progress: Any) -> None:
        super().heartbeat({self._scope: progress})


def _unreadable(ctx: Context[Any, Any], what: str) -> Refused:
    way_out = f"mend it, or remove it and clean up by hand what it names; {records.by_hand(ctx.controller)}"
    return Refused(f"{what} cannot be read: {way_out}", reason="InvalidRecord")
