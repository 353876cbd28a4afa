"""The name of a namespace, in a spec or in a setting."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import AfterValidator


def is_namespace_name(name: str) -> bool:
    return bool(re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name))


def _checked(name: str) -> str:
    if not is_namespace_name(name):
        raise ValueError(f"{name!r} is not the name of a namespace: use up to 63 of a-z, 0-9 and inner '-'")
    return name


NamespaceName = Annotated[str, AfterValidator(_checked)]
