"""Chooses the faults, and orders their runs so that many can share one operator."""

from __future__ import annotations

import random
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path

from perdure.lab import Lab
from perdure.testing.faults import edits, injection
from perdure.testing.faults.baseline import Baseline
from perdure.testing.faults.report import Fault, FaultKind, FaultReport, Outcome
from perdure.testing.faults.rig import Rig
from perdure.testing.faults.runs import Driver, Run
from perdure.testing.faults.scenario import PHASES, Scenario

_TRIES = 3
_SIDE_BY_SIDE = 16

_Inject = Callable[[Driver, Sequence[Run]], None]
_INJECTIONS: dict[FaultKind, _Inject] = {
    "crash-before": injection.crash,
    "crash-after": injection.crash,
    "lost-reply": injection.lose_replies,
    "stale-watch": injection.withhold_events,
    "missed-events": injection.withhold_events,
    "replaced": edits.replace,
    "saved-copy": edits.put_back,
    "temporal-pause": injection.pause_temporal,
}


def try_faults(
    lab: Lab,
    controller: str,
    scenario: Scenario,
    kinds: Sequence[FaultKind],
    sample: int | None,
    seed: int,
    timeout: float,
    env: Mapping[str, str | Path],
) -> FaultReport:
    outcomes: dict[Fault, Outcome] = {}
    with Rig(lab, controller, scenario, env) as rig:
        driver = Driver(rig, Baseline(rig), timeout)
        faults = [fault for kind in kinds for fault in _chosen(driver.baseline.faults, kind, sample, seed)]
        for _ in range(_TRIES):
            # A restart could cause, or mend, what another kind of fault is blamed for. So crashes come apart.
            for crashes in (False, True):
                batch = [fault for fault in faults if fault.kind.startswith("crash") == crashes]
                outcomes |= {outcome.fault: outcome for outcome in _try(driver, batch)}
            faults = [fault for fault in faults if not (outcomes[fault].suffered or outcomes[fault].problem)]
    return FaultReport(controller, list(outcomes.values()))


def _chosen(faults: Sequence[Fault], kind: FaultKind, sample: int | None, seed: int) -> list[Fault]:
    found = [fault for fault in faults if fault.kind == kind]
    return found if sample is None else random.Random(f"{seed} {kind}").sample(found, min(sample, len(found)))


def _try(driver: Driver, faults: Sequence[Fault]) -> list[Outcome]:
    """Every run lives through all the phases, since harm done in one may only show in the next."""
    rig = driver.rig
    runs = list(map(Run, faults, rig.instances(len(faults))))

    def advance(phase: str, chosen: Sequence[Run]) -> None:
        for group in _chunks([run for run in chosen if not run.problem]):
            for run in group:
                if (run.fault.kind, phase) == ("saved-copy", "change"):
                    edits.save(driver, run)
                rig.act(run.instance, phase)
            driver.settle(group)

    try:
        for index, phase in enumerate(PHASES):
            advance(phase, [run for run in runs if index < PHASES.index(run.fault.phase)])
        for inject, group in _groups([run for run in runs if not run.problem]):
            inject(driver, group)
            driver.settle(group)
        for index, phase in enumerate(PHASES):
            advance(phase, [run for run in runs if index > PHASES.index(run.fault.phase)])
        return [_outcome(driver, run) for run in runs]
    finally:
        for run in runs:
            if run.instance.phase:
                rig.scenario.cleanup(rig.lab, run.instance.name)


def _outcome(driver: Driver, run: Run) -> Outcome:
    # Looking once more catches a write that came late.
    wrong = run.problem or driver.baseline.mismatch(run.instance)
    problem = "\n".join(filter(None, (wrong, driver.baseline.trespass(run.instance))))
    return Outcome(run.fault, run.suffered, problem, driver.rig.log(run.instance) if problem else "")


def _groups(runs: Sequence[Run]) -> Iterator[tuple[_Inject, Sequence[Run]]]:
    groups: dict[tuple[_Inject, Hashable], list[Run]] = {}
    for run in runs:
        kind, _, target = run.fault
        shared = (kind, target) if target.verb in ("watch", "") else None  # these runs share a watch
        groups.setdefault((_INJECTIONS[kind], shared), []).append(run)
    for (inject, _), group in groups.items():
        yield from ((inject, chunk) for chunk in _chunks(group))


def _chunks(runs: Sequence[Run]) -> list[Sequence[Run]]:
    return [runs[start : start + _SIDE_BY_SIDE] for start in range(0, len(runs), _SIDE_BY_SIDE)]
