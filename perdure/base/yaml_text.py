"""YAML for people to read: no aliases, and a text of several lines as a block."""

from __future__ import annotations

from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def dump(data: object, **options: Any) -> str:
    return str(yaml.dump(data, Dumper=_Dumper, **options))
