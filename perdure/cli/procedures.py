"""The text that `perdure explain` prints for a procedure."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from perdure.cli.common import ago, coming, span, table
from perdure.objects.kind import Json

_MOST_ACTIONS = 30
_MOST_QUESTIONS = 10
_DUE = {"do": "next try", "until": "has held long enough", "sleep": "ends", "window": "opens"}


def lines(told: Json) -> Iterator[str]:
    run, last = told["run"], told["lastRun"]
    fields = [("Problem", told["problem"])]
    if run:
        fields += _open(run)
    if told["requests"]:
        fields.append(("Requested", f"runs that have yet to begin: {told['requests']}"))
    if last:
        cause = f", and was rolled back: {last['cause']}" if last["cause"] else ""
        verb = last["outcome"] if last["outcome"] in ("succeeded", "failed") else "ended"
        fields.append(("Last run", f"{last['id']} {verb} {ago(last['ended'])}, after {span(last['seconds'])}{cause}"))
        if last["outcome"] != "succeeded":
            fields.append(("Last success", ago(told["lastSuccess"]) if told["lastSuccess"] else "never"))
    if told["nextRun"]:
        fields.append(("Next run", f"{coming(told['nextRun'])}, by {told['schedule']} in {told['timezone']}"))
    shown = run or last
    if shown:
        fields += [("Workflow", shown["workflowId"]), ("Temporal UI", shown["url"])]
    rows = [(f"{name}:", value) for name, value in fields if value]
    yield from ("", f"Procedure {told['name']}:" + ("" if rows else " it has had no run"))
    yield from (f"  {line}" for line in table(rows))
    if shown and shown["actions"]:
        yield "  Actions:" if run else "  Last actions:"
        yield from (f"    {line}" for line in _actions(shown["actions"]))


def _open(run: Json) -> Iterator[tuple[str, str]]:
    yield "Open run", ", ".join(filter(None, (run["id"], run["purpose"], f"begun {ago(run['began'])}")))
    # The actions and the questions tell the rest.
    told = run["state"] in ("InProgress", "AwaitingApproval", "RollingBack")
    yield "State", run["state"] + ("" if told else f": {run['message']}")
    yield "Cause", run["cause"]
    for question in run["questions"][:_MOST_QUESTIONS]:
        yield "Asks", question["message"]
        yield "To approve", question["command"]
    if rest := run["questions"][_MOST_QUESTIONS:]:
        yield "Asks", f"{len(rest)} more; see -o yaml"


def _actions(actions: Sequence[Json]) -> Iterator[str]:
    """Of many, those that are open or have failed, and then the latest."""
    latest = reversed(range(len(actions)))
    kept = sorted(latest, key=lambda at: (actions[at]["state"] in ("done", "undone"), actions[at]["state"] == "failed"))
    yield from table([_action(actions[at]) for at in sorted(kept[:_MOST_ACTIONS])])
    if rest := kept[_MOST_ACTIONS:]:
        yield f"and {len(rest)} more; see -o yaml"


def _action(action: Json) -> tuple[str, ...]:
    notes = [
        action["message"],
        action["failures"] and f"failed attempts: {action['failures']}",
        action["due"] and f"{_DUE.get(action['kind'], 'goes on')} {coming(action['due'])}",
        action["deadline"] and f"times out {coming(action['deadline'])}",
    ]
    took = f"took {span(action['seconds'])}" if action["ended"] else ""
    return action["name"], action["kind"], action["state"], ago(action["began"]), took, "; ".join(filter(None, notes))
