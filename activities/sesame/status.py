"""The two counts and the `Available` condition."""

from __future__ import annotations

from activities.sesame.admission import NOT_ADMITTED, admitted
from activities.sesame.ownership import owner_of, target_of
from activities.sesame.settings import SesameContext
from perdure import Json, Refused, Report, dig, with_condition
from perdure.apis.builtin import DAEMON_SET, DEPLOYMENT
from perdure.objects.fields import condition_of
from perdure.objects.names import is_label

_NO_ENVOY = "Envoy daemonset does not have minimum availability."
_LONGEST_MESSAGE = 32768  # the CRD's limit


async def write_status(ctx: SesameContext, report: Report) -> None:
    if not ctx.deleting:
        await ctx.set_status(await _status(ctx))
    # The condition's wording is fixed, so what holds a step back is told in an Event.
    for problem in report.problems:
        if problem.reason != NOT_ADMITTED:
            await ctx.event(problem.reason or "StepFailed", f"{problem.step}: {problem.message}", warning=True)


async def _status(ctx: SesameContext) -> Json:
    target, deployment, daemon_set = target_of(ctx.raw), None, None
    if is_label(target):
        deployment, daemon_set = await ctx.get(DEPLOYMENT, "sesame", target), await ctx.get(DAEMON_SET, "envoy", target)
    try:
        await admitted(ctx)
        status, reason, message = availability(deployment, daemon_set)
    except Refused as refusal:
        status, reason, message = "False", NOT_ADMITTED, refusal.message
        deployment, daemon_set = (each if owner_of(each) == ctx.key else None for each in (deployment, daemon_set))
    condition = {"type": "Available", "status": status, "reason": reason, "message": message[:_LONGEST_MESSAGE]}
    return {
        "availableSesames": dig(deployment, "status", "availableReplicas") or 0,
        "availableEnvoys": dig(daemon_set, "status", "numberAvailable") or 0,
        "conditions": with_condition(dig(ctx.raw, "status", "conditions"), condition),
    }


def availability(deployment: Json | None, daemon_set: Json | None) -> tuple[str, str, str]:
    """The status, reason and message of an admitted Sesame's condition."""
    if deployment is None:
        return "False", "SesameUnavailable", "Sesame deployment does not exist."
    if daemon_set is None:
        return "False", "SesameUnavailable", "Envoy daemonset does not exist."
    envoys = dig(daemon_set, "status", "numberAvailable")
    if not (available := condition_of(deployment, "Available")):
        return "Unknown", "SesameUnknown", "Sesame status unknown."
    said = available.get("message", "")
    match available.get("status"):
        case "True" if envoys:
            return "True", "SesameAvailable", "Sesame has minimum availability."
        case "True":
            return "False", "SesameUnavailable", _NO_ENVOY
        case "False" if envoys:
            return "False", "SesameUnavailable", f"Sesame {said.lower()}"
        case "False":
            return "False", "SesameUnavailable", f"{_NO_ENVOY} Sesame {said.lower()}"
    return "Unknown", "SesameUnknown", f"Sesame status unknown. {said}"
