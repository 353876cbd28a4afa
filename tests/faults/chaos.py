"""`make chaos`: every fault, on every bundled controller."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from perdure.lab import Lab
from perdure.testing import FaultsFound, check_faults
from perdure.testing.faults.report import KINDS, table
from tests.faults.scenarios import CONTROLLERS, scenario_of


def reports(lab, controllers, **options):
    """Each controller's report, whether or not it survived. They run side by side, since the harness mostly waits."""

    def report(controller):
        try:
            found = check_faults(lab, controller, scenario_of(controller), **options)
        except FaultsFound as error:
            found = error.report
        print(
            f"{controller}: {len(found.suffered)} runs, {len(found.failures)} failed",
            *found.remarks(),
            sep="\n",
            flush=True,
        )
        return found

    for controller in controllers:  # installing a CRD restarts the garbage collector, which no run should suffer
        scenario_of(controller).prepare(lab)
    with ThreadPoolExecutor(len(controllers)) as pool:
        return list(pool.map(report, controllers))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("controllers", nargs="*", metavar="CONTROLLER", help="default: all five")
    parser.add_argument("--kind", action="append", choices=KINDS, help="default: all")
    parser.add_argument("--sample", type=int, help="only so many faults of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--list", action="store_true", help="name every fault that was survived")
    given, began = parser.parse_args(), time.monotonic()
    if unknown := set(given.controllers) - set(CONTROLLERS):
        parser.error(f"there is no scenario for {', '.join(unknown)}: choose from {', '.join(CONTROLLERS)}")
    with Lab() as lab:
        options = {"kinds": given.kind or KINDS, "sample": given.sample, "seed": given.seed}
        found = reports(lab, sorted(set(given.controllers)) or CONTROLLERS, **options)
    for report in found if given.list else ():
        print(
            *(f"survived {report.controller}, {each.fault}" for each in report.suffered if not each.problem), sep="\n"
        )
    print(f"\n{table(found)}\n\nIt took {time.monotonic() - began:.0f} s.")
    return any(report.failures or not report.suffered for report in found)


if __name__ == "__main__":
    sys.exit(main())
