"""The status, in the words of cloud-ingress-operator, and the gauge that its alerts read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from activities.apischeme.rules import is_paused
from activities.apischeme.settings import APISchemeSettings, SchemeContext
from perdure import Gauge, Json, Key, Problem, Report, View, dig, timestamp
from perdure.apis.openshift import API_SCHEME
from perdure.objects.fields import condition_of

# The message of a problem with one of these reasons is complete as it is.
NO_BALANCER = "NoLoadBalancer"
NO_CLIENT = "NoCloudClient"

_REASONS = {"Ready": "Success", "Error": "Couldn't reconcile"}


async def report_state(ctx: SchemeContext, report: Report) -> None:
    if report.problem:
        state, message = "Error", message_for(report.problem, deleting=ctx.deleting)
    elif not ctx.deleting:
        state, message = "Ready", "Admin API Endpoint created"
    else:
        return
    conditions = conditions_for(dig(ctx.raw, "status", "conditions") or (), state, message, timestamp())
    await ctx.set_status({"state": state, "conditions": conditions})


def message_for(problem: Problem, *, deleting: bool) -> str:
    if deleting:
        return f"Failed to delete the DNS record: {problem.message}"
    if problem.reason in (NO_BALANCER, NO_CLIENT):
        return problem.message
    return f"Couldn't ensure the admin API endpoint: {problem.message}"


def conditions_for(conditions: Sequence[Json], state: str, message: str, now: str) -> list[Json]:
    """The last entry of each of our two types, with only that of `state` true. Other types are not ours to change."""
    ours = {each["type"]: each for each in conditions if each.get("type") in _REASONS}
    ours.setdefault(state, {"type": state})
    current = {"status": "True", "reason": _REASONS[state], "message": message}
    return [
        *(_changed(each, current if kind == state else {"status": "False"}, now) for kind, each in ours.items()),
        *(each for each in conditions if each.get("type") not in _REASONS),
    ]


def was_ready(scheme: Json) -> bool:
    return bool(condition_of(scheme, "Ready"))


def _changed(old: Json, fields: Json, now: str) -> Json:
    new = old | fields
    if new != old:
        new["lastProbeTime"] = now
    if new["status"] != old.get("status"):
        new["lastTransitionTime"] = now
    return new


def _all_ready(view: View[APISchemeSettings]) -> Iterator[tuple[float, Mapping[str, str]]]:
    served = (each for each in view.all(API_SCHEME) if view.settings.serves(Key.of(each).namespace))
    yield float(all(dig(each, "status", "state") == "Ready" for each in served if not is_paused(each))), {}


ALL_READY = Gauge(
    "cloud_ingress_operator_apischeme_status", "1 while every enabled APIScheme is Ready, else 0.", _all_ready
)
