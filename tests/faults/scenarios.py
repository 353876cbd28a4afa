"""The bundled controllers' scenarios, and a walk through one."""

from importlib import import_module
from types import SimpleNamespace

from perdure.testing import eventually
from perdure.testing.faults.scenario import PHASES

CONTROLLERS = ("sesame", "globalservice", "serviceexport", "resourceimport", "apischeme")
WRITE_WINDOW = "--dns-write-window=12s"
"""No fault holds a write for longer. A run is judged only once the watch for a late write has ended."""


def scenario_of(controller):
    module = import_module(f"tests.{controller}.scenario")
    if controller != "apischeme":
        return module
    # A frequent check of the DNS would make up for a lost wake, and so hide it.
    slow = {"prepare": lambda lab: [*module.prepare(lab), "--dns-check-interval=10m", WRITE_WINDOW]}
    return SimpleNamespace(**vars(module) | slow)


def walk(lab, scenario, names, *, patience=0):
    """Takes two instances through each phase, and returns the snapshots, by phase, on which they must agree.

    `patience` is how many seconds they may still differ after both have converged.
    """

    def alike():
        first, second = (scenario.snapshot(lab, name) for name in names)
        assert first == second, f"{first} != {second}"
        return first

    seen = {}
    try:
        for phase in PHASES:
            for name in names:
                getattr(scenario, phase)(lab, name)
            for name in names:
                eventually(lambda name=name, phase=phase: scenario.converged(lab, name, phase))
            seen[phase] = eventually(alike, patience)
    finally:
        for name in names:
            scenario.cleanup(lab, name)
    return seen
