"""Text that is safe to show."""

from hypothesis import given
from hypothesis import strategies as st

from perdure.base.text import clip, markdown, printable


@given(st.text(), st.integers(4, 20))
def test_text_stays_text(text, size):
    assert len(printable(text).splitlines()) <= 1
    assert "\x1b" not in printable(text)
    assert len(clip(text, size).encode()) <= size


def test_markdown_is_escaped():
    assert markdown("[a](http://x) <b>") == r"\[a\]\(http\://x\) \<b\>"
    assert markdown("a/b, 10.0.0.0/8") == r"a/b, 10\.0\.0\.0&#47;8"
