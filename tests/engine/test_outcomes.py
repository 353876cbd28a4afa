"""What the engine makes of an error, a wait or a repeated write."""

import pytest

from perdure import ApiError, Index, Waiting
from perdure.apis.builtin import CONFIG_MAP, SECRET, SERVICE
from perdure.engine.repeats import Fights
from perdure.engine.step import judge
from perdure.sdk.access import Write
from tests.support.marker import MARKER


def test_a_denied_clean_up_is_retried_though_a_denied_write_is_not():
    denial = ApiError("delete Service a/b", 400, "admission webhook denied the request")
    live, going = {"metadata": {}}, {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}
    cases = ((CONFIG_MAP, live), (CONFIG_MAP, going), (SERVICE, live))
    assert [MARKER.gravest([denial], *case)[0] for case in cases] == ["refused", "failed", "failed"]


@pytest.mark.parametrize(("asked", "given"), [(-5, 1), (0, 1), (30, 30), (float("inf"), 365 * 86400), (None, None)])
def test_a_wait_is_never_a_hot_loop_and_never_overflows(asked, given):
    assert judge(MARKER, "mark", Waiting("not yet", after=asked)).after == given


def test_a_child_that_we_delete_ourselves_is_no_fight():
    owner, child = {"metadata": {"uid": "u"}}, {"metadata": {"namespace": "a", "name": "b"}}
    creation, fights = Write("create", CONFIG_MAP, None, child), Fights()
    for _ in range(10):
        fights.count(owner, creation)
    assert fights.heated(owner, creation)
    fights.forget(owner, Write("delete", CONFIG_MAP, child, {}))
    assert not fights.heated(owner, creation)


def test_an_index_that_fails_on_a_secret_does_not_quote_it(caplog):
    index = Index(SECRET, lambda secret: [b"\xffhunter2-value".decode()])
    assert index.of({"metadata": {"name": "login"}}) == frozenset()
    assert caplog.messages == ["cannot index Secret login: UnicodeDecodeError"]
