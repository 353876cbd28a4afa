"""Makes other people's text safe for the place where it is shown."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Not all punctuation, as CommonMark allows: the Temporal UI would show the backslash before any other character.
_MARKDOWN = re.compile(r"[\\`*_{}\[\]()#+\-.!:|&<>~^$]")
_FRACTION = re.compile(r"/(?<=\d/)(?=\d)")  # it would typeset the end of 10.0.0.0/8 as one


def printable(text: str) -> str:
    """One line with no control characters, which could otherwise forge log lines or drive a terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def markdown(text: str) -> str:
    return _FRACTION.sub("&#47;", _MARKDOWN.sub(r"\\\g<0>", printable(text)))


def clip(text: str, size: int) -> str:
    """At most `size` bytes of UTF-8."""
    encoded = text.encode(errors="replace")
    return encoded.decode() if len(encoded) <= size else encoded[: size - 3].decode(errors="ignore") + "…"


def instead_of(word: object, known: Iterable[str]) -> str:
    """A sentence that names what was probably meant, or nothing."""
    return "".join(f"Write {each}" for each in difflib.get_close_matches(str(word), sorted(known), 1, 0.8))
