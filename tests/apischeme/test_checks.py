"""The operator on both stand-in clouds, with a check every second."""

import base64
import json

import pytest

from perdure import annotations_of, dig, finalizers_of
from perdure.apis.builtin import EVENT, SERVICE
from perdure.apis.openshift import API_SCHEME
from perdure.testing import eventually
from tests.apischeme import openshift
from tests.apischeme.openshift import CANNOT, FINALIZER, HELD_UP, NO_CLIENT, NOT_READY, READY, SERVICES, VPN
from tests.apischeme.sites import await_a_check
from tests.support import ask_temporal

RESYNC = "perdure.io/resync"


@pytest.fixture(scope="module")
def launch(on_stubs):
    return on_stubs


def test_publish_repair_rename_delete(site, schemes, cluster, operator):
    scheme = schemes("life")
    old, new = scheme.name, f"{scheme.name}-new"
    note = site.foreign(old, "TXT", '"kept by hand"')
    for zone in (0, 1):
        site.put(zone, old, note)
    [target] = site.publish(scheme)
    assert site.holds(old, note, site.record(old, target))
    assert scheme.ledger() == {old: [target]}

    audit, changes = cluster.audit(), len(site.stub.called(site.change))
    await_a_check(site)
    assert (audit.writes(), len(site.stub.called(site.change))) == ([], changes)

    site.put(0, old, note)
    site.put(1, old, note, site.foreign(old, "A", "192.0.2.44"))
    eventually(lambda: site.holds(old, note, site.record(old, target)))

    scheme.edit(dnsName=new, allowedCIDRBlocks=[VPN])
    eventually(scheme.says(NOT_READY))
    assert scheme.service(old)["spec"]["loadBalancerSourceRanges"] == [VPN]
    assert site.holds(old, note, site.record(old, target))
    site.stub.fail(site.change, *site.lost_race, times=1)
    target = site.provide(scheme, new)
    eventually(scheme.says(READY))
    assert site.holds(new, site.record(new, target))
    assert site.holds(old, note)
    assert (scheme.service(old), scheme.ledger()) == (None, {new: [target]})

    site.stub.fail(site.change, *site.lost_race, times=1)
    site.stub.fail(site.change, 503, "Unavailable", times=3)  # One more than the provider rides out.
    scheme.delete()
    eventually(scheme.gone)
    assert site.holds(new)
    assert scheme.service(new)
    assert f"kubectl -n {SERVICES} delete service {new}" in operator.log()


def test_serving_every_namespace_is_warned_of(operator):
    eventually(lambda: "set --apischeme-namespaces" in operator.log())


def test_only_our_records_are_touched(site, schemes):
    taken, aliased, inherited = everyone = [schemes(stem) for stem in ("taken", "aliased", "inherited")]
    address, cname = site.foreign(taken.name, "A", "192.0.2.9"), site.foreign(aliased.name, "CNAME", "other.example.")
    site.put(1, taken.name, address)
    site.put(1, aliased.name, cname)
    taken.create()
    aliased.create()
    # As the original leaves it once the Service and its balancer have gone: no ledger, and a record to nowhere.
    inherited.create({"finalizers": [FINALIZER]}, enabled=False)
    then = dict.fromkeys(("lastProbeTime", "lastTransitionTime"), "2024-01-01T00:00:00Z")
    ready = {"type": "Ready", "status": "True", "reason": "Success", "message": READY, **then}
    site.cluster.patch_status(API_SCHEME, inherited.name, inherited.namespace, {"conditions": [ready]})
    for zone in (0, 1):
        site.put(zone, inherited.name, site.record(inherited.name, site.dead_target))

    site.provide(taken)
    site.provide(aliased)
    eventually(taken.says(CANNOT, "has an A record in the public zone"))
    eventually(aliased.says(CANNOT, "has a CNAME record in the public zone"))
    assert (site.sets(0, taken.name), site.sets(0, aliased.name)) == ([], [])
    assert taken.ledger() == {taken.name: []}

    for scheme in everyone:
        scheme.delete()
    eventually(lambda: all(scheme.gone() for scheme in everyone))
    assert (site.sets(1, taken.name), site.sets(1, aliased.name)) == ([address], [cname])
    assert site.holds(inherited.name)


def test_a_missing_zone_or_balancer_is_reported_and_holds_no_deletion(site, schemes):
    site.remove_zone(0)
    scheme = schemes("missing").create()
    target = site.provide(scheme)
    eventually(scheme.says(CANNOT, "does not exist"))
    assert site.sets(1, scheme.name) == [site.record(scheme.name, target)]

    uid = scheme.service()["metadata"]["uid"]
    site.remove_balancer(target)
    eventually(scheme.says(site.deleted))
    assert RESYNC in annotations_of(scheme.service())
    assert scheme.service()["metadata"]["uid"] == uid
    assert site.sets(1, scheme.name) == [site.record(scheme.name, target)]

    scheme.edit(enabled=False)
    site.cluster.delete(SERVICE, scheme.name, SERVICES)
    scheme.delete()
    eventually(scheme.gone)
    assert site.sets(1, scheme.name) == []


def test_a_cloud_that_fails_deletes_nothing(site, schemes):
    renamed, deleted = both = schemes("renamed"), schemes("deleted")
    targets, new = site.publish(*both), f"{renamed.name}-new"

    def fail(status=None, code=None):
        with site.stub.lock:
            site.stub.heal()
            site.stub.before("token", lambda: None, times=None)  # Signing in still works.
            site.stub.fail(None, status, code) if status else site.stub.hang_up()

    def nothing_is_lost(cause):
        for scheme in both:  # Spares the test the back-off.
            scheme.patch({"metadata": {"annotations": {"perdure.io/reconcile": cause}}})
        eventually(renamed.says(CANNOT, cause))
        eventually(deleted.says(HELD_UP, cause))
        assert finalizers_of(deleted.get()) == [FINALIZER]
        for scheme, target in zip(both, targets, strict=True):
            assert site.holds(scheme.name, site.record(scheme.name, target))
            assert scheme.ledger()[scheme.name] == [target]
        assert RESYNC not in {*annotations_of(renamed.service()), *annotations_of(renamed.service(new))}
        assert renamed.service()

    fail(*site.denials[0])
    deleted.delete()
    renamed.edit(dnsName=new)
    target = site.provide(renamed, new)
    fail()
    nothing_is_lost("no answer")
    for status, code in reversed(site.denials):
        fail(status, code)
        nothing_is_lost(code)

    site.stub.heal()
    eventually(deleted.gone)
    eventually(renamed.says(READY))
    assert site.holds(deleted.name)
    assert site.holds(renamed.name)
    assert site.holds(new, site.record(new, target))


def test_credentials_rotate_and_never_show(site, schemes, lab, operator):
    scheme = schemes("rotated")
    openshift.set_credentials(site.cluster, site.platform, {"misnamed": b"hush-misplaced"})
    scheme.create()
    eventually(scheme.says(NO_CLIENT, "lacks"))
    assert (finalizers_of(scheme.get()), scheme.service()) == ([], None)

    data = site.sign_in("second-account")
    if site.platform == "AWS":
        lines = [b"[default]", *(key.encode() + b" = " + value for key, value in data.items())]
        openshift.set_credentials(site.cluster, "AWS", data := {"credentials": b"\n".join(lines)})
        planted = ["hush-"]
    else:
        planted = ["hush-", json.loads(data["service_account.json"])["private_key"].splitlines()[1]]
    planted += [base64.b64encode(value).decode() for value in data.values()]
    # The one kind of reply whose text is passed on quotes the key.
    site.stub.fail(site.change, 400, "InvalidInput", message="not for hush-second-account")
    site.provide(scheme)
    eventually(scheme.says(CANNOT, "InvalidInput"))
    assert site.caller(site.stub.called(site.change)[-1]) == "second-account"

    site.sign_in("third-account")
    eventually(lambda: site.caller(site.stub.called(site.change)[-1]) == "third-account")
    site.stub.heal()
    eventually(scheme.says(READY))
    places = {
        "status": json.dumps(dig(scheme.get(), "status")),
        "log": operator.log(),
        "history": ask_temporal(lab, lambda client: histories(client, scheme.name)),
    }
    assert [place for place, text in places.items() if "InvalidInput" not in text] == []
    places["events"] = json.dumps(site.cluster.list(EVENT))
    assert [(place, each) for place, text in places.items() for each in planted if each in text] == []


async def histories(client, name):
    """Every run of an APIScheme's workflow, as text."""
    events = []
    async for run in client.list_workflows():
        if run.id.endswith(f"/{name}"):
            events += (await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()).events
    return b"".join(event.SerializeToString() for event in events).decode(errors="replace")
