"""The examples, run as their pages say."""

import base64

import psycopg
import pytest
from psycopg import sql

from examples.database.database import Database, name_of
from examples.website.website import Website
from perdure.apis.builtin import CONFIG_MAP, DEPLOYMENT, SECRET, SERVICE
from perdure.testing import Kit, eventually
from tests.examples import postgres
from tests.examples.shipped import DATABASE, WEBSITE, example, held
from tests.sdk.things import Thing
from tests.support.confined import account


@pytest.fixture(scope="module")
def server(lab):
    with postgres.running(lab) as started:
        yield started


@pytest.fixture(scope="module")
def operator(lab, server):
    """With only the permissions that follow from the declarations."""
    controllers, flags = (
        f"{WEBSITE},{DATABASE}",
        [*server.flags, "--cluster-id=lab", "--log-level=debug", "--postgres-check-interval=2s"],
    )
    with account(lab.cluster, f"--controllers={controllers}") as granted, Kit(lab) as kit:
        yield kit.run(controllers, *flags, env={**server.env, "KUBECONFIG": granted.kubeconfig()})


def secret(thing):
    return {key: base64.b64decode(value).decode() for key, value in thing.child(SECRET)["data"].items()}


def connects(thing):
    try:
        with psycopg.connect(secret(thing)["url"]) as connection:
            return connection.execute("SELECT current_user, current_database()").fetchone()
    except psycopg.OperationalError:
        return None


def test_the_website_is_served_and_needs_no_finalizer(kit, cluster, operator):
    spec = example("website/hello.yaml")["spec"]
    site = Thing(kit, Website).set(**spec)
    assert "finalizers" not in site.ready()["metadata"]
    assert site.child(CONFIG_MAP)["data"] == {"index.html": "<h1>Hello</h1>"}
    assert site.child(SERVICE)["spec"]["selector"] == site.child(DEPLOYMENT)["spec"]["template"]["metadata"]["labels"]
    site.set(html="", replicas=3).ready()
    assert (site.child(DEPLOYMENT)["spec"]["replicas"], site.child(SERVICE)) == (3, None)
    site.delete()
    eventually(lambda: not site.child(DEPLOYMENT) and not site.child(CONFIG_MAP))


def test_a_database_is_made_changed_and_dropped_and_no_password_shows(kit, cluster, server, operator):
    orders = Thing(kit, Database, "orders.eu-1").set(**example("database/orders.yaml")["spec"])
    name = orders.ready()["status"]["database"]
    assert held(server, orders.namespace) == [(name, 10, [name])]
    assert connects(orders) == (name, name)
    passwords = [server.password, secret(orders)["password"], 'it\'s a \\ "test"; -- 100% @/é']

    data = {"password": base64.b64encode(passwords[-1].encode()).decode()}
    cluster.patch(SECRET, orders.name, orders.namespace, {"data": data})
    eventually(lambda: "100%25" in secret(orders)["url"] and connects(orders))
    orders.set(connectionLimit=3).ready()
    assert held(server, orders.namespace) == [(name, 3, [name])]

    shown = orders.history().decode(errors="replace") + str(orders.get())
    assert "provision" in shown
    with psycopg.connect(secret(orders)["url"]):  # an open session must not hold the deletion up
        orders.delete()
        assert held(server, orders.namespace) == []
    eventually(lambda: orders.child(SECRET) is None)
    shown += operator.log() + server.process.log()
    assert "ALTER ROLE" in shown
    assert [password for password in passwords if password in shown] == []


def test_a_database_is_repaired_kept_adopted_and_restored(kit, cluster, server, operator):
    it = Thing(kit, Database).set(connectionLimit=7, keep=True)
    name = it.ready()["status"]["database"]
    server.query(sql.SQL("ALTER ROLE {} NOLOGIN CONNECTION LIMIT 1").format(sql.Identifier(name)))
    eventually(lambda: held(server, it.namespace) == [(name, 7, [name])] and connects(it))
    oid = it.entry("database.provision")["external_id"]

    it.delete()
    eventually(lambda: it.child(SECRET) is None)
    it.set(keep=True).says("Stalled", "is not ours")
    it.annotate({"perdure.io/adopt": f"provision={oid}"})
    backup = {key: text for key, text in it.ready()["metadata"]["annotations"].items() if key != "perdure.io/adopt"}

    it.delete()
    eventually(lambda: it.child(SECRET) is None)
    cluster.create({**it.manifest, "metadata": {**it.manifest["metadata"], "annotations": backup}, "spec": {}})
    it.ready()
    assert it.entry("database.provision")["external_id"] == oid and connects(it)
    it.delete()
    assert held(server, it.namespace) == []


def test_someone_elses_database_is_neither_taken_nor_dropped(kit, server, operator):
    it = Thing(kit, Database)
    name = f"{it.namespace}.it"
    server.query(sql.SQL("CREATE ROLE {}").format(sql.Identifier(name)))
    server.query(sql.SQL("CREATE DATABASE {0} OWNER {0}").format(sql.Identifier(name)))
    it.set().says("Stalled", "is not ours")
    it.delete()
    assert held(server, it.namespace) == [(name, -1, [name])]


def test_long_database_names_stay_apart():
    names = {name_of(Database(metadata={"namespace": "a", "name": "x" * 100 + end})) for end in "12"}
    assert [len(name) for name in names] == [63, 63]
