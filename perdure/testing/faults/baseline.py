"""The undisturbed run: what can go wrong in it, and how another run differs from it."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from perdure.lab import ApiError
from perdure.testing.calls import Call
from perdure.testing.faults.report import RECORD, Fault, Target
from perdure.testing.faults.rig import Instance, Rig
from perdure.testing.faults.scenario import PHASES
from perdure.testing.waiting import eventually

_QUIET = 0.7
_MOST_DIFFERENCES = 6


class Baseline:
    """Two instances are run, to learn which writes and names do not depend on chance."""

    def __init__(self, rig: Rig, seconds: float = 90) -> None:
        self._rig, self._seconds = rig, seconds
        self._twins = rig.instances(2)
        self._snapshots: dict[str, object] = {}
        self._endings: dict[str, list[str]] = {}
        self.lull = 0.0
        """The longest that a procedure went without a write, as it does in a wait that nobody skips."""
        self.reaction = 0.0
        """The longest that the operator took from an action to its first write."""
        try:
            for phase in PHASES:
                self._record(phase)
                if phase == PHASES[0]:
                    self._subjects = sorted(self.subjects(self._twins[0]))
            first, second = ({twin.anonymous(call.name) for _, _, call in twin.writes} for twin in self._twins)
            self.endings = self._twins[0].diary().endings(causes=True)
            self._names = first & second
            self._left = self._left_behind(self._twins[0]) | self._left_behind(self._twins[1])
            self._touched = self._changed(self._twins[0]) | self._changed(self._twins[1])
            self.faults = list(self._faults())
        finally:
            for twin in self._twins:
                twin.phase = ""
                rig.scenario.cleanup(rig.lab, twin.name)

    def is_target(self, instance: Instance, call: Call, target: Target) -> bool:
        """Whether this is that write. Equal ones count only if they succeeded."""
        if (moments := instance.diary().moments.get(call)) or target.verb == RECORD:
            return target._replace(also=()) in (moments or ())
        this = self._target(instance, target.server, call)
        return target == this._replace(nth=self._plain_writes(instance, instance.phase)[this] + 1)

    def difference(self, instance: Instance) -> str:
        """What is wrong with an instance now, if anything."""
        rig, phase = self._rig, instance.phase
        if not rig.scenario.converged(rig.lab, instance.name, phase):
            return f"{phase} has not converged"
        return self.mismatch(instance) or _listed("it leaked", self.leaks(instance))

    def mismatch(self, instance: Instance) -> str:
        return _listed(f"after {instance.phase}", self.deviations(instance))

    def deviations(self, instance: Instance) -> list[str]:
        """Each place in which its snapshot differs."""
        phase = instance.phase
        runs = _differences(self._endings[phase], instance.diary().endings(), "the end of its runs")
        return [*_differences(self._snapshots[phase], self._snapshot(instance)), *runs]

    def leaks(self, instance: Instance) -> list[str]:
        """The objects and workflows that have outlived a deleted instance."""
        if instance.phase != PHASES[-1]:
            return []
        leaked = [str(target._replace(verb="")) for target in self._left_behind(instance) - self._left]
        return leaked + [f"the workflow {each}" for each in self._rig.workflows_of(instance)]

    def trespass(self, instance: Instance) -> str:
        """Objects that the operator changed, though it did not make them and left them alone when undisturbed."""
        return _listed("it touched", sorted(map(str, self._changed(instance) - self._touched)))

    def subjects(self, instance: Instance) -> dict[Target, dict[str, list[Call]]]:
        """The user's objects whose metadata the operator has changed, by path, with those writes."""
        writes = list(self._objects(instance))
        made = {(server, path) for server, call, path in writes if call.verb == "create"}
        found: dict[Target, dict[str, list[Call]]] = {}
        for server, call, path in writes:
            marks = call.json.get("metadata", {}).keys() & {"annotations", "finalizers"}
            if marks and (server, path) not in made and instance.name in path:
                found.setdefault(Target(server, "", call.resource), {}).setdefault(path, []).append(call)
        return found

    def _record(self, phase: str) -> None:
        rig, scenario = self._rig, self._rig.scenario
        for twin in self._twins:
            rig.act(twin, phase)
        acted = time.monotonic()

        def the_undisturbed_run() -> bool:
            rig.operator.require_running()
            if not all([scenario.converged(rig.lab, twin.name, phase) for twin in self._twins]):  # noqa: C419
                raise AssertionError(f"{phase} has not converged\n{rig.log(self._twins[0])}")
            for twin in self._twins:
                if time.monotonic() - twin.stirred < _QUIET or rig.workflows.busy(twin.name):
                    raise AssertionError(f"the operator is still at work after {phase}\n{rig.log(twin)}")
            self._snapshots[phase] = self._snapshot(self._twins[0])
            self._endings[phase] = self._twins[0].diary().endings()
            if mismatch := self.mismatch(self._twins[1]):
                raise AssertionError(f"two instances differ, so the snapshot has something of their own {mismatch}")
            return True

        eventually(the_undisturbed_run, self._seconds)
        for twin in self._twins:
            rig.verify(twin)
            moments = twin.diary().moments
            times = [call.began for when, _, call in twin.writes if when == phase and call in moments]
            self.lull = max([self.lull, *(later - earlier for earlier, later in pairwise(times))])
        first = next((call.began for when, _, call in self._twins[1].writes if when == phase), acted)
        self.reaction = max(self.reaction, first - acted)

    def _faults(self) -> Iterator[Fault]:
        for target in self._subjects:
            yield Fault("replaced", "change", target)
            yield Fault("saved-copy", "delete", target)
        for phase in PHASES:
            first, second = (self._plain_writes(twin, phase) for twin in self._twins)
            writes = sorted(
                write._replace(nth=nth + 1) for write, count in (first & second).items() for nth in range(count)
            )
            for target in (*self._moments(phase), *writes):
                yield Fault("crash-before", phase, target)
                yield Fault("crash-after", phase, target)
                yield Fault("lost-reply", phase, target)
                if target.resource != "events":  # which are not waited for that long
                    yield Fault("temporal-pause", phase, target)
                if target.verb == RECORD:
                    yield Fault("temporal-lost", phase, target)
            for when, server, resource in sorted(self._twins[0].watched & self._twins[1].watched):
                if when == phase:
                    yield Fault("stale-watch", phase, Target(server, "watch", resource))
                    yield Fault("missed-events", phase, Target(server, "watch", resource))

    def _moments(self, phase: str) -> Iterator[Target]:
        """In their order. One write as a rule ends an action and starts the next, and is then only one target."""
        diaries = [twin.diary() for twin in self._twins]
        first, second = (
            [
                diary.moments[call]
                for when, _, call in twin.writes
                if when == phase and call.succeeded and call in diary.moments
            ]
            for twin, diary in zip(self._twins, diaries, strict=True)
        )
        for moments in first:
            if moments in second and not any(moment.name in diaries[0].racing for moment in moments):
                yield moments[0]._replace(also=tuple(moment.name for moment in moments[1:]))
            else:
                yield from (moment for moment in moments if any(moment in others for others in second))

    def _plain_writes(self, instance: Instance, phase: str) -> Counter[Target]:
        """Those that have succeeded, and record no moment of a run."""
        moments = instance.diary().moments
        writes = ((at, call) for when, at, call in instance.writes[:] if when == phase and call not in moments)
        return Counter(self._target(instance, at, call) for at, call in writes if call.succeeded)

    def _snapshot(self, instance: Instance) -> object:
        found = self._rig.scenario.snapshot(self._rig.lab, instance.name)
        return instance.diary().plain(found)

    def _target(self, instance: Instance, server: str, call: Call) -> Target:
        name = instance.anonymous(call.name)
        return Target(server, call.verb, call.resource, name if name in self._names else "*")

    def _objects(self, instance: Instance) -> Iterator[tuple[str, Call, str]]:
        """Each write to an object that may have taken effect, with its server and the object's path."""
        for _, server, call in instance.writes[:]:
            if server in self._rig.clusters and call.resource != "events" and (call.status is None or call.succeeded):
                if call.verb != "create":
                    yield server, call, call.path.removesuffix("/status")
                elif name := call.name or json.loads(call.reply or "{}").get("metadata", {}).get("name"):
                    yield server, call, f"{call.path}/{name}"

    def _left_behind(self, instance: Instance) -> Counter[Target]:
        made = {(server, path): call for server, call, path in self._objects(instance) if call.verb == "create"}
        left = Counter[Target]()
        for (server, path), call in made.items():
            try:
                self._rig.clusters[server].request("GET", path)
                left[self._target(instance, server, call)] += 1
            except ApiError as error:
                if error.status != 404:
                    raise
        return left

    def _changed(self, instance: Instance) -> set[str]:
        writes = list(self._objects(instance))
        made = {(server, path) for server, call, path in writes if call.verb == "create"}
        changed = {(server, path) for server, call, path in writes if call.succeeded}
        return {f"{instance.anonymous(path)} ({server})" for server, path in changed - made}


def _differences(expected: object, found: object, path: str = "") -> Iterator[str]:
    if isinstance(expected, dict) and isinstance(found, dict):
        for key in {**expected, **found}:
            yield from _differences(expected.get(key), found.get(key), f"{path}.{key}")
    elif expected != found:
        yield f"{path or '.'} is {found!r:.300}, and undisturbed {expected!r:.300}"


def _listed(heading: str, items: Sequence[str]) -> str:
    return "\n  ".join([f"{heading}:", *items[:_MOST_DIFFERENCES]]) if items else ""
