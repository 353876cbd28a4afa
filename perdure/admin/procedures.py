"""What `explain` tells of an object's procedures. It is read from their records, so it needs no worker."""

from __future__ import annotations

import shlex
from collections.abc import Callable

from perdure.admin.targets import Target
from perdure.admin.times import iso
from perdure.base.errors import StepError
from perdure.engine.procedures import onlooker, standing, triggers
from perdure.engine.procedures.prospects import purpose
from perdure.engine.procedures.scene import Scene
from perdure.objects.kind import Json
from perdure.objects.names import APPROVE
from perdure.objects.runs import Entry, OpenRun, PastRun, Record
from perdure.sdk.tagged import untagged

Link = Callable[[str], Json]
"""Gives the `workflowId` and the `url` of a run."""


def procedures(target: Target, obj: Json | None, link: Link) -> list[Json]:
    if obj is None or target.key.kind:
        return []
    controller = target.controller
    records = {record.procedure: record for record in onlooker.own_records(controller, obj)}
    scenes = (onlooker.scene_on(controller, name, obj) for name in controller.workflow.procedures)
    return [_procedure(target, scene, records.get(scene.procedure.name), link) for scene in scenes]


def _procedure(target: Target, scene: Scene, record: Record | None, link: Link) -> Json:
    run, last = (record.run, record.last) if record else (None, None)
    told = {
        "name": scene.procedure.name,
        "settled": record and untagged(record.settled),
        "run": run and _open(target, scene, run) | link(run.id),
        "lastRun": last and _past(last) | link(last.id),
        "lastSuccess": iso(record.succeeded) if record else None,
        **dict.fromkeys(("schedule", "timezone", "nextRun")),
        "requests": 0,
        "problem": "",
    }
    try:
        if scene.record and not record:
            told["problem"] = "its record came with a restored or copied object, and no operator has taken it up yet"
        tended = triggers.tended(scene)
        told["requests"] = tended.requests
        if scene.schedule:
            told["schedule"], told["timezone"] = scene.schedule
            told["nextRun"] = None if scene.deleting else iso(triggers.scheduled(scene, tended))
    except StepError as error:
        told["problem"] = error.message
    return told


def _open(target: Target, scene: Scene, run: OpenRun) -> Json:
    actions = {name: _action(name, entry, entry) for name, entry in run.entries.items()}
    if run.back:
        name, entry = run.at[0], run.entries[run.at[0]]
        actions[name] = _action(name, entry, run.back) | {"state": "undoing"}
    return {
        "id": run.id,
        "state": onlooker.state_of(scene, run),
        "message": standing.of_run(scene, run).message,
        "trigger": run.trigger,
        "purpose": purpose(run) if run.trigger else "",
        "inputs": untagged(run.inputs),
        "previous": untagged(run.previous),
        "began": iso(run.began),
        "cause": run.cause,
        "actions": list(actions.values()),
        "questions": [_question(target, run, name, text) for name, text in run.questions().items()],
    }


def _past(run: PastRun) -> Json:
    return {
        "id": run.id,
        "outcome": run.outcome,
        "trigger": run.trigger,
        "began": iso(run.began),
        "ended": iso(run.ended),
        "seconds": _seconds(run),
        "cause": run.cause,
        "actions": [_action(name, entry, entry) for name, entry in run.entries.items()],
    }


def _action(name: str, entry: Entry, work: Entry) -> Json:
    """`work` is the action itself, or its taking back."""
    return {
        "name": name,
        "kind": entry.kind,
        "state": _state(entry),
        "began": iso(entry.began),
        "ended": iso(entry.ended),
        "seconds": _seconds(entry),
        "message": work.error or work.note,
        "failures": work.tries,
        "due": iso(work.due),
        "deadline": iso(work.deadline),
    }


def _seconds(over: Entry | PastRun) -> float | None:
    return round(over.ended - over.began, 1) if over.ended else None


def _state(entry: Entry) -> str:
    if entry.ended:
        return "undone" if entry.undone else "failed" if entry.error else "done"
    if entry.state == "running" and entry.kind not in ("do", "workflow"):
        return "waiting"
    return "retrying" if entry.state == "resting" else entry.state


def _question(target: Target, run: OpenRun, name: str, text: str) -> Json:
    where = ["-n", target.key.namespace] if target.key.namespace else []
    command = ["perdure", "approve", f"{target.kind.name.lower()}/{target.key.name}", run.token(name), *where]
    return {"name": name, "message": text, "command": shlex.join(command), "annotation": f"{APPROVE}={run.token(name)}"}
