"""The annotation by which a person has an effect take over a thing that exists."""

from __future__ import annotations

import re
from typing import Any

from perdure.base.errors import Refused
from perdure.objects.fields import annotations_of
from perdure.objects.names import ADOPT
from perdure.sdk.context import Context

LONGEST_ID = 2048

_STEP = r"(?:[a-z0-9-]+\.)?[a-z0-9-]+"
_BETWEEN = re.compile(rf"\s*[,\n]\s*(?={_STEP}\s*=)")


def adopted_id(ctx: Context[Any, Any], step: str, effects: set[str]) -> str:
    """The id that the annotation gives for a step. A slip in it is refused, or a second thing would be made."""
    found = {}
    for item in filter(None, _BETWEEN.split(annotations_of(ctx.raw).get(ADOPT, "").strip().rstrip(","))):
        whose, _, external_id = (part.strip() for part in item.partition("="))
        controller, _, name = whose.rpartition(".")
        if not (re.fullmatch(_STEP, whose) and 0 < len(external_id) <= LONGEST_ID):
            raise _slip(f"must be STEP=EXTERNAL-ID, such as {step}=vol-0a1b")
        if controller in ("", ctx.controller.name):
            if name not in effects:
                raise _slip(f"names {name}, which is not among the effects {', '.join(sorted(effects))}")
            found[name] = external_id
    return found.get(step, "")


def _slip(problem: str) -> Refused:
    return Refused(f"the annotation {ADOPT} {problem}", reason="InvalidAdoption")
