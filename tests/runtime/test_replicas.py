"""Several operators at once."""

import itertools
import json
import subprocess
import threading
from contextlib import contextmanager

from perdure import dig
from perdure.apis.builtin import CONFIG_MAP, LEASE
from perdure.testing import eventually
from tests.support.rig import Rig

NAMES = [f"w{number}" for number in range(6)]


@contextmanager
def steady_edits(rig):
    """Gives each widget ever higher numbers. Yields the last that each has been given."""
    last, stop = {}, threading.Event()

    def edit():
        for number, name in enumerate(itertools.cycle(NAMES)):
            rig.apply(name, data={"n": str(number)})
            last[name] = number
            if stop.wait(0.1):
                return

    editor = threading.Thread(target=edit)
    editor.start()
    try:
        yield last
    finally:
        stop.set()
        editor.join()


def leads(operator):
    said = [line for line in operator.log().splitlines() if "(Lease " in line]
    return operator.running and bool(said) and " leading " in said[-1]


def test_three_replicas_survive_a_frozen_leader_and_a_killed_one_and_nothing_is_undone(rig):
    flags = ["--leader-elect", "--leader-elect-namespace", rig.namespace, "--leader-elect-lease-duration", "3s"]
    replicas = [rig.start(*flags, wait=False) for _ in range(3)]
    children = rig.cluster.path(CONFIG_MAP, namespace=rig.namespace)
    since = rig.cluster.request("GET", children)["metadata"]

    def catch_up(last):
        wanted = eventually(lambda: len(last) == len(NAMES) and dict(last))
        eventually(lambda: all(int(dig(rig.child(name), "data", "n") or -1) > n for name, n in wanted.items()), 90)

    with steady_edits(rig) as last:
        catch_up(last)
        frozen = eventually(lambda: next(filter(leads, replicas), None))
        frozen.freeze()
        successor = eventually(lambda: next((each for each in replicas if each is not frozen and leads(each)), None))
        catch_up(last)
        frozen.thaw()
        eventually(lambda: not leads(frozen))
        successor.kill()
        catch_up(last)
    eventually(lambda: all(rig.ready(name) and rig.data(name) == {"n": str(last[name])} for name in NAMES), 60)

    written = {name: [] for name in NAMES}
    watch = f"{children}?watch=1&timeoutSeconds=1&resourceVersion={since['resourceVersion']}"
    stream = subprocess.check_output([rig.lab.bin("kubectl"), "get", "--raw", watch], env=rig.lab.env)
    for event in map(json.loads, stream.splitlines()):
        written[event["object"]["metadata"]["name"]].append(int(event["object"]["data"]["n"]))
    assert all(numbers and numbers == sorted(numbers) for numbers in written.values())

    assert [each.stop() for each in sorted(replicas, key=leads) if each.running] == [0, 0]
    assert not rig.cluster.get(LEASE, "perdure-widget", rig.namespace)["spec"].get("holderIdentity")


def test_two_clusters_on_one_temporal_namespace_keep_to_their_own_work(lab, rig):
    with Rig(lab, lab.remote()) as other:
        other.namespace = rig.namespace
        other.cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": rig.namespace}})
        for each in (rig, other):
            each.start("--kubeconfig", each.cluster.kubeconfig, env={"PERDURE_CLUSTER_ID": ""})
        for name, each in itertools.product(NAMES, (rig, other)):
            each.apply(name, data={"cluster": each.cluster.name})
        for name, each in itertools.product(NAMES, (rig, other)):
            eventually(lambda name=name, each=each: each.data(name) == {"cluster": each.cluster.name})
        ids = {each.operators[0].log().partition("for cluster ")[2].partition(",")[0] for each in (rig, other)}
        assert len(ids) == 2
        for name in NAMES:
            other.delete(name)
        eventually(lambda: not any(map(other.get, NAMES)))
