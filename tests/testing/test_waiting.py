"""`eventually` and `consistently`."""

import pytest

from perdure.testing import consistently, eventually


def replies(*values):
    """A check that gives each value in turn, raising the exceptions, and then repeats the last."""
    left = list(values)

    def check():
        value = left.pop(0) if len(left) > 1 else left[0]
        if isinstance(value, Exception):
            raise value
        return value

    return check


def test_eventually_returns_the_first_true_value():
    assert eventually(replies(None, AssertionError("not yet"), [], "here", "later")) == "here"


@pytest.mark.parametrize(("last", "shown"), [([], r"returned \[\]"), (AssertionError("two pods"), "two pods")])
def test_eventually_shows_the_last_failure(last, shown):
    with pytest.raises(AssertionError, match=shown):
        eventually(replies(AssertionError("the first"), last), timeout=0.2)


def test_eventually_does_not_hide_a_broken_check():
    with pytest.raises(KeyError):
        eventually(replies(KeyError("status"), True))


def test_consistently_fails_on_one_lapse():
    assert consistently(replies("so"), 0.1) == "so"
    with pytest.raises(AssertionError, match="returned 0"):
        consistently(replies(1, 0, 1), 30)


@pytest.mark.parametrize("wait", [eventually, consistently])
def test_a_coroutine_is_not_taken_for_success(wait):
    async def check():
        return False

    with pytest.raises(TypeError, match="asynchronous"):
        wait(check)
