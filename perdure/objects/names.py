"""The patterns of Kubernetes' names, and the keys that Perdure puts on objects. The keys must never change."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator

WORD = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
SUBDOMAIN = rf"{WORD}(\.{WORD})*"

FIELD_MANAGER = "perdure"
PREFIX = "perdure.io/"
SUSPEND = f"{PREFIX}suspend"
RECONCILE = f"{PREFIX}reconcile"
RETAIN = f"{PREFIX}retain"
ADOPT = f"{PREFIX}adopt"
ADOPTED_BY = f"{PREFIX}adopted-by"
"""On an object, names the owner that may take it as a child."""
USED_BY = f"{PREFIX}used-by."
"""Begins the finalizer by which a controller protects what its objects refer to, and the annotation that names them."""
REPLACE = f"{PREFIX}replace-record"
"""Names the effect whose record may be undone, though only a release has changed it."""
OWNER = f"{PREFIX}owner"
"""The label by which an owner finds its children."""
CHILD = f"{PREFIX}child"
"""The annotation that says whose child an object is, and which of its fields are ours."""
KINDS, JOBS, APPLIED, MARKER = ".children.kinds", ".children.jobs", ".children.applied", ".children.marker"
REVISION, CLAIM = ".records.revision", ".running."
"""What follows a controller's name in the annotations that it keeps for itself. A step's name has no dot."""

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def is_bookkeeping(key: str) -> bool:
    """Whether an annotation is one that any controller keeps for itself, and that no step needs."""
    own = key.endswith((KINDS, JOBS, APPLIED, MARKER, REVISION)) or CLAIM in key
    return (key.startswith(PREFIX) and own) or key.startswith(USED_BY)


def without_ours(annotations: Mapping[str, str]) -> dict[str, str]:
    return {key: text for key, text in annotations.items() if not key.startswith(PREFIX)}


def is_label(name: object, longest: int = 63, *, letter_first: bool = False) -> bool:
    """Whether it is a DNS label, as the name of a namespace is. That of a Service must begin with a letter."""
    fits = isinstance(name, str) and len(name) <= longest and re.fullmatch(WORD, name)
    return bool(fits and (fits[0][0].isalpha() or not letter_first))


def is_subdomain(name: object) -> bool:
    """Whether it can name most kinds of object."""
    return isinstance(name, str) and len(name) <= 253 and bool(re.fullmatch(SUBDOMAIN, name))


def namespace_name(name: str) -> str:
    """A validator for settings."""
    if not is_label(name):
        raise ValueError(f"{name!r} is not the name of a namespace: use up to 63 of a-z, 0-9 and inner '-'")
    return name


NamespaceName = Annotated[str, AfterValidator(namespace_name)]
