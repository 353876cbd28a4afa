"""`effect`: a step that changes something outside Kubernetes, and takes it back."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, get_type_hints

import orjson
from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python
from typing_extensions import TypeVar

from perdure.base.digest import digest
from perdure.base.errors import Refused, UsageError, Waiting
from perdure.objects.fields import annotations_of
from perdure.objects.kind import Json
from perdure.objects.names import PREFIX
from perdure.sdk.context import Context
from perdure.sdk.functions import Source, ask, require_parameters, require_source
from perdure.sdk.steps import Step, step_name

T_co = TypeVar("T_co", default=Any, covariant=True)
I_co = TypeVar("I_co", default=Any, covariant=True)
T = TypeVar("T")

_LONGEST_NAME = 63  # of an annotation, after its prefix
_ANY: TypeAdapter[Any] = TypeAdapter(Any)


@dataclass(frozen=True)
class Effect(Generic[T_co, I_co]):
    """What an effect's function, and its `undo`, are asked to do: `Effect[TheRecord, TheInputs]`."""

    record: T_co
    """Which outside thing. In `undo`, it is read back from the object, whose editors can change it."""
    inputs: I_co
    """What that thing should be like. None in `undo`."""
    key: str
    """An idempotency key: 32 hex digits that are the same in every attempt at this change, and in no other."""


Change = Callable[[Context[Any, Any], Effect[T, Any]], Awaitable[Json | None] | Json | None]


def effect(
    record: Source[T], *, undo: Change[T], inputs: Source[object] | None = None, name: str = "", long: bool = False
) -> Callable[[Change[T]], Step]:
    """Makes a step of a function that changes something outside Kubernetes. A plain function runs in a thread.

    `record` says which thing: all that `undo` needs. It is stored in an annotation before the first call, so it must
    hold no secret. `undo` is called on deletion, and with the old record when the record changes. The function is
    called again, without `undo`, when `inputs` change (default: the spec), and otherwise never. Fields that it returns
    are set in the status. `record` and `inputs` are given the object or, if they are async, the context.

    Both calls can be repeated, and `undo` can follow a call that failed or never began, so it must remove only what
    the effect made. A `long` effect has no time limit, and resumes from `ctx.progress`.
    """

    def declare(change: Change[T]) -> Step:
        called = name or step_name(change)
        require_source(f"step {called}: `record`", record)
        if inputs is not None:
            require_source(f"step {called}: `inputs`", inputs)
        require_parameters(f"step {called}", change, "the context", "an Effect")
        require_parameters(f"step {called}: `undo`", undo, "the context", "an Effect")
        this = _Steps(called, change, undo, record, inputs or _spec)
        this.records  # noqa: B018  # so that a type that cannot be stored is found at start
        back = Step(f"undo-{called}", this.delete, remote=True, long=long)
        return Step(called, this.ensure, remote=True, long=long, undo=back)

    return declare


class _Entry(BaseModel, frozen=True, defer_build=True):
    """What the annotation holds. It outlives a release, so a new field needs a default."""

    record: Any
    state: Literal["begun", "done", "undoing"]
    key: str
    inputs: str
    """A digest."""
    uid: str
    """A copy of the object has the annotation too, and must not undo what the original made."""


@dataclass(frozen=True)
class _Steps:
    name: str
    change: Change[Any]
    undo: Change[Any]
    record: Source[Any]
    inputs: Source[object]

    @cached_property
    def records(self) -> TypeAdapter[Any]:
        """Records are compared as their type reads them, so that a new field with a default replaces nothing."""
        try:
            hints = get_type_hints(self.record) if hasattr(self.record, "__annotations__") else {}
            return TypeAdapter(hints.get("return", Any))
        except (NameError, PydanticUserError) as error:
            cause = str(error).partition(". ")[0]
            raise UsageError(f"step {self.name}: the return type of `record` cannot be stored: {cause}") from None

    async def ensure(self, ctx: Context[Any, Any]) -> None:
        record, inputs = await ask(self.record, ctx), await ask(self.inputs, ctx)
        entry, wanted = self._entry(ctx), _fingerprint(inputs)
        replaced = entry and (entry.state == "undoing" or self._read(entry) != record)
        if entry is None or replaced or entry.inputs != wanted:
            stored = await self._storable(ctx, record, wanted)
            if entry and replaced:
                generation = ctx.raw["metadata"].get("generation")
                await self._undo(ctx, entry)
                if ctx.raw["metadata"].get("generation") != generation:
                    raise Waiting("the object changed while the old record was undone")
            uid = ctx.raw["metadata"]["uid"]
            # Chained to the last key, so that going back to earlier inputs is not taken for a repeat.
            key = digest([entry.key if entry else uid, self._annotation(ctx), stored, wanted], 32)
            entry = _Entry(record=stored, state="begun", key=key, inputs=wanted, uid=uid)
            await self._write(ctx, entry)
        if entry.state != "done":
            status = await self._call(ctx, self.name, self.change, entry, Effect(record, inputs, entry.key))
            if isinstance(status, Mapping):
                await ctx.set_status(to_jsonable_python(status))
            await self._write(ctx, entry.model_copy(update={"state": "done"}))

    async def delete(self, ctx: Context[Any, Any]) -> None:
        if entry := self._entry(ctx):
            await self._undo(ctx, entry)
            await self._write(ctx, None)

    async def _undo(self, ctx: Context[Any, Any], entry: _Entry) -> None:
        record = self._read(entry)
        # Noted first: if the old record were wanted again after a crash, it must not still count as done.
        await self._write(ctx, entry.model_copy(update={"state": "undoing"}))
        await self._call(ctx, f"undo {self.name}", self.undo, entry, Effect(record, None, digest(entry.key, 32)))

    async def _call(
        self, ctx: Context[Any, Any], what: str, change: Change[Any], entry: _Entry, task: Effect
    ) -> object:
        results: list[object] = []
        scoped = _Scoped(ctx, task.key)

        async def finish(result: Awaitable[object]) -> None:
            results.append(await result)

        def call() -> Awaitable[None] | None:
            """`act` calls this in a thread, and then awaits what it returns."""
            if isinstance(result := change(scoped, task), Awaitable):
                return finish(result)
            results.append(result)
            return None

        await ctx.act(f"{what} for {orjson.dumps(entry.record).decode()}", call)
        if results:  # not in a preview
            await self._refresh(ctx, entry)
        return next(iter(results), None)

    async def _refresh(self, ctx: Context[Any, Any], entry: _Entry) -> None:
        """The object may have changed during the call, and a write that is refused would have the call repeated."""
        fresh = await ctx.get(ctx.kind, ctx.key.name, live=True)
        if fresh and fresh["metadata"]["uid"] == entry.uid:
            name = self._annotation(ctx)
            if annotations_of(fresh).get(name) in (None, annotations_of(ctx.raw).get(name)):
                ctx.raw = fresh

    async def _storable(self, ctx: Context[Any, Any], record: object, inputs: str) -> object:
        """Either mistake would have the effect undone and done again for ever."""
        if record != await ask(self.record, ctx) or inputs != _fingerprint(await ask(self.inputs, ctx)):
            raise Refused("`record` and `inputs` must give the same answer each time", reason="InvalidEffect")
        try:
            text = self.records.dump_json(record, by_alias=True, warnings="error")
            if self.records.validate_json(text) == record:
                return orjson.loads(text)
        except ValueError:
            pass
        message = f"the record, a {type(record).__name__}, does not come back from JSON as the return type of `record`"
        raise Refused(message, reason="InvalidEffect")

    def _annotation(self, ctx: Context[Any, Any]) -> str:
        name = f"{ctx.controller.name}.{self.name}"
        return PREFIX + (name if len(name) <= _LONGEST_NAME else f"{name[:54]}-{digest(name)}")

    def _entry(self, ctx: Context[Any, Any]) -> _Entry | None:
        if (text := annotations_of(ctx.raw).get(self._annotation(ctx))) is None:
            return None
        try:
            entry = _Entry.model_validate_json(text)
        except ValidationError:
            raise _unreadable(f"the annotation {self._annotation(ctx)}") from None
        return entry if entry.uid == ctx.raw["metadata"]["uid"] else None

    def _read(self, entry: _Entry) -> object:
        try:
            return self.records.validate_json(orjson.dumps(entry.record))
        except ValidationError:
            raise _unreadable("the record in this step's perdure.io annotation") from None

    async def _write(self, ctx: Context[Any, Any], entry: _Entry | None) -> None:
        text = entry and entry.model_dump_json()
        await ctx.update(ctx.kind, ctx.raw, {"metadata": {"annotations": {self._annotation(ctx): text}}})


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


async def _spec(ctx: Context[Any, Any]) -> object:
    return ctx.raw.get("spec")


def _fingerprint(inputs: object) -> str:
    def encode(value: object) -> object:
        # A set's order differs from one process to the next.
        return sorted(map(_fingerprint, value)) if isinstance(value, set | frozenset) else to_jsonable_python(value)

    options = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS
    return digest(orjson.dumps(_ANY.dump_python(inputs), encode, options).decode(), 16)


def _unreadable(what: str) -> Refused:
    message = f"{what} cannot be read: mend it, or remove the annotation and clean up by hand what it names"
    return Refused(message, reason="InvalidRecord")
