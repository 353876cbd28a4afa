"""Calls a procedure's function from the top, with the record, to learn which actions it has come to.

A finished action gives what is recorded. An unfinished one pauses its branch: that call and every later one raise an
exception that nothing can usefully catch.
"""

from __future__ import annotations

import asyncio
import inspect
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import Any, NoReturn, TypeVar

from perdure.base.errors import InvalidObject, Refused, Slip, Waiting
from perdure.base.origin import place, within
from perdure.engine.blocking import Blockers
from perdure.engine.procedures.arguments import require_sound
from perdure.engine.procedures.blocks import in_finally
from perdure.engine.procedures.scene import Scene
from perdure.objects.runs import Entry, OpenRun
from perdure.sdk import slips, stored
from perdure.sdk.context import Context
from perdure.sdk.run import ActionFailed, Intent, Run

T = TypeVar("T")

MOST_ACTIONS = 2000

_SECONDS = 20
_MOST_CALLS = 5 * MOST_ACTIONS  # beyond that, a loop has no end, as when it catches `BaseException`


class _Paused(BaseException):
    pass


class Left(BaseException):
    """The function has caught the news that its run is being left, and has gone on to another action."""


@dataclass
class _Branch:
    parent: _Branch | None = None
    barred: bool = False
    """It may go on if it has begun, and may not begin."""
    begun: bool = False
    paused: bool = False
    told: bool = False
    """An action has raised because the run is being left."""

    def begin(self) -> None:
        if not self.begun and self.parent:
            self.parent.begin()
        self.begun, self.barred = True, False


_blockers = Blockers()
_state = inspect.getcoroutinestate
_branch: ContextVar[_Branch] = ContextVar("branch")


class Trace:
    """If it is `seeking` an action, it ends there, and an unfinished one on the way returns None."""

    def __init__(self, run: OpenRun, *, deleting: bool, seeking: str = "", probing: bool = False) -> None:
        self.reached: dict[str, Intent] = {}
        self.open: dict[str, Intent] = {}
        """Those that are not finished, in order."""
        self.mistake: Slip | None = None
        self.error: BaseException | None = None
        """What the function has let out."""
        self._run, self._seeking, self._count, self._over = run, seeking, 0, False
        self._deleting, self._probing = deleting, probing
        self._suspects: list[BaseException] = []
        """Bugs that may be on their way through a `finally` block. A probe passes over its actions, to find out."""
        self._escaped: list[BaseException] = []
        self._types: dict[tuple[int, int], Any] = {}
        self._stuck: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._calls: list[tuple[Coroutine[Any, Any, Any], str, dict[str, Any], int]] = []

    @classmethod
    async def of(cls, scene: Scene, run: OpenRun, ctx: Context | None = None, *, seeking: str = "") -> Trace:
        """A bug does not use up a `finally` block, which the mended function will still need."""
        trace = cls(run, deleting=scene.deleting, seeking=seeking)
        await trace._make(scene, ctx or scene.ctx)
        if trace._suspects:
            await (probe := cls(run, deleting=scene.deleting, probing=True))._make(scene, ctx or scene.ctx)
            if bugs := [error for error in probe._escaped if error in probe._suspects]:
                trace.error, trace.open = bugs[0], {}
        return trace

    async def _make(self, scene: Scene, ctx: Context[Any, Any]) -> None:
        task = asyncio.ensure_future(self._guarded(scene, ctx))
        try:
            await asyncio.wait([task, self._stuck], timeout=_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._over = True
            for call, *_ in self._calls:
                if _is_idle(call):
                    call.close()
        if not (task.done() or self._stuck.done()):
            task.cancel()
            advice = "have it wait with run.sleep or run.until"
            self.mistake = Slip(f"the function waits by itself: {advice}", within(scene.procedure.function))
        elif not (task.done() or self.open or self.mistake):
            self.mistake = Slip("the function has a loop that never ends", within(scene.procedure.function))

    def called(self, call: Coroutine[Any, Any, Any], method: str, caller: FrameType) -> None:
        if self._calls and not _is_idle(self._calls[-1][0]):
            self._calls.pop()
        self._calls.append((call, method, caller.f_globals, caller.f_lineno))

    async def reach(self, intent: Intent) -> Any:
        branch = await self._going_branch()
        try:
            entry = self._entry(intent, branch)
            if entry and entry.ended:
                return self._recorded(intent, entry, branch)
            if self._seeking:
                return None
            if not (branch.barred or self._note_open(intent, entry, branch)):
                return None
        except Slip as slip:
            self.mistake = slip
        return self._pause(branch)

    async def each(self, items: Iterable[T], body: Callable[[T], Awaitable[object]], at_once: int) -> None:
        """The items are gone through one after another. Those that pause are the ones that run side by side."""
        parent, busy, failure = await self._going_branch(), 0, None
        if type(at_once) is not int or at_once < 1:
            self.mistake = Slip("`at_once` must be a whole number, at least 1")
        left = self._run.leaving and not (in_finally(Trace._call.__code__) or self._is_news(sys.exception()))
        for item in () if self.mistake else items:
            await self._going_branch()
            barred = parent.barred or left or failure is not None
            branch = _Branch(parent, barred=barred, told=parent.told and not failure)
            error = await self._follow(branch, body, item)
            if branch.barred and not branch.begun:
                if not branch.paused:
                    continue  # it has no action, so a later one may well have begun
                busy += parent.barred
                failure = failure or (self._news(parent, "each") if left else None)
                break
            busy, failure = busy + branch.paused, failure or (None if branch.paused else error)
            if self.mistake or busy >= at_once or (failure and at_once == 1):
                break
        if busy or self.mistake:
            self._pause(parent)
        if failure:
            parent.told |= self._is_news(failure)
            raise failure

    async def _guarded(self, scene: Scene, ctx: Context[Any, Any]) -> None:
        """A rollback needs the function to find each `undo`, whatever that costs."""
        slot = scene.raw["metadata"].get("uid"), scene.procedure.name
        try:
            if not self._run.leaving:
                _blockers.require_rested(slot)
        except Waiting as resting:
            self.mistake = Slip(f"{resting.message}, as run.do does")
        else:
            with _blockers.watching(slot):
                await self._call(scene, ctx)

    async def _call(self, scene: Scene, ctx: Context[Any, Any]) -> None:
        async def call(function: Callable[[Run[Any, Any, Any]], Awaitable[object]]) -> object:
            slips.require_no_idle_calls(function)
            run = self._run
            return await function(Run(run.id, scene.load(run.inputs), scene.load(run.previous), ctx, self))

        error = await self._follow(branch := _Branch(), call, scene.procedure.function, scene.procedure.function)
        self.error = None if branch.paused else error
        if isinstance(self.error, Slip):
            self.mistake = self.mistake or self.error

    async def _follow(
        self, branch: _Branch, body: Callable[[T], Awaitable[object]], item: T, function: object = None
    ) -> BaseException | None:
        token, known, error = _branch.set(branch), [call for call, *_ in self._calls], None
        try:
            slips.require_no_error(function or body, await body(item))
            if not branch.paused:
                self._require_awaited(each for each in self._calls if each[0] not in known)
        except GeneratorExit:
            raise
        except BaseException as raised:
            self._escaped.append(error := raised)
        _branch.reset(token)
        if branch.paused:  # what it had made ready is not forgotten, and must not count against the next branch
            for call in (call for call, *_ in self._calls if call not in known and _is_idle(call)):
                call.close()
        return error

    async def _going_branch(self) -> _Branch:
        self._count += 1
        if self._count > _MOST_CALLS:  # it could catch any exception, so it is left hanging
            if not self._stuck.done():
                self._stuck.set_result(None)
            await self._stuck.get_loop().create_future()  # the collector may resume it, in a thread that has no loop
        if self._over:
            raise Slip("only the procedure's own function can call actions, and not the function of an action")
        branch = _branch.get()
        if branch.paused or self.mistake or (self._seeking and self._seeking in self.reached):
            self._pause(branch)
        return branch

    def _pause(self, branch: _Branch) -> NoReturn:
        branch.paused = True
        raise _Paused

    def _entry(self, intent: Intent, branch: _Branch) -> Entry | None:
        if not isinstance(intent.name, str):
            raise Slip(f"an action's first argument is its name, as a text, and not a {type(intent.name).__name__}")
        if intent.name in self.reached:
            raise Slip(
                f"two actions are named {intent.name}: give each its own name, as with f'{intent.name}-{{item}}'"
            )
        self.reached[intent.name] = intent
        if (entry := self._run.entries.get(intent.name)) or self._seeking:
            branch.begin()
        return entry

    def _recorded(self, intent: Intent, entry: Entry, branch: _Branch) -> Any:
        if entry.error:
            branch.told |= self._run.leaving and entry.error == self._run.cause
            raise ActionFailed(intent.name, entry.error)
        if entry.result is None:
            return None
        if (which := (id(intent.function), id(intent.result_type))) not in self._types:
            self._types[which] = result_type(intent)
        try:
            return stored.load(entry.result, Any if entry.plain else self._types[which])
        except ValueError:
            raise Slip(f"the recorded result of the action {intent.name} does not fit its type") from None

    def _note_open(self, intent: Intent, entry: Entry | None, branch: _Branch) -> bool:
        """False if it is to be passed over."""
        run = self._run
        final, error = in_finally(Trace._call.__code__), sys.exception()
        intent.cleans_up = self._cleans_up(intent, final, self._is_news(error))
        if final and error and is_bug(error) and not (entry or run.leaving):
            self._suspects.append(error)
            if self._probing:
                return False
        if run.leaving and not (entry or intent.cleans_up):
            raise self._news(branch, intent.name)
        require_sound(intent)
        # One that was made later may still be awaited, as from a list.
        newest = max((n for n, each in enumerate(self._calls) if _state(each[0]) == inspect.CORO_RUNNING), default=0)
        self._require_awaited(self._calls[:newest])
        if not entry and len(run.entries) + len(self.open) >= MOST_ACTIONS:
            raise Slip(f"the action {intent.name} is one too many: a run holds {MOST_ACTIONS:,}")
        branch.begin()
        self.open[intent.name] = intent
        return True

    def _cleans_up(self, intent: Intent, final: bool, handling: bool) -> bool:
        """A handler may have been written for a timeout, so it must not hold up a rollback, or commit."""
        if intent.kind in ("do", "workflow"):
            return final or handling
        # No ensure step runs in a deletion, and the children may have gone, so what is awaited may never come.
        bounded = intent.kind in ("advance", "sleep") or (intent.kind == "until" and intent.timeout is not None)
        return final and intent.kind != "commit" and (bounded or not self._deleting)

    def _news(self, branch: _Branch, action: str) -> BaseException:
        told, branch.told = branch.told, True
        return Left() if told else ActionFailed(action, self._run.cause)

    def _is_news(self, error: BaseException | None) -> bool:
        """Whether it, or an exception that it has come after, says that the run is being left."""
        while error and self._run.leaving:
            if isinstance(error, Left) or (isinstance(error, ActionFailed) and error.message == self._run.cause):
                return True
            error = error.__context__
        return False

    def _require_awaited(self, calls: Iterable[tuple[Coroutine[Any, Any, Any], str, dict[str, Any], int]]) -> None:
        for call, method, module, line in calls:
            if _is_idle(call):
                self.mistake = slips.not_awaited(f"run.{method}", place(module, line))
                raise self.mistake


def is_bug(error: BaseException) -> bool:
    """Whether it is no way for the function to give up."""
    unreadable = isinstance(error, InvalidObject) or getattr(error, "reason", "") == "InvalidRecord"
    return unreadable or not isinstance(error, ActionFailed | Refused | Left | _Paused)


def result_type(intent: Intent) -> Any:
    return stored.returned_by(intent.function) if intent.kind == "do" else intent.result_type or Any


def _is_idle(call: Coroutine[Any, Any, Any]) -> bool:
    return _state(call) == inspect.CORO_CREATED
