"""The Events, log lines and metrics for what has happened to a run."""

from __future__ import annotations

import logging

from perdure.engine.procedures import standing
from perdure.engine.procedures.scene import Scene
from perdure.objects.runs import OpenRun, PastRun, Record
from perdure.telemetry import metrics

log = logging.getLogger(__name__)

_WHY = {"inputs": "for new inputs", "schedule": "on schedule", "request": "on request"}


async def announce(scene: Scene, before: Record, after: Record, run_id: str) -> None:
    was, run = (each.run if each.run and each.run.id == run_id else None for each in (before, after))
    ended = after.last if after.last and after.last.id == run_id and after.last != before.last else None
    if (begun := run or ended) and begun.trigger and not (was and was.trigger):
        await _say(scene, "ProcedureStarted", f"run {run_id} has begun, {_WHY[begun.trigger]}")
    if run and not run.changes:  # of the others, the status tells
        problem = standing.of_run(scene, run)
        if _troubles(run) - _troubles(was):
            await _say(scene, "ProcedureTroubled", problem.message, warning=True)
    if run and run.questions().keys() - (was.questions() if was else {}).keys():
        await _say(scene, standing.AWAITING, standing.of_run(scene, run).message)
    if ended:
        await _end(scene, ended)


def summary(run: PastRun) -> str:
    return f"run {run.id} " + ("has succeeded" if run.outcome == "succeeded" else f"was rolled back: {run.cause}")


async def _end(scene: Scene, run: PastRun) -> None:
    labels = {"controller": scene.ctx.controller.name, "procedure": scene.procedure.name, "outcome": run.outcome}
    metrics.RUNS.add(1, labels)
    metrics.RUN_DURATION.record(max(0, run.ended - run.began), labels)
    failed = run.outcome in ("failed", "aborted")
    reason = "ProcedureFailed" if failed else "ProcedureSucceeded" if run.outcome == "succeeded" else "ProcedureLeft"
    await _say(scene, reason, summary(run), warning=failed)


def _troubles(run: OpenRun | None) -> set[str]:
    if run is None:
        return set()
    now = {f"undo {run.at[0]}": run.back} if run.back else run.reached()
    return {name for name, entry in now.items() if entry.tries} | ({run.fault.mark} if run.fault else set())


async def _say(scene: Scene, reason: str, message: str, *, warning: bool = False) -> None:
    log.log(logging.WARNING if warning else logging.INFO, "%s", message)
    await scene.ctx.event(reason, f"procedure {scene.procedure.name}: {message}", warning=warning)
