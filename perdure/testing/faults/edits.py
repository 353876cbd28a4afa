"""What a person does with kubectl, behind the operator's back: replacing an object, or putting a saved copy back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from perdure.lab import ApiError
from perdure.objects.fields import annotations_of, dig
from perdure.objects.kind import Json
from perdure.objects.patches import patched
from perdure.testing.calls import Call
from perdure.testing.faults.runs import Driver, Run
from perdure.testing.waiting import eventually


def save(driver: Driver, run: Run) -> None:
    """Before the change, as `kubectl get -o yaml` would."""
    for path in _writes(driver, run):
        run.saved[path] = driver.rig.clusters[run.fault.target.server].request("GET", path)


def replace(driver: Driver, runs: Sequence[Run]) -> None:
    """The change comes with `kubectl replace`, whose file lacks the finalizers and the operator's annotations."""
    with _unseen(driver, runs):
        for run in runs:
            for path, calls in _writes(driver, run).items():
                ours = {name for call in calls for name in dig(call.json, "metadata", "annotations") or ()}
                live = _put(driver, run, path, {}, finalizers=None, annotations=dict.fromkeys(ours))
                run.suffered = bool(live["metadata"].get("finalizers") or ours & set(annotations_of(live)))
            driver.act(run)


def put_back(driver: Driver, runs: Sequence[Run]) -> None:
    """The deletion follows at once, so that a clean-up which trusts the copy misses what the change has made."""
    with _unseen(driver, runs):
        for run in runs:
            for path, saved in run.saved.items():
                try:
                    _put(driver, run, path, saved)
                    run.suffered = True
                except ApiError as error:
                    if error.status != 422:  # the change has set a field that cannot be set back
                        raise
            driver.act(run)


@contextmanager
def _unseen(driver: Driver, runs: Sequence[Run]) -> Iterator[None]:
    """So that the operator meets both edits at once, as it does when they are one."""
    target = runs[0].fault.target
    with driver.rig.proxies[target.server].silence(resource=target.resource):
        yield


def _writes(driver: Driver, run: Run) -> dict[str, list[Call]]:
    return driver.baseline.subjects(run.instance).get(run.fault.target, {})


def _put(driver: Driver, run: Run, path: str, saved: Json, **drop: Json | None) -> Json:
    """Returns the object as it was."""
    cluster = driver.rig.clusters[run.fault.target.server]

    def put() -> Json | None:
        live: Json = cluster.request("GET", path)
        meta = {**(saved or live)["metadata"], "resourceVersion": live["metadata"]["resourceVersion"]}
        try:
            cluster.request("PUT", path, patched({**(saved or live), "metadata": meta}, {"metadata": drop}))
        except ApiError as error:
            if error.status != 409:
                raise
            return None
        return live

    return eventually(put)
