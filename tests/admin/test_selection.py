"""Commands on several objects, and what `explain` says of children. One operator runs Teams and Shops."""

import pytest

from perdure.apis.builtin import JOB, SERVICE, SERVICE_ACCOUNT
from perdure.objects.fields import suspended, timestamp
from perdure.testing import Kit, eventually
from perdure.testing.workloads import pretend_running
from tests.admin.estate import NAMES, Shop, Team
from tests.globalservice import scenario as globalservice
from tests.support import manifest

LABELS = {"a": {"team": "red"}, "b": {"team": "blue", "old": "yes"}, "c": {}}


@pytest.fixture(scope="module")
def kit(lab, env):
    with Kit(lab) as kit:
        kit.run(NAMES, env=env)
        yield kit


@pytest.fixture(scope="module")
def street(kit):
    """A namespace with three Shops. Another has a fourth, and there is one Team."""
    here, there = kit.cluster.namespace("street"), kit.cluster.namespace("street")
    made = [manifest(Shop.KIND, name, here, {"labels": labels}, spec={}) for name, labels in LABELS.items()]
    made += [manifest(Shop.KIND, "d", there, {"labels": LABELS["a"]}, spec={})]
    made += [manifest(Team.KIND, "crew", None, {"labels": LABELS["a"]})]
    for each in list(map(kit.cluster.apply, made)):
        kit.ready(each)
    return here


@pytest.fixture
def run(perdure):
    return lambda *arguments: perdure(*arguments, "--controllers", NAMES)


def test_status_takes_kinds_names_and_selectors(run, street):
    def listed(*arguments):
        return " ".join(sorted(each["name"] for each in run("status", *arguments, "-o", "json").json["items"]))

    assert listed("-l", "team=red") == "a crew d"
    for kind in ("shops", "SHOP", "sh", "shops.estate.example.com", "Shop.v1.estate.example.com", "sh.estate"):
        assert listed(kind, "-n", street) == "a b c"
    assert listed("shop/a", "team/crew", "-n", street) == "a crew"
    assert listed("shop", "b", "d") == "b d"
    assert listed("teams,shops", "-l", "team in (red, green)", "-n", street, "-A") == "a crew d"
    assert listed("-l", "team!=red,!old", "-n", street) == "c"
    assert listed("shops", "-l", "team=none") == ""


def test_suspend_resume_and_reconcile_take_them_too(cluster, run, street):
    def held():
        objects = [*cluster.list(Shop.KIND), *cluster.list(Team.KIND)]
        return " ".join(sorted(each["metadata"]["name"] for each in objects if suspended(each)))

    assert run("suspend", "-l", "team=red", "-n", street)[:2] == (0, f"Shop {street}/a suspended\n")
    assert (run("suspend", "shops", "-l", "team=red", "-A").code, held()) == (0, "a d")
    outcome = run("suspend", "shop", "absent", "b", "-n", street)
    assert (outcome.code, "there is no Shop" in outcome.err, held()) == (2, True, "a b d")
    assert (run("resume", "shops", "--all", "-n", street).code, held()) == (0, "d")
    assert (run("resume", "shops", "--all", "-A").code, held()) == (0, "")
    assert run("suspend", "shops", "-l", "team=none") == (
        0,
        "",
        "No managed object matches. -A looks in all namespaces.\n",
    )
    outcome = run("reconcile", "shops", "-l", "team", "-n", street, "--wait")
    assert (outcome.code, sorted(outcome.out.splitlines())) == (0, [f"Shop {street}/{name} is Ready" for name in "ab"])


def test_nothing_is_suspended_by_accident(cluster, run, street):
    audit = cluster.audit()
    for arguments, cause in [
        (("suspend",), "expected KIND/NAME"),
        (("suspend", "--all"), "expected KIND/NAME"),
        (("suspend", "shops"), "--all for every one"),
        (("suspend", "shops", "-A"), "--all for every one"),
        (("suspend", "shops", "-l", " "), "--all for every one"),
        (("suspend", "shops", ""), "expected KIND/NAME"),
        (("suspend", "shops/"), "expected KIND/NAME"),
        (("suspend", "shop/a", "b"), "expected KIND/NAME"),
        (("suspend", "shop/a", "--all"), "names or --all"),
        (("suspend", "shop/a", "-l", "team"), "names or -l"),
        (("suspend", "shops", "-l", "team=red&limit=1"), "-l: "),
        (("status", "-l", "team in red"), "-l: "),
        (("status", "shops.elsewhere.com"), "no controller manages"),
        (("status", "shop/absent"), "there is no managed Shop absent"),
    ]:
        outcome = run(*arguments, "-n", street)
        assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1), arguments
        assert cause in outcome.err, arguments
    assert [each for each in audit.writes() if each.verb == "patch" and each.resource == "shops"] == []


def test_a_kind_means_only_the_objects_that_concern_the_controller(lab, perdure, ns):
    globalservice.prepare(lab)
    lab.cluster.apply(globalservice.service(ns))
    lab.cluster.apply(manifest(SERVICE, "plain", ns, spec={"ports": [{"port": 80}]}))
    assert perdure("suspend", "svc", "--all", "-n", ns)[:2] == (0, f"Service {ns}/web suspended\n")
    lab.cluster.delete(SERVICE, "web", ns)


def explained(run, ns, words):
    return eventually(lambda: words in (out := run("explain", "shop/e", "-n", ns).out).partition("What now")[0] and out)


def test_explain_tells_of_a_foreign_object_a_failed_job_and_an_exception_once_each(kit, run, ns):
    cluster = kit.cluster
    cluster.apply(manifest(SERVICE_ACCOUNT, "e", ns))
    cluster.apply(manifest(Shop.KIND, "e", ns, spec={"sign": "ajar"}))
    assert explained(run, ns, "does not belong").count("does not belong") == 1
    objects = run("explain", "shop/e", "-n", ns, "-o", "json").json["objects"]
    assert {each["kind"]: each["state"] for each in objects} == {"ServiceAccount": "foreign", "Job": "missing"}

    cluster.delete(SERVICE_ACCOUNT, "e", ns)
    run("reconcile", "shop/e", "-n", ns)
    first = eventually(lambda: cluster.get(JOB, "e", ns))
    failed = [{"type": name, "status": "True", "message": "Out of tries."} for name in ("FailureTarget", "Failed")]
    cluster.patch_status(JOB, "e", ns, {"conditions": failed, "failed": 1, "startTime": timestamp()})
    assert explained(run, ns, "Out of tries. Deleting the Job runs it again").count("Out of tries") == 1

    cluster.delete(JOB, "e", ns)
    eventually(lambda: (job := cluster.get(JOB, "e", ns)) and job["metadata"]["uid"] != first["metadata"]["uid"])
    pretend_running(cluster, cluster.get(Shop.KIND, "e", ns))
    assert explained(run, ns, "KeyError").count("KeyError") == 1
