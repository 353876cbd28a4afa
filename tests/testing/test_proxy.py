import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from perdure.apis.builtin import CONFIG_MAP
from perdure.testing import consistently, eventually
from perdure.testing.proxy import Proxy


class User:
    """A client of the proxy, in a namespace of its own."""

    def __init__(self, cluster, proxy):
        self.cluster, self.proxy, self.namespace = cluster, proxy, cluster.namespace("proxy")
        self.path, self.connections = cluster.path(CONFIG_MAP, namespace=self.namespace), []

    def send(self, method, suffix="", body=None):
        connection = http.client.HTTPConnection(self.proxy.url.removeprefix("http://"), timeout=30)
        self.connections.append(connection)
        headers = {"Authorization": f"Bearer {self.cluster.token}", "Content-Type": "application/json"}
        connection.request(method, self.path + suffix, body and json.dumps(body), headers)
        return connection.getresponse()

    def create(self, name, **data):
        return self.send("POST", body={"metadata": {"name": name}, "data": data})

    def watch(self):
        version = json.load(self.send("GET"))["metadata"]["resourceVersion"]
        return closing(self.send("GET", f"?watch=1&resourceVersion={version}"))

    def has(self, name):
        return self.cluster.get(CONFIG_MAP, name, self.namespace) is not None


def seen(stream):
    obj = json.loads(stream.readline())["object"]
    return obj.get("code") or obj["metadata"]["name"]


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster) as started:
        yield started


@pytest.fixture
def user(cluster, proxy):
    made = User(cluster, proxy)
    yield made
    for connection in made.connections:
        connection.close()


def test_requests_are_forwarded_and_recorded(proxy, user):
    with user.watch() as stream:
        assert user.create("big", text="<" * 900_000).status == 201
        assert seen(stream) == "big"
    assert user.send("GET", "/absent").status == 404
    calls = [(call.verb, call.name, call.status) for call in proxy.requests(namespace=user.namespace)]
    assert calls == [("list", "", 200), ("watch", "", 200), ("create", "big", 201), ("get", "absent", 404)]
    assert [call.resource for call in proxy.requests(write=True)] == ["configmaps"]


def test_an_answer_stands_in_for_the_server_so_many_times(proxy, user):
    rule = proxy.answer(429, headers={"Retry-After": "7"}, times=1, verb="create", name="b")
    assert user.create("a").status == 201
    refusal = user.create("b")
    assert (refusal.status, refusal.headers["Retry-After"], user.has("b")) == (429, "7", False)
    assert (user.create("b").status, len(rule.hits)) == (201, 1)
    with pytest.raises(TypeError, match="picked by kind"):
        proxy.answer(500, kind="ConfigMap")


@pytest.mark.parametrize(("fault", "stored"), [("drop_request", False), ("drop_reply", True)])
def test_a_drop_hangs_up(proxy, user, fault, stored):
    with getattr(proxy, fault)(write=True), pytest.raises(ConnectionError):
        user.create("a")
    assert user.has("a") == stored


@pytest.mark.parametrize(("fault", "stored"), [("hold_request", False), ("hold_reply", True)])
def test_a_hold_ends_either_way(proxy, user, fault, stored):
    with ThreadPoolExecutor() as pool:
        rules = {name: getattr(proxy, fault)(name=name) for name in "ab"}
        replies = {name: pool.submit(user.create, name) for name in rules}
        eventually(lambda: all(rule.hits for rule in rules.values()))
        assert (user.has("a"), replies["a"].done()) == (stored, False)
        rules["a"].lift()
        rules["b"].drop()
        assert replies["a"].result().status == 201
        assert isinstance(replies["b"].exception(), ConnectionError)
    assert user.has("b") == stored


def test_a_silent_watch_catches_up_in_order(proxy, user):
    with ThreadPoolExecutor() as pool, user.watch() as stream:
        with proxy.silence(resource="configmaps") as rule:
            first = pool.submit(seen, stream)
            user.create("a")
            user.create("b")
            eventually(lambda: len(rule.events) == 2)
            consistently(lambda: not first.done(), 0.3)
        user.create("c")
        assert [first.result(), seen(stream), seen(stream)] == ["a", "b", "c"]


def test_skipped_events_end_in_410(proxy, user):
    with user.watch() as stream:
        with proxy.skip() as rule:
            user.create("a")
            eventually(lambda: rule.events)
        assert (seen(stream), stream.read()) == (410, b"")


def test_open_watches_can_be_ended(proxy, user):
    with user.watch() as stream:
        assert (proxy.cut(resource="services"), proxy.cut(resource="configmaps")) == (0, 1)
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            stream.read()
    with user.watch() as stream:
        assert (proxy.expire(), seen(stream)) == (1, 410)
