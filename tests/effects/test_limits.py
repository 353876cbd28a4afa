"""A limit holds over controllers, replicas and crashes."""

import pytest

from perdure import Controller, Limit, Workflow, step
from perdure.base.errors import UsageError
from perdure.testing import consistently, eventually
from tests.effects import cloud
from tests.sdk.things import Thing


def overcrowded(kit):
    return (kit.lab.dir / "outside" / "overcrowded").exists()


def test_a_limit_holds_over_replicas_and_the_turns_of_a_dead_one_come_back(kit):
    namespace = kit.cluster.namespace()
    names = [f"{controller}-{number}" for number in range(4) for controller in ("crowded", "manual")]
    things = [Thing(kit, cloud.Volume, name, namespace) for name in names]

    def begun():
        return [it for it in things if it.outside.journal("seated")]

    doomed = cloud.start(kit, "crowded", "manual", cluster_id=namespace)
    for it in things:
        it.outside.put("hold")
        it.set()
    eventually(lambda: len(begun()) == cloud.AT_ONCE)
    cloud.start(kit, "crowded", "manual", cluster_id=namespace)
    waiting = next(it for it in things if it not in begun())
    assert waiting.says("Reconciling", "waits for its turn under the limit seats")["reason"] == "WaitingForTurn"
    kit.cluster.delete(waiting.manifest)
    consistently(lambda: len(begun()) == cloud.AT_ONCE, 6)  # a roll call falls within this

    doomed.kill()
    for it in things:
        it.outside.take("hold")
    things.remove(waiting)
    for it in things:
        kit.ready(it.manifest, 90)
    eventually(lambda: waiting.get() is None)
    assert not overcrowded(kit)
    kit.replay()
    for it in things:
        it.delete()


def limited(*limits, **options):
    async def idle(ctx):
        pass

    steps = [step(name=f"s{number}", remote=True, limit=limit)(idle) for number, limit in enumerate(limits)]
    return Controller("it", cloud.Volume, Workflow("It", ensure=steps), **options)


@pytest.mark.parametrize(
    ("declare", "said"),
    [
        (lambda: Limit("The Cloud"), "cannot be named"),
        (lambda: Limit("cloud", at_once=0), "at_once must be"),
        (lambda: Limit("cloud", per_second=float("nan")), "per_second must be"),
        (lambda: limited(3), "must be a Limit"),
        (lambda: limited(Limit("a", at_once=1), Limit("a", at_once=2)), "one name and different numbers"),
        (lambda: step(limit=Limit("a"))(cloud.look_then_change.run), "must be `remote`"),
        (lambda: limited(None, lifespan=cloud.client.__wrapped__), "asynccontextmanager"),
        (lambda: cloud.controller("it", cloud.provide(observe=cloud.exists)), "check_every"),
    ],
)
def test_a_slip_in_a_declaration_is_named(declare, said):
    with pytest.raises(UsageError, match=said):
        declare()
