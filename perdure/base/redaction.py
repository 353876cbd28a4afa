"""Keeps the values of Secrets and credentials out of every text that leaves the process."""

from __future__ import annotations

import base64
import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import quote, quote_plus

from perdure.base.recent import Recent

MASK = "[redacted]"
RUN = 10
"""So many characters of a value are masked even without the rest of it."""

_SHORTEST = 6  # masking "true" or "5432" would garble messages and hide nothing
_MOST = 20_000
_APART = "\0\0"  # between two values, so that no run is found across them


class Values:
    """Secret values, to be found in texts in any of their forms. Any thread may use it."""

    def __init__(self) -> None:
        self._values: Recent[bytes, None] = Recent(_MOST)
        self._lock = threading.Lock()
        self._forms: tuple[list[str], str] | None = None

    def __bool__(self) -> bool:
        return bool(self._values)

    def add(self, value: str | bytes) -> None:
        value = value.encode(errors="replace") if isinstance(value, str) else value
        with self._lock:
            if value not in self._values:
                self._forms = None
            self._values[value] = None

    def find(self, text: str) -> Iterator[tuple[int, int]]:
        """Where each short value is, and each run of a long one. The places overlap."""
        with self._lock:
            if self._forms is None:  # not sooner, since most objects never have a text to mask
                forms = {form for value in self._values for form in _forms(value) if len(form) >= _SHORTEST}
                self._forms = [form for form in forms if len(form) < RUN], _APART.join(forms)
            short, joined = self._forms
        for form in filter(text.__contains__, short):
            yield from (found.span() for found in re.finditer(re.escape(form), text))
        # Every run covers one of these halves, so most of a text costs a fifth of the searches.
        half = RUN // 2
        for middle in range(0, len(text) - half + 1, half):
            if text[middle : middle + half] in joined:
                starts = range(max(0, middle - half + 1), min(middle, len(text) - RUN) + 1)
                yield from ((start, start + RUN) for start in starts if text[start : start + RUN] in joined)


class Mask:
    """What one object's texts are masked with, besides the process's credentials."""

    def __init__(self, values: Values | None = None, shown: Callable[[], Iterable[str]] = tuple) -> None:
        self.values = Values() if values is None else values
        self.shown = shown
        """The texts that anyone who can read the object knows already."""
        self.disclosed: set[str] = set()

    def add(self, values: Iterable[str | bytes]) -> None:
        for value in values:
            self.values.add(value)
            _anyones.values.add(value)


_credentials = Values()
_anyones = Mask()
_mask: ContextVar[Mask | None] = ContextVar("mask", default=None)


@contextmanager
def masking(mask: Mask) -> Iterator[None]:
    """Within, and in the tasks and threads that are started there, texts are about this mask's object."""
    token = _mask.set(mask)
    try:
        yield
    finally:
        _mask.reset(token)


def conceal(value: str) -> None:
    """Masks `value` from now on in all logs, histories, Events, spans and statuses of this process."""
    _credentials.add(value)


def disclose(text: str) -> None:
    """In a step, says that a part of a Secret, such as the path of a file, may be shown in its messages."""
    if mask := _mask.get():
        mask.disclosed.add(text)


def secrets_in(text: str) -> list[tuple[int, int]]:
    """The start and end of each part that is to be masked, in order."""
    mask = _mask.get()
    places = [place for values in (_credentials, mask and mask.values) if values for place in values.find(text)]
    if places and mask:
        shown = _APART.join((*mask.shown(), *mask.disclosed))
        places = [(start, end) for start, end in places if not _is_shown(text[start:end], shown)]
    merged: list[tuple[int, int]] = []
    for start, end in sorted(places):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def redact(text: str) -> str:
    for start, end in reversed(secrets_in(text)):
        text = text[:start] + MASK + text[end:]
    return text


def redact_warily(text: str) -> str:
    """For a text that may be about any object, as from a thread that a library has started for itself."""
    with masking(_mask.get() or _anyones):
        return redact(text)


def _is_shown(part: str, shown: str) -> bool:
    """A config file in a Secret may put the same space or quote around a name as the message does."""
    return part.strip(" \n\"'=:,/") in shown


def _forms(value: bytes) -> Iterator[str]:
    """As exceptions, URLs and headers have it."""
    yield base64.b64encode(value).decode()
    text = (value := value.strip()).decode(errors="replace")
    if len(text) < _SHORTEST:
        return
    yield from (text, repr(text)[1:-1], repr(value)[2:-1], json.dumps(text)[1:-1])
    yield from (quote(value), quote(value, safe=""), quote_plus(value))
    # Inside a longer text, such as USER:PASSWORD, the letters of base64 depend on where the value begins.
    for offset in range(3):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(offset) + value)[(offset * 4 + 2) // 3 : (offset + len(value)) * 4 // 3].decode()
