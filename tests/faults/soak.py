"""`make soak`: all five controllers under random edits, deletions and kills, and then a check that nothing is amiss."""

import argparse
import random
import re
import sys
import time
from collections import Counter
from contextlib import ExitStack

from perdure.lab import ApiError, Lab, LabError
from perdure.testing import eventually
from perdure.testing.faults.baseline import Baseline
from perdure.testing.faults.rig import Rig
from perdure.testing.faults.scenario import PHASES
from tests.faults.scenarios import CONTROLLERS, scenario_of

LIVE = 4  # instances of each controller at a time
TURN = 0.5  # seconds
TURNS_BETWEEN_KILLS = (4, 20)
TURNS_DOWN = (0, 16)
SETTLE_SECONDS = 180

# These stay after a deletion, on purpose. If that came before the instance had converged, the Namespace may never have
# been made, and which of the Services there are depends on how far the rename had got.
KEPT = {"sesame": r"\.Namespace is None", "apischeme": r"\.?services[. ]s?NAME-[ab]\b"}


class Tenant:
    """One controller with its users, who never wait for it."""

    def __init__(self, rig, kept):
        self.rig, self.baseline, self.kept = rig, Baseline(rig), kept
        self.live, self.deleted, self.cut_short = [], [], set()

    def act(self, dice):
        if (index := dice.randrange(LIVE)) >= len(self.live):
            self.live.append(self.rig.instance())
            index = -1
        instance = self.live[index]
        phase = PHASES[PHASES.index(instance.phase) + 1] if instance.phase else PHASES[0]
        self._advance(instance, phase)
        return phase

    def delete_all(self):
        for instance in self.live[:]:
            if instance.phase == "create":
                self._advance(instance, "change")
            self._advance(instance, "delete")

    def play_cloud(self):
        for each in self.live:
            insist(self._converged, each)

    def problems(self, deadline):
        """What is still wrong at the deadline. It returns as soon as nothing is."""
        wrong = dict.fromkeys([*self.live, *self.deleted], "")
        while True:
            self.rig.operator.require_running()
            wrong = {each: problem for each in wrong if (problem := self._problem(each))}
            if not wrong or time.monotonic() > deadline:
                return [f"{each.name}: {problem}\n{self.rig.log(each)}" for each, problem in wrong.items()]
            time.sleep(1)

    def _problem(self, instance):
        if not self._converged(instance):
            return f"{instance.phase} has not converged\n{self.baseline.mismatch(instance)}"
        found = self.baseline.deviations(instance) + self.baseline.leaks(instance)
        if instance in self.cut_short and self.kept:
            found = [each for each in found if not re.match(self.kept, each)]
        busy = "its workflow is still at work" if self.rig.workflows.busy(instance.name) else ""
        return "\n".join(found) or self.baseline.trespass(instance) or busy

    def _converged(self, instance):
        return self.rig.scenario.converged(self.rig.lab, instance.name, instance.phase)

    def _advance(self, instance, phase):
        if phase == "delete" and not insist(self._converged, instance):
            self.cut_short.add(instance)
        insist(self.rig.act, instance, phase)
        if phase == "delete":
            self.live.remove(instance)
            self.deleted.append(instance)


class Saboteur:
    """Kills each process in turn, in a new order every round. Outages overlap."""

    def __init__(self, lab, tenants, dice):
        self.lab, self.dice, self.kills = lab, dice, Counter()
        # Users cannot act without these, so they come back at once.
        self.vital = {each.name: each for each in (lab.etcd, lab.cluster.server, lab.remote().server)}
        others = {"temporal": lab.temporal, "controller-manager": lab.cluster.controller_manager}
        self.processes = self.vital | others | {name: tenant.rig.operator for name, tenant in tenants.items()}
        self.deck, self.down, self.next_kill = [], {}, 0

    def turn(self, number):
        for name, process in self.processes.items():
            if name not in self.down and not process.running:
                if name != "controller-manager":  # it gives up if it starts while its API server is away
                    raise LabError(f"{name} ended by itself. Its log ends:\n{process.log(30)}")
                process.start(wait=False)
        if number >= self.next_kill:
            self.deck = self.deck or self.dice.sample(list(self.processes), len(self.processes))
            self._kill(self.deck.pop(), until=number + self.dice.randint(*TURNS_DOWN))
            self.next_kill = number + self.dice.randint(*TURNS_BETWEEN_KILLS)
        for name, until in list(self.down.items()):
            if number >= until or name in self.vital:
                self._revive(name)

    def relent(self):
        self.down.clear()
        for process in self.processes.values():
            process.start()

    def _kill(self, name, until):
        self.kills[name] += self.processes[name].running
        self.processes[name].kill()
        self.down[name] = until

    def _revive(self, name):
        del self.down[name]
        self.processes[name].start(wait=name in self.vital)
        if name in self.vital:
            eventually(lambda: self.lab.cluster.ready() and self.lab.remote().ready(), 120)


def insist(action, *arguments):
    """As a user would, while a server that has just come back still refuses."""

    def accepted():
        try:
            return [action(*arguments)]
        except LabError as error:
            assert isinstance(error, ApiError) and error.reason == "AlreadyExists", error
            return [None]

    return eventually(accepted, 60)[0]


def soak(lab, seed, seconds):
    """Prints what was done, and returns the problems."""
    dice, actions = random.Random(seed), Counter()
    for name in CONTROLLERS:
        scenario_of(name).prepare(lab)
    with ExitStack() as stack:
        rigs = {name: stack.enter_context(Rig(lab, name, scenario_of(name), {})) for name in CONTROLLERS}
        tenants = {name: Tenant(rig, KEPT.get(name)) for name, rig in rigs.items()}
        saboteur, began = Saboteur(lab, tenants, dice), time.monotonic()
        print(f"Soaking for {seconds} s with seed {seed}.", flush=True)
        while time.monotonic() < began + seconds:
            turn_ends = time.monotonic() + TURN
            saboteur.turn(actions.total())
            actions[tenants[dice.choice(CONTROLLERS)].act(dice)] += 1
            tenants["apischeme"].play_cloud()
            time.sleep(max(0, turn_ends - time.monotonic()))
        print(f"{actions.total()} actions: {_counted(actions)}")
        print(f"{sum(len(each.cut_short) for each in tenants.values())} were deleted before they had converged.")
        print(f"{saboteur.kills.total()} kills: {_counted(saboteur.kills)}", flush=True)
        saboteur.relent()
        problems = _settled(tenants, "as the soak left them")
        for tenant in tenants.values():
            tenant.delete_all()
        return problems + _settled(tenants, "after deleting them all")


def _settled(tenants, when):
    began = time.monotonic()
    found = [f"{name} {each}" for name, tenant in tenants.items() for each in tenant.problems(began + SETTLE_SECONDS)]
    count = sum(len(tenant.live) + len(tenant.deleted) for tenant in tenants.values())
    took = time.monotonic() - began
    print(f"{count - len(found)} of {count} instances are right {when} ({took:.0f} s).", *found, sep="\n", flush=True)
    return found


def _counted(counter):
    return ", ".join(f"{name} {count}" for name, count in sorted(counter.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=600)
    given = parser.parse_args()
    with Lab() as lab:
        problems = soak(lab, given.seed, given.seconds)
    print("It failed." if problems else "No object, record, finalizer or workflow was leaked.")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
