"""Picks settings out of the flags for `perdure run`, to hand them to another process as variables."""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic.fields import FieldInfo

from perdure.base.errors import UsageError
from perdure.sdk.settings import flag, is_switch, variable


def pick(flags: Sequence[str | Path], fields: Mapping[str, FieldInfo]) -> tuple[dict[str, str], list[str]]:
    """The variables that say what `flags` say of these fields, in any folder, and the flags that are left."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for name, field in fields.items():
        parser.add_argument(flag(name), action=argparse.BooleanOptionalAction if is_switch(field) else "store")
    words, valued = list[str](), {flag(name) for name, field in fields.items() if not is_switch(field)}
    for word in map(str, flags):  # argparse would take a value that begins with a hyphen for a flag
        words += [f"{words.pop()}={word}" if words and words[-1] in valued else word]
    try:
        found, left = parser.parse_known_args(words)
    except argparse.ArgumentError as error:
        raise UsageError(str(error)) from None
    given = {name: value for name, value in vars(found).items() if value is not None}
    paths = {name for name, field in fields.items() if field.annotation in (Path, Path | None)}
    return {variable(name): str(Path(it).absolute() if name in paths else it) for name, it in given.items()}, left
