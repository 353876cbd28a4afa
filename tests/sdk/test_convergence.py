"""Random manifests, among the random edits of another program and of kubectl, on the real API server."""

import random

import pytest

from perdure import dig
from perdure.apis.builtin import DEPLOYMENT
from perdure.objects.patches import plain
from tests.sdk.keeper import container, workload

ROUNDS = 8
KEYS = {"containers": "name", "env": "name", "ports": "containerPort", "volumes": "name", "tolerations": "key"}


def some(rng, choices, least=0):
    return rng.sample(list(choices), rng.randint(least, len(choices)))


def maybe(rng, value):
    return rng.choice([value, value, None])


def random_manifest(rng):
    def one(name):
        return container(
            name,
            image=rng.choice(["app:1", "app:2", "app"]),
            args=maybe(rng, some(rng, "xyz", 1)),
            env=maybe(rng, [{"name": each, "value": rng.choice(["1", "2", ""])} for each in some(rng, "ABC")]),
            ports=maybe(rng, [{"containerPort": each} for each in some(rng, (80, 81))]),
            resources=maybe(rng, {"limits": {"cpu": rng.choice([0.5, "2"])}}),
            livenessProbe=rng.choice([None, {"httpGet": {"port": 80}}, {"tcpSocket": {"port": 80}}]),
        )

    sources = [{"emptyDir": {}}, {"configMap": {"name": "a"}}, {"secret": {"secretName": "a"}}]
    pod = {
        "volumes": maybe(rng, [{"name": each, **rng.choice(sources)} for each in some(rng, "uv")]),
        "tolerations": maybe(rng, [{"key": each, "operator": "Exists"} for each in some(rng, "st")]),
        "nodeSelector": maybe(rng, dict.fromkeys(some(rng, "mn"), "1")),
    }
    return workload(*map(one, some(rng, "pq", 1)), pod=pod, strategy=maybe(rng, {"type": "Recreate"}))


def add_something(rng, pod, name, number):
    """Returns the container that it went into, or "", with the field and what was added."""
    host = rng.choice(pod["containers"])
    where, field, item = rng.choice(
        [
            (pod, "containers", container(name)),
            (pod, "volumes", {"name": name, "emptyDir": {}}),
            (pod, "tolerations", {"key": name, "operator": "Exists"}),
            (pod, "nodeSelector", name),
            (host, "env", {"name": name, "value": "theirs"}),
            (host, "ports", {"containerPort": number}),
        ]
    )
    if field == "nodeSelector":
        pod.setdefault(field, {})[item] = "theirs"
    else:
        where.setdefault(field, []).insert(rng.randint(0, len(where[field])), item)
    return where.get("name", ""), field, item


def damage(rng, pod):
    ours = rng.choice([each for each in pod["containers"] if len(each["name"]) == 1])
    ours |= rng.choice([{"image": "wrong:1"}, {"env": ours.get("env", [])[::-1]}, {"resources": {}}])


def without_others(stored, theirs):
    """The pod's spec without these additions, each of which must be there."""
    for host, field, item in theirs:
        where = next((each for each in stored["containers"] if each["name"] == host), None) if host else stored
        if field == "nodeSelector":
            del where[field][item]
        else:
            (found,) = [each for each in where[field] if each[KEYS[field]] == item[KEYS[field]]]
            where[field].remove(found)
        if not where[field]:
            del where[field]
    return stored


@pytest.mark.parametrize("seed", range(4))
def test_ours_converges_theirs_survives_and_a_settled_child_costs_nothing(keeper, cluster, seed):
    rng, it, theirs = random.Random(seed), keeper(DEPLOYMENT), []
    wanted = random_manifest(rng)
    it.want(wanted)
    for turn in range(ROUNDS):
        pod = it.pod()
        theirs.append(add_something(rng, pod, f"guest-{turn}", 1000 + turn))
        it.edit("replace", "/spec/template/spec", pod)
        assert it.settled(), "an addition costs no write"
        if rng.random() < 0.5:
            damage(rng, pod := it.pod())
            pod["containers"].append(container("typed"))
            it.edit("replace", "/spec/template/spec", pod, by="kubectl-edit")
            it.want()
        wanted = random_manifest(rng)
        stored = it.want(wanted)["spec"]

        hosts = {"", *(each["name"] for each in dig(wanted, "spec", "template", "spec", "containers"))}
        theirs = [each for each in theirs if len(each[0]) > 1 or each[0] in hosts]
        without_others(stored["template"]["spec"], theirs[::-1])
        body, path = {**plain(wanted), "metadata": {"name": "new"}}, cluster.path(DEPLOYMENT, namespace=it.namespace)
        assert stored == cluster.request("POST", path, body, query={"dryRun": "All"})["spec"]

    it.restart()
    audit = cluster.audit()
    assert it.attempt() is None
    assert audit.requests(it.namespace) == []
