"""A DNS write that the cloud applies after its sender has given up on it, or has died."""

import json
import threading

import pytest

from perdure import annotations_of, finalizers_of
from perdure.apis.builtin import SERVICE
from perdure.apis.openshift import API_SCHEME
from perdure.testing import eventually
from tests.apischeme.openshift import CANNOT, HELD_UP, READY, REVISION, SERVICES, UNCONFIRMED
from tests.apischeme.sites import AwsSite, await_a_check

on_aws = pytest.mark.parametrize("site", [AwsSite], ids=["aws"], indirect=True)


@pytest.fixture(scope="module")
def launch(on_stubs):
    return on_stubs


def notes(obj):
    return json.loads(annotations_of(obj).get(UNCONFIRMED, "[]"))


def expire(cluster, kind, obj):
    """Spares the test a quarter of an hour."""
    text = json.dumps([note | {"until": "2020-01-01T00:00:00Z"} for note in notes(obj)])
    meta = obj["metadata"]
    edit = {UNCONFIRMED: text} | ({REVISION: "edited"} if REVISION in annotations_of(obj) else {})
    cluster.patch(kind, meta["name"], meta["namespace"], {"metadata": {"annotations": edit}})


def lands_and_is_removed(site, land, name, target):
    with site.stub.lock:
        land()
        assert site.sets(0, name) == [site.record(name, target)]
    eventually(lambda: site.holds(name))


def test_after_a_rename_and_after_a_deletion(site, schemes, cluster):
    scheme = schemes("late")
    old, new = scheme.name, f"{scheme.name}-new"
    first = site.stub.delay(site.change)
    [old_target] = site.publish(scheme)
    second = site.stub.delay(site.change)
    scheme.edit(dnsName=new)
    target = site.provide(scheme, new)
    eventually(lambda: scheme.ledger() == {new: [target]} and site.holds(old))
    lands_and_is_removed(site, first, old, old_target)
    assert site.holds(new, site.record(new, target))

    scheme.delete()
    eventually(scheme.gone)
    cluster.delete(scheme.service(new))  # as the log advises
    lands_and_is_removed(site, second, new, target)

    theirs = site.foreign(new, "A", "192.0.2.9")
    site.put(0, new, theirs)
    await_a_check(site)
    expire(cluster, SERVICE, scheme.service(new))
    eventually(lambda: not scheme.service(new))
    assert site.sets(0, new) == [theirs]


@on_aws
def test_from_a_process_that_died_and_with_no_service_left(site, schemes, cluster, operator):
    scheme, sent, killed = schemes("died").create(), threading.Event(), threading.Event()
    land = site.stub.delay(site.change, lambda: (sent.set(), killed.wait(30)))
    target = site.provide(scheme)
    assert sent.wait(30)
    operator.kill()
    killed.set()
    scheme.delete()
    cluster.delete(SERVICE, scheme.name, SERVICES)
    operator.start()
    eventually(scheme.says(HELD_UP, f"never answered a write for {scheme.name}"), 60)
    lands_and_is_removed(site, land, scheme.name, target)
    eventually(scheme.gone)  # only one request was under way


@on_aws
def test_an_heir_takes_the_duty_over_and_keeps_its_records(site, schemes, cluster):
    first = schemes("first")
    land = site.stub.delay(site.change)
    [target] = site.publish(first)
    first.delete()
    eventually(first.gone)
    assert notes(first.service())

    heir = schemes("heir").create(dnsName=first.name)
    eventually(heir.says(READY))
    assert (notes(first.service()), finalizers_of(first.service())) == ([], [])
    land()
    await_a_check(site)
    assert site.holds(first.name, site.record(first.name, target))
    assert [note["name"] for note in notes(heir.get())] == [first.name]
    expire(cluster, API_SCHEME, heir.get())
    eventually(lambda: not notes(heir.get()))


def test_writes_that_were_answered_leave_nothing_to_watch(site, schemes, cluster):
    scheme = schemes("refused").create()
    site.stub.fail(site.change, *site.denials[1])
    site.provide(scheme)
    eventually(scheme.says(CANNOT, site.denials[1][1]))
    audit, tries = cluster.audit(), len(site.stub.called(site.change))
    eventually(lambda: len(site.stub.called(site.change)) >= tries + 2)
    assert audit.writes() == []  # each would wake the APIScheme, and so make a hot loop

    site.stub.heal()
    site.stub.fail(site.change, *site.denials[2], times=1)
    eventually(scheme.says(READY))
    assert notes(scheme.get()) == []
    scheme.delete()
    eventually(scheme.gone)
    assert (notes(scheme.service()), finalizers_of(scheme.service())) == ([], [])
