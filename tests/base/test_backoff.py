import pytest

from perdure.base.backoff import Backoff


def test_delays_double_up_to_the_longest_however_many_failures_there_are():
    assert [Backoff(0.5, 3).delay(failures) for failures in (0, 1, 2, 3, 10**6)] == [0.5, 1, 2, 3, 3]


def test_chance_only_shortens_a_delay():
    assert [Backoff(10, 60).delay(9, chance) for chance in (0, 0.5, 1)] == pytest.approx([60, 51, 42])
