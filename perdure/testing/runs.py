"""Reads an object's runs, and plays the parts of a person and of the clock in them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from perdure.objects.fields import annotations_of, dig
from perdure.objects.kind import Json, Key
from perdure.objects.names import APPROVE, SKIP, runs_among
from perdure.objects.patches import pinned
from perdure.objects.runs import Entry, OpenRun, PastRun, Record, clock, parsed
from perdure.testing import workloads

if TYPE_CHECKING:
    from perdure.lab import Cluster

_SOON = 1.0


def records(obj: Json | None) -> Iterator[Record]:
    """Of all controllers. It takes a patch too."""
    for text in runs_among(dig(obj, "metadata", "annotations") or {}).values():
        with suppress(ValueError):
            yield parsed(text)


def open_runs(obj: Json | None) -> list[OpenRun]:
    return [record.run for record in records(obj) if record.run]


def last_run(obj: Json | None, procedure: str) -> PastRun | None:
    """How the procedure's last run on an object has ended. None before the first has, and while another is open."""
    return next((each.last for each in records(obj) if each.procedure == procedure and not each.run), None)


def open_actions(run: OpenRun) -> dict[str, Entry]:
    """By their names in the timeline, where a rollback has `undo NAME` and `withdraw NAME`."""
    if run.back and not run.foreign:
        return {taking_back(run.at[0], run.entries[run.at[0]]): run.back}
    return run.reached()


def taking_back(action: str, entry: Entry) -> str:
    return f"{'withdraw' if entry.kind == 'advance' else 'undo'} {action}"


def hurry(cluster: Cluster, obj: Json, time_out: Collection[str] = ()) -> bool:
    """Spares an object's runs one wait: gives an approval, or moves the clock to the end of a sleep, hold or window.

    The actions named in `time_out` get their timeout instead. It does not wait, and returns whether a run is open.
    """
    runs = open_runs(obj)
    actions = [each for run in runs for each in open_actions(run).items()]
    asked = [
        run.token(name)
        for run in runs
        for name, entry in run.reached().items()
        if entry.kind == "approval" and name not in time_out
    ]
    if asked:
        if not any(run.approved(obj) for run in runs):
            annotate(cluster, obj, APPROVE, asked[0])
    else:
        # An action with no end in sight is at work, and the time that it has for that must not be taken from it.
        ends = [entry.deadline if name in time_out else entry.due for name, entry in actions]
        deadlines = [entry.deadline for _, entry in actions if entry.deadline]
        if ends and (seconds := min(ends + deadlines) - clock(obj)) > _SOON:
            move_clock(cluster, obj, seconds)
    return bool(runs)


def play_kubelet(cluster: Cluster, obj: Json, unless_at: Collection[str]) -> None:
    """Marks the workloads as running, but never one that was changed for a milestone among these actions."""
    if found := workloads.under_way(cluster, obj):
        # Read after the workloads, so that it has every milestone that they show.
        runs = open_runs(cluster.get(obj))
        if not any(name in unless_at for run in runs for name in open_actions(run)):
            workloads.mark_running(cluster, found)


def move_clock(cluster: Cluster, obj: Json, seconds: float) -> bool:
    return annotate(cluster, obj, SKIP, repr(float(annotations_of(obj).get(SKIP, 0)) + seconds))


def annotate(cluster: Cluster, obj: Json, key: str, value: str) -> bool:
    """Only this very version of the object, for which the value was chosen. Returns whether that was still there."""
    from perdure.lab import ApiError

    place, patch = Key.of(obj), pinned({"metadata": {"annotations": {key: value}}}, obj)
    try:
        cluster.patch(cluster.kind_of(obj), place.name, place.namespace, patch)
    except ApiError as error:
        if not (error.absent or error.status == 409):
            raise
        return False
    return True
