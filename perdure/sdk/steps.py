"""Steps, and the order in which a workflow runs them."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, overload

from perdure.base.errors import UsageError
from perdure.base.origin import at, within
from perdure.objects.fields import finalizers_of
from perdure.objects.names import is_label
from perdure.objects.verdicts import last_of
from perdure.sdk.context import Context
from perdure.sdk.limits import Limit
from perdure.sdk.procedures import Procedure
from perdure.sdk.signatures import function_name, require_subject, takes
from perdure.sdk.watches import Watch

StepFunction = Callable[[Context[Any, Any]], Awaitable[None]]

RESERVED = ("plan", "check", "report")
ADDED = ENTER, RESTORE, SHELTER, ADMIT, REFERENCES, LEFTOVERS, HOLD, TRACK, CONFIRM, AWAIT_RUNS = (
    "enter-scope",
    "restore-records",
    "shelter-children",
    "admit-spec",
    "resolve-references",
    "prune-leftovers",
    "hold-deletion",
    "track-procedures",
    "confirm-milestones",
    "await-procedures",
)
"""The steps that the engine adds to a pass that needs them."""


@dataclass(frozen=True, eq=False)
class Step:
    """A named part of a pass. Make one with `@step`."""

    name: str
    run: StepFunction
    remote: bool = False
    long: bool = False
    undo: Step | None = None
    watches: Sequence[Watch] = ()
    limit: Limit | None = None
    observes: bool = False
    functions: Sequence[object] = ()
    """The author's functions behind it, if `run` is not the only one."""

    def __post_init__(self) -> None:
        if not is_label(self.name) or self.name in RESERVED:
            raise UsageError(
                f"a step cannot be named {self.name!r}: use lower-case words with hyphens, other than {RESERVED}"
            )
        if not (inspect.iscoroutinefunction(self.run) and takes(self.run, 1)):
            origin = at(within(self.run))
            raise UsageError(f"step {self.name} must be an `async def` function that takes the context{origin}")
        require_subject(f"step {self.name}", self.run, context=True)
        if not isinstance(self.undo, Step | None):
            raise UsageError(f"the `undo` of step {self.name} is not a step: decorate it with @step")
        if not isinstance(self.limit, Limit | None):
            raise UsageError(f"the `limit` of step {self.name} must be a Limit, such as Limit('cloud', at_once=5)")
        if self.limit and not self.remote:
            raise UsageError(f"step {self.name} has a `limit`, which is for outside calls, so it must be `remote`")


@overload
def step(run: StepFunction, /) -> Step: ...
@overload
def step(
    *, name: str = "", remote: bool = False, long: bool = False, undo: Step | None = None, limit: Limit | None = None
) -> Callable[[StepFunction], Step]: ...
def step(
    run: StepFunction | None = None,
    /,
    *,
    name: str = "",
    remote: bool = False,
    long: bool = False,
    undo: Step | None = None,
    limit: Limit | None = None,
) -> Step | Callable[[StepFunction], Step]:
    """Makes a step of an async function, named after it.

    The function reads and writes only through its `Context`, because it is also *rehearsed*: called with writes
    withheld, to learn whether it has anything to do. It can run twice, so it acts on what it reads.

    `remote` is for a step that calls another cluster or an outside system. `long` is for one that may take more than
    two minutes: it has no time limit, and only a deletion or a suspension cancels it. `undo` is its delete step.
    `limit` caps its calls through `probe` and `act`.
    """

    def declare(run: StepFunction) -> Step:
        return Step(name or function_name(run), run, remote or long, long, undo, limit=limit)

    return declare(run) if run else declare


class Stage:
    """Steps that run side by side. Unless `go_on` is set, the pass ends here if one of them is not done."""

    def __init__(self, *steps: Step, go_on: bool = False) -> None:
        for each in steps:
            if isinstance(each, Procedure):
                raise UsageError(f"{each.name} is a procedure, and no step: list it in the workflow's `procedures`")
            if not isinstance(each, Step):
                raise UsageError(f"{getattr(each, '__name__', each)!r} is not a step: decorate it with @step")
        self.steps = steps
        self.go_on = go_on
        self.needs_all = remove_finalizer in steps or any(each.name == CONFIRM for each in steps)
        """It runs only if every step before it is done."""


@step
async def add_finalizer(ctx: Context[Any, Any]) -> None:
    """Runs first, unless a workflow lists it later, after steps that only read."""
    if ctx.controller.model and ctx.controller.finalizer not in finalizers_of(ctx.raw) and _untouched(ctx):
        ctx.obj  # noqa: B018  # so that an object that never fitted its model has no delete steps to wait for
    await ctx.add_finalizer()


def _untouched(ctx: Context[Any, Any]) -> bool:
    """Whether no step can have made anything for it. One that has may have lost its finalizer to `kubectl replace`."""
    said = last_of(ctx.raw, ctx.controller.name).get("message", "")
    return ctx.raw["metadata"].get("generation") == 1 or str(said).startswith(f"{add_finalizer.name}: ")


@step
async def remove_finalizer(ctx: Context[Any, Any]) -> None:
    await ctx.remove_finalizer()


class Workflow:
    """A workflow type and its steps, in order. Steps can be added, removed, renamed and reordered between releases.

    `ensure` runs for a live object and `delete` for one that is being deleted, followed by each `undo` that it does
    not list, in reverse. `sweep` runs for an object of another kind that a watch wakes as `Key(namespace, name, kind)`.
    `procedures` run beside the ensure steps.

    `one_go` says that no step needs to run again because of what a pass has written. It saves Temporal's actions: a
    `remote` step's activity goes on with the steps after it, and a pass is not woken by its own writes just to look.
    """

    def __init__(
        self,
        name: str,
        *,
        ensure: Sequence[Step | Stage] = (),
        delete: Sequence[Step | Stage] = (),
        sweep: Sequence[Step | Stage] = (),
        procedures: Sequence[Procedure[Any]] = (),
        one_go: bool = False,
    ) -> None:
        self.name, self.one_go = name, one_go
        self.ensure = _stages(ensure)
        listed = {each for stage in _stages(delete) for each in stage.steps}
        undos = ([each.undo for each in stage.steps if each.undo] for stage in reversed(self.ensure))
        self.delete = _stages([*delete, *(Stage(*(each for each in some if each not in listed)) for some in undos)])
        self.sweep = _stages(sweep)
        if not (self.ensure or procedures):
            raise UsageError(f"workflow {name} has no ensure step")
        self.steps = {each.name: each for each in (add_finalizer, remove_finalizer)}
        for stage in (*self.ensure, *self.delete, *self.sweep):
            for each in stage.steps:
                if self.steps.setdefault(each.name, each) is not each or each.name in ADDED:
                    raise UsageError(f"workflow {name} has two steps named {each.name}")
        self.procedures: dict[str, Procedure[Any]] = {}
        for one in procedures:
            if not isinstance(one, Procedure):
                raise UsageError(f"{getattr(one, '__name__', one)!r} is not a procedure: decorate it with @procedure()")
            if self.procedures.setdefault(one.name, one) is not one:
                raise UsageError(f"workflow {name} has two procedures named {one.name}")


def _stages(items: Sequence[Step | Stage]) -> tuple[Stage, ...]:
    stages = (item if isinstance(item, Stage) else Stage(item) for item in items)
    return tuple(stage for stage in stages if stage.steps)
