"""What the Temporal UI shows about a workflow, in Markdown."""

from __future__ import annotations

from datetime import UTC, datetime

from perdure.apis.kind import Key
from perdure.durable.messages import State
from perdure.text import clip, markdown

_LONGEST_SUMMARY = 180


def title(kind: str, key: Key) -> str:
    return f"{key.kind or kind} {key._replace(kind='')}"


def summary(text: str) -> str:
    return clip(markdown(text), _LONGEST_SUMMARY)


def details(state: State) -> str:
    standing = state.standing
    lines = [f"**{markdown(title(state.kind, standing.key))}** is **{standing.phase}** since {_time(standing.since)}"]
    if standing.deleting:
        lines.append("It is being deleted.")
    if state.running:
        lines.append(f"Running: {markdown(', '.join(state.running))}")
    if standing.message:
        label = "Waits for" if standing.phase == "Waiting" else "Last error"
        lines.append(f"{label}, in step {markdown(standing.step)}: {markdown(standing.message)}")
    if due := min(filter(None, (state.resume_at, state.check_at)), default=None):
        lines.append(f"Looks again at {_time(due)}, or when something changes.")
    if state.passes:
        lines.append(f"Last woken by: {markdown(', '.join(state.passes[-1].causes))}")
    return "\n\n".join(lines)


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
