"""The harness can fail: each kind of fault exposes a controller that is wrong in that way."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from perdure.testing import FaultsFound, Kit, check_faults
from tests.testing.faulty import Move, Scenario
from tests.testing.fleets import BAD, fleet, held_for

TRIALS = {
    "halfway": ((2, 2), ["crash-before", "crash-after", "lost-reply"]),
    "careless": ((1, 1), ["lost-reply"]),
    "trusting": ((1, 1), ["stale-watch"]),
    "edgy": ((1, 2), ["missed-events"]),
    "forgetful": ((1, 1), ["replaced", "saved-copy"]),
}


class Strict(Scenario):
    def verify(self, lab, name, phase):
        assert not (name.endswith("0002") and phase == "change"), "it is the first disturbed run"


def try_a_careless_procedure(lab, folder):
    Kit(lab).check_faults(
        "tests.testing.fleets:spendthrift",
        fleet("NAME", "spendthrift"),
        change={"spec": {"version": BAD}},
        outside=lambda name: Counter(file.partition("-")[0] for file in held_for(folder, name)),
        flags=["--outside", folder],
        kinds=["crash-before"],
        only="end of (undo )?charge",
        timeout=2,
    )


@pytest.fixture(scope="module")
def verdicts(lab, pytestconfig, tmp_path_factory):
    """They are tried side by side, since most of the time goes into waiting for what never happens."""

    def trial(name, scenario, **options):
        env = {"PYTHONPATH": pytestconfig.rootpath}
        return lambda: check_faults(lab, f"tests.testing.faulty:{name}", scenario, timeout=2, env=env, **options)

    def verdict(attempt):
        with pytest.raises(FaultsFound) as found:
            attempt()
        return found.value

    attempts = {
        name: trial(name, (Move if name == "forgetful" else Scenario)(name, *children), kinds=kinds)
        for name, (children, kinds) in TRIALS.items()
    }
    attempts["invariant"] = trial("strict", Strict("strict", 2, 2), kinds=["lost-reply"], only="second", at_once=1)
    attempts["procedure"] = partial(try_a_careless_procedure, lab, tmp_path_factory.mktemp("outside"))
    with ThreadPoolExecutor(len(attempts)) as pool:
        return {name: pool.submit(verdict, attempt) for name, attempt in attempts.items()}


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


def test_an_action_and_an_undo_that_cannot_be_repeated_are_caught(verdicts):
    action, undo = (outcome.problem for outcome in verdicts["procedure"].result().report.suffered)
    assert ".outside.charge is 2, and undisturbed 1" in action
    assert ".outside.refund is 2, and undisturbed 1" in undo


def test_a_scenario_s_own_invariant_fails_a_run(verdicts):
    assert "after change, `verify` has failed: it is the first disturbed run" in str(verdicts["invariant"].result())


@pytest.mark.parametrize(
    "options",
    [{"kinds": ["meteor"]}, {"kinds": "lost-reply"}, {"kinds": []}, {"sample": 0}, {"at_once": 0}, {"only": "("}],
)
def test_options_that_would_try_nothing_are_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        check_faults(None, "halfway", None, **options)
