"""Finds the characters that look like a space and that YAML does not take for one, as in text from a web page."""

from __future__ import annotations

import contextlib
import re
import unicodedata
from collections.abc import Iterator

import yaml

from perdure.base import yaml_text

_ODD = "([\u00a0\u2000-\u200b\u202f\u205f\u3000])"
_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_AT_AN_END = re.compile(f"^-?{_ODD}|{_ODD}(?:#|$)")
_AFTER_KEY = re.compile(rf"^\S+?:{_ODD}")
_IN_LAYOUT = re.compile(rf"""^[ -]*(?:\S+?: *)?{_ODD}|["'\]}}|>,] *{_ODD}""")
_INDENTING_TAB = re.compile(r"^[ -]*(\t)")


def misread(text: str) -> str:
    """Names the first one that YAML would, with no error, make part of a key or of an unquoted value's edge."""
    if not re.search(_ODD, text):
        return ""
    with contextlib.suppress(yaml.YAMLError):
        for line, found in _in_plain_scalars(text):
            if found:
                return f"{_named(line, found)}, or put the text in quotes if it is meant"
    return ""


def cause_of(error: yaml.MarkedYAMLError, text: str) -> str:
    """Names the one that a syntax error is due to, if any."""
    if not error.problem_mark:
        return ""
    lines, last = _BREAK.split(text), error.problem_mark.line
    # A key without its colon and space is only noticed on a later line.
    first = error.context_mark.line if error.context_mark and "simple key" in str(error.context) else last
    for number in dict.fromkeys((first, last)):
        line = lines[number] if number < len(lines) else ""
        if found := _INDENTING_TAB.search(line) or _IN_LAYOUT.search(line):
            return _named(number, found)
    return ""


def _in_plain_scalars(text: str) -> Iterator[tuple[int, re.Match[str] | None]]:
    lines, flows = _BREAK.split(text), [False]
    for event in yaml_text.events(text):
        if isinstance(event, yaml.CollectionStartEvent):
            flows.append(bool(event.flow_style))
        elif isinstance(event, yaml.CollectionEndEvent):
            flows.pop()
        elif isinstance(event, yaml.ScalarEvent) and not event.style and event.start_mark and event.end_mark:
            start, end = event.start_mark, event.end_mark
            for number in range(start.line, end.line + 1) if re.search(_ODD, event.value) else ():
                begin = start.column if number == start.line else 0
                part = lines[number][begin : end.column if number == end.line else None].strip(" \t")
                may_be_key = flows[-1] or not lines[number][:begin].strip(" -")
                yield number, _AT_AN_END.search(part) or (_AFTER_KEY.search(part) if may_be_key else None)


def _named(line: int, found: re.Match[str]) -> str:
    character = found[found.lastindex or 0]
    if character == "\t":
        return f"line {line + 1} is indented with a tab, which YAML does not allow: use spaces"
    name = f"{unicodedata.name(character).lower()} (U+{ord(character):04X})"
    return f"line {line + 1} has {'an' if name[0] in 'aeiou' else 'a'} {name}: write an ordinary space"
