"""Which stage of a pass runs next. The workflow, the plan and the preview all go by this."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from perdure.base.report import Problem


class _Stage(Protocol):
    go_on: bool
    needs_all: bool


S = TypeVar("S", bound=_Stage)


def in_turn(stages: Iterable[S], problems: Sequence[Problem]) -> Iterator[S]:
    """Gives each stage that is to run. The caller adds that stage's problems to `problems` before it takes the next."""
    for stage in stages:
        known = len(problems)
        if stage.needs_all and not all(problem.of_procedure for problem in problems):
            return
        yield stage
        if len(problems) > known and not stage.go_on:
            return
