"""What the Temporal UI shows about a workflow, in Markdown."""

from __future__ import annotations

import re
from datetime import UTC, datetime

from perdure.base.report import PROCEDURE
from perdure.base.text import clip, markdown, printable
from perdure.durable.messages import Standing, State
from perdure.objects.kind import Key
from perdure.objects.names import SUSPEND

_LONGEST_SUMMARY = 180
_LONGEST_LABEL = 64
_MOST_CHANGES = 8
_MARKUP = re.compile(r"[\\`*_\[\]<~]")

_PROBLEMS = {"Waiting": "Waiting", "Stalled": "Refused"}
_OUTLOOKS = {
    "Ready": "Nothing is left to do.",
    "Retrying": "Temporal retries the step: see Pending Activities. A change to the object tries it at once.",
    "Stalled": "It is not tried again until the object, or something that it depends on, changes.",
    "Suspended": f"Nothing is done until the annotation `{SUSPEND}` is removed.",
}


def title(kind: str, key: Key) -> str:
    return f"{key.kind or kind} {key._replace(kind='')}"


def summary(text: str) -> str:
    return clip(markdown(text), _LONGEST_SUMMARY)


def label(text: str) -> str:
    """The end of a message, where its cause is. The timeline shows every escape, so only inline markup gets one."""
    if len(text) > _LONGEST_LABEL:
        text = "…" + text[-_LONGEST_LABEL:].split(" ", 1)[-1]
    return clip(_MARKUP.sub(r"\\\g<0>", printable(text)), _LONGEST_SUMMARY)


def details(state: State) -> str:
    """It names the object, because only a workflow's first run has a summary."""
    standing = state.standing
    parts = [f"**{markdown(title(state.kind, standing.key))}** is **{standing.phase}** since {_time(standing.since)}."]
    if standing.deleting and standing.phase != "Deleting":
        parts.append("Its deletion has begun, and waits for this workflow.")
    if standing.message:
        parts.append(_problem(standing))
    if state.running:
        parts.append(f"**Running now:** {', '.join(f'`{step}`' for step in state.running)}")
    elif outlook := _OUTLOOKS.get(standing.phase):
        parts.append(outlook)
    if due := min(filter(None, (state.resume_at, state.check_at)), default=None):
        parts.append(f"It looks again at {_time(due)}, or when something changes.")
    if every := state.checked_every:
        parts.append(f"It is checked every {every:g} s. Each check is an attempt of the pending activity.")
    if state.passes:
        last = state.passes[-1]
        parts.append(f"**Last woken** at {_time(last.began)}: {markdown('; '.join(last.causes))}")
    if changed := next((each for each in reversed(state.passes) if each.changes), None):
        lines = [markdown(change) for change in changed.changes[:_MOST_CHANGES]]
        lines += ["and more"] * (len(changed.changes) > _MOST_CHANGES)
        parts += [f"**Last changes**, at {_time(changed.began)}:", "\n".join(f"- {line}" for line in lines)]
    return "\n\n".join(parts)


def run_details(kind: str, owner: str, purpose: str, standing: Standing) -> str:
    subject = ", ".join(filter(None, (f"**{markdown(title(kind, standing.key))}**", markdown(purpose))))
    about = f"For {subject}. The object's own workflow is {markdown(owner)}."
    return "\n\n".join(filter(None, (about, markdown(standing.message[:1].upper() + standing.message[1:]))))


def _problem(standing: Standing) -> str:
    heading = _PROBLEMS.get(standing.phase, "Last error")
    where = f"the {standing.step}" if standing.step.startswith(PROCEDURE) else f"the step `{standing.step}`"
    return f"**{heading}** in {where}: {markdown(standing.message)}"


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
