"""Remembers the Jobs that expire, in a record on their owner, so that one which has finished is not run again."""

from __future__ import annotations

import time
from collections.abc import Collection
from datetime import datetime
from typing import Any, Literal, NamedTuple

import orjson
from pydantic import TypeAdapter, ValidationError

from perdure.apis.builtin import JOB
from perdure.base.digest import digest
from perdure.objects.fields import annotations_of, condition_of, dig, terminating
from perdure.objects.kind import LOCAL, Json, Key, Kind
from perdure.objects.once import filled, placeholder
from perdure.objects.patches import plain
from perdure.sdk import records
from perdure.sdk.context import Context
from perdure.sdk.pruning import Child, Identity, Wishes

_SKEW_SECONDS = 30  # by which this clock may be behind that of the controller which removes Jobs


class _Run(NamedTuple):
    """An item of the record, which outlives a release."""

    manifest: str
    """A digest."""
    state: Literal["Running", "Complete", "Failed", "Unseen"]
    expires: int
    """At the earliest, in seconds since 1970."""
    job: str
    owner: str
    """Digests of the two uids."""


_RUNS = TypeAdapter(dict[str, _Run])


def are_remembered(ctx: Context[Any, Any], kind: Kind) -> bool:
    return kind.resource == JOB.resource and ctx.kind.cluster == LOCAL  # another cluster's can as a rule only be read


def expires(wanted: Child) -> bool:
    return wanted.kind.resource == JOB.resource and dig(wanted.obj, "spec", "ttlSecondsAfterFinished") is not None


async def expired(ctx: Context[Any, Any], wanted: Child) -> str:
    """How a Job ended that has since expired, and is not to be run again. Empty for any other."""
    key, name = Key.of(wanted.obj), _name(ctx, wanted)
    run, found = _runs(ctx).get(name), await ctx._access.get(wanted.kind, key, False)
    if run is None or (found and not terminating(found)):
        return ""
    same, running = run.manifest == _digest(ctx, wanted), run.state == "Running"
    if same and running:
        last = found or ctx._access.departed(wanted.kind, key)
        if last and _uid(last) == run.job:
            run = _run_of(ctx, wanted, last) or run
        elif await ctx._access.get(wanted.kind, key, True):
            return ""
        elif run.owner == _uid(ctx.raw):  # if not, this is a backup that was taken while the Job ran
            run = run._replace(state="Unseen")
    # One that went before its time was deleted by someone, as one does to have it run again.
    due = same and run.state != "Running" and time.time() + _SKEW_SECONDS >= run.expires
    await _write(ctx, {name: run if due else None})
    if due and running and run.state == "Unseen":
        message = f"{wanted} went while no operator was watching. It is taken to have completed and expired"
        await ctx.event("JobExpiredUnseen", message, warning=True)
    return run.state if due else ""


async def note(ctx: Context[Any, Any], wanted: Child, stored: Json) -> None:
    await _write(ctx, {_name(ctx, wanted): _run_of(ctx, wanted, stored)})


async def forget_others(ctx: Context[Any, Any], kind: Kind, wanted: Collection[Identity], others: Wishes) -> None:
    """A Job that no step wants is run again when one does."""
    stale = []
    for name in _runs(ctx):
        cluster, namespace, job = (*name.split("/"), "", "")[:3]
        child = Child(kind, {"metadata": {"namespace": namespace or ctx.key.namespace, "name": job}})
        if (cluster or LOCAL) == kind.cluster and child.identity not in wanted and not await others.any_wants(child):
            stale.append(name)
    if stale and not await ctx.superseded():
        await _write(ctx, dict.fromkeys(stale))


def as_failed(wanted: Child) -> Child:
    """Stands for a Job that failed and expired, where its readiness is judged."""
    failed = {"type": "Failed", "status": "True", "message": "it has since expired. A new manifest runs it again"}
    return Child(wanted.kind, {**plain(wanted.obj), "status": {"failed": 1, "conditions": [failed]}})


def _run_of(ctx: Context[Any, Any], wanted: Child, job: Json) -> _Run | None:
    """None for a Job that never expires."""
    if (seconds := dig(job, "spec", "ttlSecondsAfterFinished")) is None:
        return None
    ends = (condition_of(job, name) for name in ("Complete", "Failed"))
    end = next((each for each in ends if each.get("status") == "True"), {})
    since = datetime.fromisoformat(end.get("lastTransitionTime") or job["metadata"]["creationTimestamp"])
    state = end.get("type", "Running")
    return _Run(_digest(ctx, wanted), state, int(since.timestamp()) + seconds, _uid(job), _uid(ctx.raw))


def _name(ctx: Context[Any, Any], child: Child) -> str:
    """Without the owner's own namespace, since both may be restored into another."""
    key, cluster = Key.of(child.obj), "" if child.kind.cluster == LOCAL else child.kind.cluster
    return f"{cluster}/{'' if key.namespace == ctx.key.namespace else key.namespace}/{key.name}"


def _digest(ctx: Context[Any, Any], wanted: Child) -> str:
    """A copy of the owner under another name starts afresh."""
    manifest = filled(wanted.obj, None, placeholder)
    return digest([ctx.key.name, plain({**manifest, "metadata": {**manifest["metadata"], "namespace": None}})], 12)


def _uid(obj: Json) -> str:
    return digest(obj["metadata"].get("uid"))


def _runs(ctx: Context[Any, Any]) -> dict[str, _Run]:
    try:
        return _RUNS.validate_json(annotations_of(ctx.raw).get(records.jobs_key(ctx.controller), "{}"))
    except ValidationError:
        return {}


async def _write(ctx: Context[Any, Any], changes: dict[str, _Run | None]) -> None:
    before = _runs(ctx)
    if (runs := {name: run for name, run in sorted((before | changes).items()) if run}) != before:
        text = orjson.dumps({name: tuple(run) for name, run in runs.items()}).decode() if runs else None
        loss = "its Jobs are not noted, so one that expires is run again"
        await records.write_if_allowed(ctx, {records.jobs_key(ctx.controller): text}, loss)
