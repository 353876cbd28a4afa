"""`Run`: all that a procedure's function can see and do."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from dataclasses import dataclass
from functools import wraps
from types import FrameType
from typing import Any, Generic, Protocol, TypeVarTuple, cast, overload

from typing_extensions import TypeVar

from perdure.objects.runs import ActionKind
from perdure.sdk.context import Context, R, S

I = TypeVar("I", default=Any)  # noqa: E741
T = TypeVar("T")
A = TypeVarTuple("A")
F = TypeVar("F", bound=Callable[..., Coroutine[Any, Any, Any]])


class ActionFailed(Exception):
    """An action was refused, ran out of attempts or timed out, or its run is being left."""

    def __init__(self, action: str, message: str) -> None:
        super().__init__(f"{action}: {message}")
        self.action = action
        """The action's name."""
        self.message = message
        """Why it has failed."""


@dataclass(slots=True)
class Intent:
    """One action, as the function has asked for it."""

    kind: ActionKind
    name: str
    function: Any = None
    args: tuple[Any, ...] = ()
    undo: Any = None
    attempts: int | None = None
    long: bool = False
    timeout: float | None = None
    seconds: float = 0
    """A sleep's or a window's length, or a condition's `hold`."""
    every: float | None = None
    text: str = ""
    """A window's cron expression, an approval's question, or a workflow's type."""
    where: str = ""
    """A window's time zone, or a workflow's task queue."""
    result_type: Any = None
    cleans_up: bool = False
    """It is done even while its run is being left."""


class Tracer(Protocol):
    """What stands behind a `Run`."""

    def called(self, call: Coroutine[Any, Any, Any], method: str, caller: FrameType) -> None: ...

    async def reach(self, intent: Intent) -> Any: ...

    async def each(self, items: Iterable[T], body: Callable[[T], Awaitable[object]], at_once: int) -> None: ...


def _action(method: F) -> F:
    """An author who does not await it is told so."""

    @wraps(method)
    def call(run: Run[Any, Any, Any], /, *args: Any, **kwargs: Any) -> Any:
        run._tracer.called(coroutine := method(run, *args, **kwargs), method.__name__, sys._getframe(1))
        return coroutine

    return cast(F, call)


class Run(Generic[R, I, S]):
    """One run of a procedure: `Run[TheResource, TheInputs, TheSettings]`.

    Each call is an action with a name. A finished action is recorded under its name and is never done again in this
    run. The function is called again from the top whenever the run may go on, so it changes things only through these.
    """

    def __init__(self, id: str, inputs: I, previous: I | None, ctx: Context[R, S], tracer: Tracer) -> None:
        self.id = id
        """A DNS label that no other run has."""
        self.inputs = inputs
        """The inputs that this run goes to, fixed at its start."""
        self.previous = previous
        """The settled inputs that it comes from. None in the run for an object's creation."""
        self._ctx, self._tracer = ctx, tracer

    @property
    def obj(self) -> R:
        """The object as it is now: its model, or plain data if the controller has a `Kind`."""
        return self._ctx.obj if self._ctx.controller.model else cast(R, self._ctx.raw)

    @property
    def settings(self) -> S:
        """The controller's settings."""
        return self._ctx.settings

    @overload
    async def do(
        self,
        name: str,
        function: Callable[[Context[Any, Any], *A], Awaitable[T]],
        *args: *A,
        undo: Callable[[Context[Any, Any], *A], object] | None = None,
        attempts: int | None = None,
        long: bool = False,
    ) -> T: ...
    @overload
    async def do(
        self,
        name: str,
        function: Callable[[Context[Any, Any], *A], T],
        *args: *A,
        undo: Callable[[Context[Any, Any], *A], object] | None = None,
        attempts: int | None = None,
        long: bool = False,
    ) -> T: ...
    @_action
    async def do(
        self,
        name: str,
        function: Callable[[Context[Any, Any], *A], Any],
        *args: *A,
        undo: Callable[[Context[Any, Any], *A], object] | None = None,
        attempts: int | None = None,
        long: bool = False,
    ) -> Any:
        """Calls `function(ctx, *args)` and returns its result. A plain function runs in a thread.

        An exception is retried with back-off, for ever or until `attempts` calls have failed. `Refused` fails at once,
        and `Waiting` waits. A call has two minutes unless it is `long`. A rollback calls `undo(ctx, *args)`.
        """
        return await self._tracer.reach(Intent("do", name, function, args, undo, attempts, long))

    @_action
    async def advance(self, name: str, *, timeout: float | None = None) -> None:
        """Records a milestone, and waits until the ensure steps have acted on it and are all done."""
        await self._tracer.reach(Intent("advance", name, timeout=timeout))

    @_action
    async def until(
        self,
        name: str,
        condition: Callable[[Context[Any, Any], *A], object],
        *args: *A,
        hold: float = 0,
        timeout: float | None = None,
        every: float | None = None,
    ) -> None:
        """Waits until `condition(ctx, *args)` has been true for `hold` seconds on end.

        It is asked when something watched changes and, for an outside system, `every` so many seconds. It only reads.
        """
        await self._tracer.reach(Intent("until", name, condition, args, timeout=timeout, seconds=hold, every=every))

    @_action
    async def sleep(self, name: str, seconds: float) -> None:
        """Its deadline is fixed when it is first reached."""
        await self._tracer.reach(Intent("sleep", name, seconds=seconds))

    @_action
    async def window(self, name: str, cron: str, seconds: float, *, timezone: str = "UTC") -> None:
        """Waits until the time is within `seconds` after a time that `cron` names."""
        await self._tracer.reach(Intent("window", name, seconds=seconds, text=cron, where=timezone))

    @_action
    async def approval(self, name: str, message: str, *, timeout: float | None = None) -> None:
        """Waits until a person has answered `message` with `perdure approve`."""
        await self._tracer.reach(Intent("approval", name, timeout=timeout, text=message))

    @overload
    async def workflow(self, name: str, type: str, *args: object, task_queue: str, result_type: type[T]) -> T: ...
    @overload
    async def workflow(self, name: str, type: str, *args: object, task_queue: str, result_type: None = None) -> Any: ...
    @_action
    async def workflow(self, name: str, type: str, *args: object, task_queue: str, result_type: Any = None) -> Any:
        """Runs a Temporal workflow that another worker serves, once, and returns its result.

        A rollback or a deletion cancels it.
        """
        intent = Intent("workflow", name, args=args, text=type, where=task_queue, result_type=result_type)
        return await self._tracer.reach(intent)

    @_action
    async def each(self, items: Iterable[T], body: Callable[[T], Awaitable[object]], *, at_once: int = 1) -> None:
        """Awaits `body(item)`, which calls actions, for up to `at_once` items at a time.

        After a failure none begins, and it raises once those that have begun have ended.
        """
        await self._tracer.each(items, body, at_once)

    @_action
    async def commit(self, name: str) -> None:
        """The point of no return: nothing before it is ever undone, and the run's inputs become the settled ones."""
        await self._tracer.reach(Intent("commit", name))
