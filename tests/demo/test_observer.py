import pytest

from perdure_demo.observer import NotSeen, until


def test_the_demo_says_what_it_did_not_see():
    with pytest.raises(NotSeen, match="in vain for a mirror"):
        until("a mirror", list, patience=0)
