"""`effect`: a step that changes something outside Kubernetes, and takes it back."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Literal, get_type_hints

import orjson
from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python
from typing_extensions import TypeVar

from perdure.base.digest import digest
from perdure.base.errors import Refused, UsageError, Waiting
from perdure.objects.fields import annotations_of, terminating
from perdure.objects.kind import Json
from perdure.objects.names import is_label
from perdure.sdk import records
from perdure.sdk.context import Context
from perdure.sdk.controller import Controller
from perdure.sdk.functions import Source, ask, require_parameters, require_source
from perdure.sdk.steps import Step, step_name

T_co = TypeVar("T_co", default=Any, covariant=True)
I_co = TypeVar("I_co", default=Any, covariant=True)
T = TypeVar("T")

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
    record: Source[T],
    *,
    undo: Change[T],
    inputs: Source[object] | None = None,
    name: str = "",
    long: bool = False,
    formerly: str | Sequence[str] = (),
) -> Callable[[Change[T]], Step]:
    """Makes a step of a function that changes something outside Kubernetes. A plain function runs in a thread.

    `record` says which thing: all that `undo` needs. It is stored in an annotation before the first call, so it must
    hold no secret. `undo` is called on deletion, and with the old record when the record changes. The function is
    called again, without `undo`, when `inputs` change (default: the spec), and otherwise never. Fields that it returns
    are set in the status. `record` and `inputs` are given the object or, if they are async, the context.

    Both calls can be repeated, and `undo` can follow a call that failed or never began, so it must remove only what
    the effect made. A `long` effect has no time limit, and resumes from `ctx.progress`. `formerly` gives the names
    that the step had in earlier releases, whose records it takes over.
    """

    def declare(change: Change[T]) -> Step:
        called = name or step_name(change)
        require_source(f"step {called}: `record`", record)
        if inputs is not None:
            require_source(f"step {called}: `inputs`", inputs)
        require_parameters(f"step {called}", change, "the context", "an Effect")
        names = (called, *([formerly] if isinstance(formerly, str) else formerly))
        trace = _Trace(names, undo, _adapter(called, record))
        this = _Making(trace, change, record, inputs or _spec)
        return Step(called, this.ensure, remote=True, long=long, undo=trace.step(long))

    return declare


def undo_only(name: str, undo: Change[Any], *, record: Any = Any, long: bool = False) -> Step:
    """A delete step that undoes what an earlier release's effect `name` has made. `record` is the record's type."""
    return _Trace((name,), undo, _adapter(name, kind=record)).step(long)


def declared_keys(controller: Controller) -> set[str]:
    """The annotations whose records this release can undo."""
    steps = (step for stage in controller.workflow.delete for step in stage.steps if isinstance(step, _UndoStep))
    return {records.step_key(controller, name) for step in steps for name in step.names}


def strays(controller: Controller, obj: Json) -> list[str]:
    """The annotations that name something which an effect has made for this object, and no step can undo."""
    keys = {key for key in annotations_of(obj) if records.is_steps(controller, key)}
    return sorted(key for key in keys and keys - declared_keys(controller) if _Entry.stored_for(obj, key))


def require_no_strays(ctx: Context[Any, Any]) -> None:
    if keys := strays(ctx.controller, ctx.raw):
        raise Refused(
            f"the record {', '.join(keys)} is of an effect that this release does not have. Name that effect in "
            "`formerly` or `undo_only`; or clean up by hand what the annotation names, and remove it",
            reason="UnknownRecord",
        )


class _Entry(BaseModel, frozen=True, defer_build=True):
    """What the annotation holds. It outlives a release, so a new field needs a default."""

    record: Any
    state: Literal["begun", "done", "undoing"]
    key: str
    inputs: str
    """A digest."""
    uid: str
    """A copy of the object has the annotation too, and must not undo what the original made."""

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
class _Trace:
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

    async def entry(self, ctx: Context[Any, Any]) -> _Entry | None:
        """One that stands under a former name is moved first."""
        for key in (records.step_key(ctx.controller, name) for name in self.names):
            if (entry := _entry_on(ctx, ctx.raw, key)) and entry.uid == ctx.raw["metadata"]["uid"]:
                if key != self.key(ctx):
                    await records.write(ctx, {key: None, self.key(ctx): annotations_of(ctx.raw)[key]})
                return entry
        return None

    def read(self, ctx: Context[Any, Any], entry: _Entry) -> object:
        try:
            return self.adapter.validate_json(orjson.dumps(entry.record))
        except ValidationError:
            raise _unreadable(ctx, f"the record in the annotation {self.key(ctx)}") from None

    async def write(self, ctx: Context[Any, Any], entry: _Entry | None) -> None:
        await records.write(ctx, {self.key(ctx): entry.model_dump_json() if entry else None})

    async def take_back(self, ctx: Context[Any, Any], entry: _Entry) -> None:
        task = self._undoing(ctx, entry)
        # Noted first: if the old record were wanted again after a crash, it must not still count as done.
        await self.write(ctx, entry := entry.model_copy(update={"state": "undoing"}))
        await self.call(ctx, f"undo {self.names[0]}", self.undo, entry, task)

    async def call(self, ctx: Context[Any, Any], what: str, change: Change[Any], entry: _Entry, task: Effect) -> object:
        results: list[object] = []
        description = f"{what} for {orjson.dumps(entry.record).decode()}"
        await ctx._access.act(_noting(results, change, ctx, task), description, partial(self._amend, ctx, entry))
        if results:  # not in a preview
            await self._refresh(ctx, entry)
        return next(iter(results), None)

    async def _delete(self, ctx: Context[Any, Any]) -> None:
        while ctx.deleting and (entry := await self.entry(ctx)):
            await self.take_back(ctx, entry)
            await self.write(ctx, None)

    def _undoing(self, ctx: Context[Any, Any], entry: _Entry) -> Effect:
        return Effect(self.read(ctx, entry), None, digest(entry.key, 32))

    async def _refresh(self, ctx: Context[Any, Any], entry: _Entry) -> None:
        """The object may have changed during the call, and a write that is refused would have the call repeated."""
        fresh = await ctx.get(ctx.kind, ctx.key.name, live=True)
        if fresh and fresh["metadata"]["uid"] == entry.uid:
            key = self.key(ctx)
            if annotations_of(fresh).get(key) in (None, annotations_of(ctx.raw).get(key)):
                ctx.raw = fresh

    async def _amend(self, ctx: Context[Any, Any], entry: _Entry, live: Json | None) -> None:
        """Another replica may have taken this one for dead, and gone on before the call landed."""
        now = live and _entry_on(ctx, live, self.key(ctx))
        if live and now and now.state != "undoing" and self.read(ctx, now) == self.read(ctx, entry):
            if now.key != entry.key and now.state == "done":
                again = now.model_copy(update={"state": "begun", "key": digest([now.key, entry.key], 32)})
                await ctx.update(
                    ctx.kind, live, {"metadata": {"annotations": {self.key(ctx): again.model_dump_json()}}}
                )
        elif entry.state != "undoing" and (now or live is None or terminating(live)):
            await ctx.probe(_noting([], self.undo, ctx, self._undoing(ctx, entry)))


@dataclass(frozen=True)
class _Making:
    trace: _Trace
    change: Change[Any]
    record: Source[Any]
    inputs: Source[object]

    async def ensure(self, ctx: Context[Any, Any]) -> None:
        trace, record, inputs = self.trace, await ask(self.record, ctx), await ask(self.inputs, ctx)
        entry, wanted = await trace.entry(ctx), _fingerprint(inputs)
        if entry is None:
            require_no_strays(ctx)  # this may be the same effect under a new name, and would make its thing twice
        replaced = entry and (entry.state == "undoing" or trace.read(ctx, entry) != record)
        if entry is None or replaced or entry.inputs != wanted:
            stored = await self._storable(ctx, record, wanted)
            if entry and replaced:
                await self._replace(ctx, entry)
            uid = ctx.raw["metadata"]["uid"]
            # Chained to the last key, so that going back to earlier inputs is not taken for a repeat.
            key = digest([entry.key if entry else uid, trace.key(ctx), stored, wanted], 32)
            entry = _Entry(record=stored, state="begun", key=key, inputs=wanted, uid=uid)
            await trace.write(ctx, entry)
        if entry.state != "done":
            status = await trace.call(ctx, trace.names[0], self.change, entry, Effect(record, inputs, entry.key))
            if isinstance(status, Mapping):
                await ctx.set_status(to_jsonable_python(status))
            await trace.write(ctx, entry.model_copy(update={"state": "done"}))

    async def _replace(self, ctx: Context[Any, Any], old: _Entry) -> None:
        if await ctx.superseded():
            raise Waiting("a newer release is starting, and it is left to say whether the old record is undone")
        generation = ctx.raw["metadata"].get("generation")
        await self.trace.take_back(ctx, old)
        if ctx.raw["metadata"].get("generation") != generation:
            raise Waiting("the object changed while the old record was undone", after=1)

    async def _storable(self, ctx: Context[Any, Any], record: object, inputs: str) -> object:
        """Either mistake would have the effect undone and done again for ever."""
        if record != await ask(self.record, ctx) or inputs != _fingerprint(await ask(self.inputs, ctx)):
            raise Refused("`record` and `inputs` must give the same answer each time", reason="InvalidEffect")
        try:
            text = self.trace.adapter.dump_json(record, by_alias=True, warnings="error")
            if self.trace.adapter.validate_json(text) == record:
                return orjson.loads(text)
        except ValueError:
            pass
        message = f"the record, a {type(record).__name__}, does not come back from JSON as the return type of `record`"
        raise Refused(message, reason="InvalidEffect")


def _adapter(step: str, source: Source[Any] | None = None, kind: Any = Any) -> TypeAdapter[Any]:
    """Records are compared as their type reads them, so that a new field with a default replaces nothing."""
    try:
        hints = get_type_hints(source) if hasattr(source, "__annotations__") else {}
        return TypeAdapter(hints.get("return", kind))
    except (NameError, PydanticUserError) as error:
        cause = str(error).partition(". ")[0]
        raise UsageError(f"step {step}: the return type of `record` cannot be stored: {cause}") from None


def _entry_on(ctx: Context[Any, Any], obj: Json, key: str) -> _Entry | None:
    try:
        return None if (text := annotations_of(obj).get(key)) is None else _Entry.model_validate_json(text)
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


async def _spec(ctx: Context[Any, Any]) -> object:
    return ctx.raw.get("spec")


def _fingerprint(inputs: object) -> str:
    def encode(value: object) -> object:
        # A set's order differs from one process to the next.
        return sorted(map(_fingerprint, value)) if isinstance(value, set | frozenset) else to_jsonable_python(value)

    options = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS
    return digest(orjson.dumps(_ANY.dump_python(inputs), encode, options).decode(), 16)


def _unreadable(ctx: Context[Any, Any], what: str) -> Refused:
    way_out = f"mend it, or remove it and clean up by hand what it names; {records.by_hand(ctx.controller)}"
    return Refused(f"{what} cannot be read: {way_out}", reason="InvalidRecord")
