"""The fault runs of procedures. Temporal loses its database in them, so each has the lab to itself."""

from functools import partial

from perdure.testing import Kit, hurry
from perdure.testing.lifecycle import Lifecycle
from perdure.testing.runs import open_actions, open_runs, play_kubelet
from tests.testing import fleets

EVERYTHING = "tests.testing.fleets:everything"
FLEET = fleets.fleet("NAME", "everything")


def outside(lab):
    (folder := lab.dir / "fleets").mkdir(exist_ok=True)
    return partial(fleets.held_for, folder), ["--outside", str(folder)]


def upgrade(version, lab, **options):
    held, flags = outside(lab)
    with Kit(lab) as kit, fleets.ticket_office(lab):
        change = {"spec": {"version": version}}
        return kit.check_faults(EVERYTHING, FLEET, change=change, outside=held, flags=flags, **options)


class Abandoned(Lifecycle):
    """The object is deleted while its run waits for approval."""

    def converged(self, lab, name, phase):
        if phase != "change":
            return super().converged(lab, name, phase)
        obj = lab.cluster.get(fleets.fleet(name, "everything"))
        hurry(lab.cluster, obj, time_out=["go"])
        play_kubelet(lab.cluster, obj, ())
        return [list(open_actions(run)) for run in open_runs(obj)] == [["go"]]

    def verify(self, lab, name, phase):
        assert len(self._outside(name)) == (3 if phase == "change" else 0)


def abandon(lab, **options):
    held, flags = outside(lab)
    scenario = Abandoned([fleets.everything], FLEET, {"spec": {"version": "2"}}, [], held, flags)
    return Kit(lab).check_faults(EVERYTHING, scenario, **{"only": " in delete: ", **options})


PROCEDURES = {
    "upgrade": partial(upgrade, "2"),
    "rollback": partial(upgrade, fleets.BAD),
    "deletion": abandon,
}
"""Each takes a lab and the options of `check_faults`."""
