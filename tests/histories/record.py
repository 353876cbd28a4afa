"""`make histories`: adds histories of every controller, a limit and procedures, as this version writes them.

It changes none. Run it before a release, and after a change to `perdure/durable`. Its arguments may name only some.
"""

import asyncio
import hashlib
import json
import re
import socket
import sys
from importlib.metadata import version
from pathlib import Path

from perdure.durable.names import CHECKS, QUEUE_PREFIX, RUNS_PREFIX, SIGNAL
from perdure.lab import Lab
from perdure.testing import Kit, eventually
from perdure.testing.faults.rig import Rig
from tests.effects import cloud
from tests.faults.scenarios import CONTROLLERS, scenario_of
from tests.histories.features import FEATURES, OWNER_FEATURES, RUN_FEATURES, THRIFT_FEATURES, features, is_open
from tests.sdk.things import Thing
from tests.support import ask_temporal
from tests.support.rig import Rig as Widgets
from tests.testing import fleets

FOLDER = Path(__file__).parent
PATIENCE = 120


class Recording:
    """One instance is created against a server that fails, woken until its run continues as new, and deleted."""

    def __init__(self, rig):
        self.rig, self.instance = rig, rig.instance()

    def play(self):
        rig, instance = self.rig, self.instance
        with self.failing("the first failure"):
            rig.act(instance, "create")
            self.until(lambda: any(each.attempt > 1 for each in self.ask(self.pending)))
            self.ask(self.wake)
            self.until(lambda: self.has("cancellation") and any(each.attempt > 1 for each in self.ask(self.pending)))
            second = self.failing("the second failure")  # a retry that fails in a new way backs off on a timer
        with second:
            self.until(lambda: self.has("timer"))
        self.converge()
        rig.act(instance, "change")
        self.converge()
        self.until(lambda: self.has("continue-as-new") or self.ask(self.wake))
        rig.act(instance, "delete")
        self.converge()
        self.until(lambda: not rig.workflows.of(instance.name))
        return self.ask(self.histories)

    def failing(self, message):
        def of_a_child(call):
            return call.verb == "create" and call.resource != "events"

        return self.rig.proxies["local"].answer(500, {"message": message}, when=of_a_child)

    def converge(self):
        rig, instance = self.rig, self.instance
        self.until(lambda: self.converged() and not rig.workflows.busy(instance.name))

    def converged(self):
        return self.rig.scenario.converged(self.rig.lab, self.instance.name, self.instance.phase)

    def until(self, check):
        eventually(check, PATIENCE)

    def has(self, feature):
        return any(feature in features(events) for events in self.ask(self.histories))

    def ask(self, question):
        return ask_temporal(self.rig.lab, question)

    async def pending(self, client):
        runs = [await client.get_workflow_handle(each.id).describe() async for each in self.runs(client, "Running")]
        return [activity for run in runs for activity in run.raw_description.pending_activities]

    async def wake(self, client):
        async for run in self.runs(client, "Running"):
            await client.get_workflow_handle(run.id).signal(SIGNAL)

    async def histories(self, client):
        handles = [client.get_workflow_handle(run.id, run_id=run.run_id) async for run in self.runs(client)]
        return [(await handle.fetch_history()).to_json_dict()["events"] for handle in handles]

    async def runs(self, client, status=None):
        async for run in client.list_workflows(status and f"ExecutionStatus = '{status}'"):
            if self.instance.name in run.id:
                yield run


def anonymous(value):
    """Without what names the machine: workers' identities, their own task queues, and tracebacks."""
    if isinstance(value, dict):
        return {key: anonymous(item) for key, item in value.items() if key != "stackTrace"}
    if isinstance(value, list):
        return list(map(anonymous, value))
    return re.sub(rf"\d+@{re.escape(socket.gethostname())}", "1@host", value) if isinstance(value, str) else value


def fewest(histories, known=FEATURES):
    """A few short ones that have every feature between them."""
    missing = set(known)
    while missing:
        best = max(histories, key=lambda events: (len(features(events, known) & missing), -len(events)))
        if not features(best, known) & missing:
            sys.exit(f"no history has {', '.join(sorted(missing))}")
        missing -= features(best, known)
        yield best


def save(controller, events, known=FEATURES):
    lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in anonymous(events))
    path = FOLDER / version("perdure") / f"{controller}-{hashlib.sha256(lines.encode()).hexdigest()[:8]}.json"
    path.parent.mkdir(exist_ok=True)
    with path.open("x") as file:
        file.write(f'{{"events":[\n{lines}\n]}}\n')
    print(
        f"{path.relative_to(FOLDER)}: {len(events)} events, with {', '.join(sorted(features(events, known)))}",
        flush=True,
    )


def of_a_limit(lab):
    """Three objects share two turns, until a roll call has been answered."""
    handle = "perdure.limits/lab/seats"

    def events():
        history = ask_temporal(lab, lambda client: client.get_workflow_handle(handle).fetch_history())
        return history.to_json_dict()["events"]

    with Kit(lab) as kit:
        cloud.start(kit, "crowded")
        things = [Thing(kit, cloud.Volume, "crowded") for _ in range(cloud.AT_ONCE + 1)]
        for it in things:
            it.outside.put("hold")
            it.set().says("Reconciling", "provide")
        eventually(lambda: any("activityTaskCompletedEventAttributes" in event for event in events()), PATIENCE)
        for it in things:
            it.outside.take("hold")
            it.ready()
        return events()


def of_procedures(lab):
    """One upgrade succeeds, and one is rolled back. A third is woken until it continues as new, and is left open."""

    def histories(queue):
        async def fetch(client):
            runs = client.list_workflows(f"TaskQueue STARTS_WITH '{queue}everything/'")
            return [each.to_json_dict()["events"] async for each in runs.map_histories()]

        return ask_temporal(lab, fetch)

    def upgrade(wanted):
        namespace = lab.cluster.namespace()
        kit.ready(lab.cluster.apply(fleets.fleet(namespace, "everything")))
        return lab.cluster.apply(fleets.fleet(namespace, "everything", version=wanted))

    async def wake(client):
        async for run in client.list_workflows("WorkflowType = 'upgrade' AND ExecutionStatus = 'Running'"):
            for _ in range(20):
                await client.get_workflow_handle(run.id).signal(SIGNAL)
                await asyncio.sleep(0.02)

    def enough(queue, known):
        found = histories(queue)
        return found if {each for events in found for each in features(events, known)} == set(known) else None

    (lab.dir / "fleets").mkdir(exist_ok=True)
    with Kit(lab) as kit, fleets.ticket_office(lab):
        kit.run("tests.testing.fleets:everything", "--outside", lab.dir / "fleets")
        for wanted in ("2", fleets.BAD):
            kit.ended(ended := upgrade(wanted), "upgrade", PATIENCE, hurry=True)
        lab.cluster.delete(ended)
        kit.at(waiting := upgrade("3"), "cool")
        eventually(lambda: enough(RUNS_PREFIX, RUN_FEATURES) or ask_temporal(lab, wake), 5 * PATIENCE)
        kit.skip(waiting, 2 * fleets.DAY)
        kit.at(waiting, "go")
        runs, owners = enough(RUNS_PREFIX, RUN_FEATURES), eventually(lambda: enough(QUEUE_PREFIX, OWNER_FEATURES))
    assert any(map(is_open, runs))
    for events in runs:
        save("run", events, RUN_FEATURES)
    for events in fewest(owners, OWNER_FEATURES):
        save("owner", events, OWNER_FEATURES)


def of_thrift(lab):
    """An object is checked in vain, drifts, is checked again, and is edited."""

    def checking():
        return any(each.activity_id.startswith(CHECKS) for each in rig.run("it").raw_description.pending_activities)

    async def histories(client):
        runs = client.list_workflows(f"WorkflowId = '{rig.workflow_id('it')}'")
        return [each.to_json_dict()["events"] async for each in runs.map_histories()]

    with Widgets(lab) as rig:
        rig.start("--check-interval", "2s", release="third")
        rig.settle("it", publish="x")
        for text in "yz":
            eventually(checking)
            (rig.outside / "it").write_text("drift")
            eventually(lambda: rig.published("it") != "drift" and checking())
            rig.settle("it", publish=text)
        eventually(checking)
        for events in ask_temporal(lab, histories):
            save("thrift", events, THRIFT_FEATURES)


def main():
    with Lab() as lab:
        for controller in sys.argv[1:] or (*CONTROLLERS, "limit", "procedures", "thrift"):
            if controller == "thrift":
                of_thrift(lab)
                continue
            if controller == "procedures":
                of_procedures(lab)
                continue
            if controller == "limit":
                save(controller, of_a_limit(lab))
                continue
            with Rig(lab, controller, scenario_of(controller), {}) as rig:
                histories = Recording(rig).play()
            for events in list(fewest(histories)):
                save(controller, events)


if __name__ == "__main__":
    main()
