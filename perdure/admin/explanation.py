"""Turns the facts about an object into an answer: why it is as it is, and what would move it on."""

from __future__ import annotations

from functools import partial
from urllib.parse import quote

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflow.v1 import PendingActivityInfo

from perdure.admin.explain import Facts, event_time
from perdure.admin.outward import UNKNOWN
from perdure.admin.procedures import procedures
from perdure.admin.rows import NO_WORKFLOW
from perdure.admin.times import iso
from perdure.base.report import PROCEDURE
from perdure.durable import names
from perdure.durable.messages import PassRecord
from perdure.objects.fields import conditions_of, finalizers_of, terminating
from perdure.objects.kind import Json
from perdure.objects.names import SUSPEND
from perdure.objects.readiness import RUN_AGAIN

_NO_WORKER = "No worker of {} is alive, so nothing moves on: start `perdure run`, or see why its pods are down."
_REMEDIES = {
    "is attempting to grant RBAC permissions": (
        "The operator needs `bind` on the role that it binds, or `escalate` on the one that it writes. "
        "Apply what `perdure rbac` prints. If the controller's `permissions` name the roles, add this one first."
    ),
    RUN_AGAIN: "Find the cause in the logs of the Job's pods, and mend it. Then delete the Job with kubectl.",
    "exists and does not belong to": "Remove the foreign object or hand it over, or have this one want another name.",
    "is forbidden": "Grant that to the operator. `perdure doctor`, with its credentials, lists all that they lack.",
    "Perdure is backing off": "Stop the other controller, or suspend this object while that one is in charge.",
    "is its CRD installed?": "Install the CRD. The operator notices it without a restart.",
}
_OF_PROCEDURE = {
    "Stalled": "Mend the cause, in the object or in the procedure's code. `perdure diff` shows what an edit would do.",
    "Waiting": "The run goes on by itself. `perdure abort` has it rolled back.",
}
_BY_PHASE = {
    "Retrying": "It is retried by itself, and at once if the object changes or after `perdure reconcile`.",
    "Stalled": "It is not retried until the object or one of its inputs changes.",
    "Waiting": "It goes on by itself when that changes.",
    "Suspended": "`perdure resume` lets it go on.",
    NO_WORKFLOW: "`perdure reconcile` starts one. If the operator starts none, check it with `perdure doctor`.",
}


def step_title(step: str) -> str:
    return step if step.startswith(PROCEDURE) else f"step {step}"


def explanation(facts: Facts, ui: str) -> Json:
    target, standing, state = facts.target, facts.standing, facts.state
    phase = _phase(facts)
    timers = [state.resume_at, state.check_at] if state else []
    due = [*timers, *(each.next_attempt_schedule_time.ToMilliseconds() / 1000 for each in facts.pending)]
    runs = procedures(target, facts.obj, partial(_run_link, facts, ui))
    return {
        "controller": target.controller.name,
        "kind": target.kind.name,
        "namespace": target.key.namespace,
        "name": target.key.name,
        "phase": phase,
        "step": standing.step if standing else "",
        "message": standing.message if standing else "",
        "deleting": terminating(facts.obj) if facts.obj else bool(standing and standing.deleting),
        "since": iso(standing.since if standing else None),
        "why": _why(facts, phase),
        "remedy": _remedy(facts, phase, runs),
        "nextTry": iso(min(filter(None, due), default=None)),
        "workerAlive": facts.alive,
        "attempts": [_attempt(each) for each in facts.pending if not each.activity_id.startswith(names.CHECKS)],
        "procedures": runs,
        "conditions": conditions_of(facts.obj),
        "warnings": [
            {"time": event_time(each), "reason": each.get("reason", ""), "message": each.get("message", "")}
            for each in facts.warnings
        ],
        "objects": [
            {"cluster": kind.cluster, "kind": kind.name, "namespace": key.namespace, "name": key.name, "state": how}
            for (kind, key), how in (facts.owned or {}).items()
        ],
        "passes": [_pass(each) for each in reversed(state.passes)] if state else [],
        "workflowId": facts.workflow_id if facts.run_id else None,
        "url": _url(facts, ui, facts.workflow_id) + f"/{facts.run_id}/history" if facts.run_id else None,
        "notes": facts.notes,
    }


def _phase(facts: Facts) -> str:
    if facts.standing:
        return facts.standing.phase
    if facts.concerned is False or _only_others_hold(facts):
        return "Unmanaged"
    return UNKNOWN if facts.blind else NO_WORKFLOW


def _only_others_hold(facts: Facts) -> bool:
    obj, controller = facts.obj, facts.target.controller
    return bool(
        obj and terminating(obj) and not controller.postpones(obj) and controller.releases not in finalizers_of(obj)
    )


def _why(facts: Facts, phase: str) -> str:
    standing, controller = facts.standing, facts.target.controller
    if standing is None:
        if facts.obj and _only_others_hold(facts):
            holders = ", ".join(finalizers_of(facts.obj)) or "its grace period"
            return f"It is being deleted, and is held not by {controller.name} but by: {holders}."
        if phase == "Unmanaged" and facts.obj and terminating(facts.obj):
            return f"{controller.name} ignores it, so the finalizer {controller.releases} holds up its deletion."
        if phase == "Unmanaged":
            return f"It does not concern {controller.name}, so it needs no workflow."
        if phase == UNKNOWN:
            return f"Its workflow cannot be asked, and {controller.name} writes no conditions that would tell."
        return "It has no open workflow" + (f"; the last one was {facts.closed}." if facts.closed else ".")
    step = step_title(standing.step).capitalize() + (" of its deletion" if standing.deleting else "")
    if phase in ("Retrying", "Stalled", "Waiting"):
        refusal = "has stalled" if standing.step.startswith(PROCEDURE) else "was refused"
        verb = {"Retrying": "fails", "Stalled": refusal, "Waiting": "waits"}[phase]
        return f"{step} {verb}: {standing.message}"
    if phase == "Suspended":
        where = "on an object that it manages" if controller.suspends and not standing.key.kind else "on it"
        waits = " Its deletion waits until it is resumed." if standing.deleting else ""
        return f"The annotation {SUSPEND} is set {where}.{waits}"
    if phase == "Ready":
        foreign = [f"{kind.name} {key}" for (kind, key), how in (facts.owned or {}).items() if how == "foreign"]
        return "Every step is done." + (f" Foreign, and so left alone: {', '.join(foreign)}." if foreign else "")
    running = ", ".join(facts.state.running if facts.state else ()) or standing.step
    return f"It is running {running}." if running else "Its pass has not ended yet."


def _remedy(facts: Facts, phase: str, runs: list[Json]) -> str:
    if facts.alive is False and phase != "Unmanaged":
        return _NO_WORKER.format(facts.target.controller.name)
    step, message = (facts.standing.step, facts.standing.message) if facts.standing else ("", "")
    if phase == "Ready" or step.startswith(PROCEDURE):
        if any(each["run"] and each["run"]["questions"] for each in runs):
            return "A run waits for a person. The command that lets it go on is below."
        if step:
            return _OF_PROCEDURE.get(phase, "")
    return next((remedy for sign, remedy in _REMEDIES.items() if sign in message), _BY_PHASE.get(phase, ""))


def _attempt(activity: PendingActivityInfo) -> Json:
    return {
        "step": activity.activity_type.name,
        "attempt": activity.attempt,
        "running": activity.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED,
        "lastFailure": activity.last_failure.message,
        "nextTry": iso(activity.next_attempt_schedule_time.ToMilliseconds() / 1000),
    }


def _pass(record: PassRecord) -> Json:
    return {
        "time": iso(record.began),
        "phase": record.phase,
        "wokenBy": record.causes,
        "changes": record.changes,
        "problems": [{"step": each.step, "outcome": each.outcome, "message": each.message} for each in record.problems],
    }


def _run_link(facts: Facts, ui: str, run: str) -> Json:
    """The UI leads from a workflow's id to its latest execution."""
    workflow_id = names.run_id(facts.workflow_id, run) if facts.workflow_id else None
    return {"workflowId": workflow_id, "url": workflow_id and _url(facts, ui, workflow_id)}


def _url(facts: Facts, ui: str, workflow_id: str) -> str:
    address, namespace = facts.temporal
    host, _, port = address.rpartition(":")
    if not ui and host.endswith((".tmprl.cloud", ".api.temporal.io")):
        ui = "https://cloud.temporal.io"
    elif not ui and host in ("localhost", "127.0.0.1") and port == "7233":
        ui = f"http://{host}:8233"  # where `temporal server start-dev` serves it
    return f"{ui.rstrip('/')}/namespaces/{quote(namespace, safe='')}/workflows/{quote(workflow_id, safe='')}"
