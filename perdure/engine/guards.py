"""What is checked around every step: earlier calls, a blocked event loop, and a step that never settles."""

from __future__ import annotations

from typing import Any

from perdure.engine.reads import Reads
from perdure.engine.rehearsal import Check, Rehearsal, Work
from perdure.sdk.access import Write
from perdure.sdk.context import Context
from perdure.sdk.steps import StepFunction


async def run_guarded(access: Reads, ctx: Context[Any, Any], run: StepFunction) -> None:
    binding, slot = access.binding, access.slot
    await access.follow_calls(ctx)
    binding.blockers.require_rested(slot)
    with binding.blockers.watching(slot):
        if binding.restless.suspects(slot):
            writes = [await _first_write(access, ctx, run) for _ in range(2)]
            binding.restless.compare(slot, *writes, acting=not isinstance(access, Check))
        await run(ctx)


async def _first_write(access: Reads, ctx: Context[Any, Any], run: StepFunction) -> Write | None:
    trial = (Rehearsal if isinstance(access, Rehearsal) else Check)(access.binding, access.key, access.versions)
    trial.mask, trial.unreachable = access.mask, access.unreachable
    trial.begin(access.step, ctx.kind, ctx.raw)
    try:
        await run(trial.context())
    except Work as work:
        if work.write is None and isinstance(access, Rehearsal):
            raise  # only the step's own activity can tell
        return work.write
    except Exception:
        pass  # the run that follows reports it
    return None
