"""The harness can fail: each kind of fault exposes a controller that is wrong in that way."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from perdure.testing import FaultsFound, check_faults
from tests.testing.faulty import Move, Scenario

TRIALS = {
    "halfway": ((2, 2), ["crash-before", "crash-after", "lost-reply"]),
    "careless": ((1, 1), ["lost-reply"]),
    "trusting": ((1, 1), ["stale-watch"]),
    "edgy": ((1, 2), ["missed-events"]),
    "forgetful": ((1, 1), ["replaced", "saved-copy"]),
}


@pytest.fixture(scope="module")
def verdicts(lab, pytestconfig):
    """They are tried side by side, since most of the time goes into waiting for what never happens."""

    def verdict(name):
        (children, kinds), env = TRIALS[name], {"PYTHONPATH": pytestconfig.rootpath}
        with pytest.raises(FaultsFound) as found:
            scenario = (Move if name == "forgetful" else Scenario)(name, *children)
            check_faults(lab, f"tests.testing.faulty:{name}", scenario, kinds=kinds, timeout=2, env=env)
        return found.value

    with ThreadPoolExecutor(len(TRIALS)) as pool:
        return {name: pool.submit(verdict, name) for name in TRIALS}


def problem(verdicts, controller, fault):
    (outcome,) = (each for each in verdicts[controller].result().report.suffered if str(each.fault) == fault)
    return outcome.problem


@pytest.mark.parametrize(
    "fault",
    [
        "crash-before in create: create serviceaccounts NAME-second",
        "crash-after in create: create serviceaccounts NAME-first",
        "lost-reply in create: create serviceaccounts NAME-first",
    ],
)
def test_a_second_write_that_hangs_on_the_first_is_caught(verdicts, fault):
    assert ".second is None, and undisturbed 'there'" in problem(verdicts, "halfway", fault)
    assert f"FAILED tests.testing.faulty:halfway, {fault}" in str(verdicts["halfway"].result())


def test_a_fault_that_does_no_harm_is_not_blamed(verdicts):
    assert problem(verdicts, "halfway", "lost-reply in create: create serviceaccounts NAME-second") == ""


def test_a_leak_and_a_trespass_are_caught_though_the_snapshot_shows_neither(verdicts):
    found = problem(verdicts, "careless", "lost-reply in create: create serviceaccounts *")
    assert "it leaked:\n  serviceaccounts *" in found
    assert "it touched:\n  /api/v1/namespaces/faulty/serviceaccounts/NAME-bystander" in found


def test_a_decision_for_good_from_a_stale_cache_is_caught(verdicts):
    found = problem(verdicts, "trusting", "stale-watch in create: watch secrets")
    assert ".first is 'no', and undisturbed 'yes'" in found


def test_relying_on_an_event_is_caught(verdicts):
    assert ".second is None" in problem(verdicts, "edgy", "missed-events in change: watch secrets")


def test_a_note_that_kubectl_can_drop_or_rewind_is_caught_unless_it_is_a_record(verdicts, lab, pytestconfig):
    assert ".first is 'there'" in problem(verdicts, "forgetful", "replaced in change: configmaps")
    assert ".second is 'there'" in problem(verdicts, "forgetful", "saved-copy in delete: configmaps")
    kinds, env = ["replaced", "saved-copy"], {"PYTHONPATH": pytestconfig.rootpath}
    report = check_faults(lab, "tests.testing.faulty:mindful", Move("mindful", 1, 1), kinds=kinds, env=env)
    assert len(report.suffered) == 2


def test_a_step_that_cannot_be_repeated_is_caught_when_temporal_gives_up_on_it(lab, pytestconfig):
    options = {"kinds": ["temporal-pause"], "timeout": 2, "env": {"PYTHONPATH": pytestconfig.rootpath}}
    with pytest.raises(FaultsFound, match=r"temporal-pause in create: create serviceaccounts \*\n +it leaked"):
        check_faults(lab, "tests.testing.faulty:hasty", Scenario("hasty", 1, 1), **options)


@pytest.mark.parametrize("options", [{"kinds": ["meteor"]}, {"kinds": "lost-reply"}, {"kinds": []}, {"sample": 0}])
def test_options_that_would_try_nothing_are_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        check_faults(None, "halfway", None, **options)
