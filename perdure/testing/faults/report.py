"""Which faults were tried, and how each run ended."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from perdure.base.text import printable

FaultKind = Literal[
    "crash-before",
    "crash-after",
    "lost-reply",
    "stale-watch",
    "missed-events",
    "replaced",
    "saved-copy",
    "temporal-pause",
    "temporal-lost",
]
KINDS: tuple[FaultKind, ...] = get_args(FaultKind)

RECORD = "record"
"""The verb of a target that is a moment in a run. Its resource is the procedure."""


class Target(NamedTuple):
    """A write, a watch or an object, in terms that hold for every instance. `nth` tells equal writes apart."""

    server: str
    verb: str
    resource: str
    name: str = ""
    nth: int = 1
    also: tuple[str, ...] = ()
    """Further moments that the same write records."""

    def __str__(self) -> str:
        place = [f"{self.resource}:"] if self.verb == RECORD else [self.verb, self.resource]
        what = " ".join(filter(None, (*place, ", ".join([self.name, *self.also]), f"#{self.nth}" * (self.nth > 1))))
        return what if self.server == "local" else f"{what} ({self.server})"


class Fault(NamedTuple):
    kind: FaultKind
    phase: str
    target: Target

    def __str__(self) -> str:
        return f"{self.kind} in {self.phase}: {self.target}"


@dataclass(frozen=True)
class Outcome:
    fault: Fault
    suffered: bool
    """False if the fault never struck, as when a run did without that write."""
    problem: str = ""
    log: str = ""
    """The operator's last lines about a run that has a problem."""

    @property
    def counts(self) -> bool:
        """It suffered its fault, or failed before that could strike."""
        return self.suffered or bool(self.problem)


@dataclass
class FaultReport:
    controller: str
    outcomes: list[Outcome] = field(default_factory=list)
    endings: list[str] = field(default_factory=list)
    """How each run of a procedure ended when nothing disturbed it. All others are held to that, even to a rollback."""

    @property
    def suffered(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.suffered]

    @property
    def counted(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.counts]

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.problem]

    def __str__(self) -> str:
        return "\n".join([table([self]), *self.remarks()])

    def remarks(self) -> list[str]:
        """How the procedures end, each run that failed, and each fault that never struck."""
        lines = [f"undisturbed: {ending}" for ending in self.endings]
        for outcome in self.outcomes:
            if outcome.problem:
                lines.append(f"FAILED {self.controller}, {outcome.fault}")
                lines += [f"    {line}" for line in (*outcome.problem.splitlines(), *outcome.log.splitlines())]
            elif not outcome.suffered:
                lines.append(f"not reached, and not counted: {self.controller}, {outcome.fault}")
        return list(map(printable, lines))


class FaultsFound(AssertionError):
    """A run did not end as the undisturbed one did, or no fault could be tried."""

    def __init__(self, report: FaultReport) -> None:
        gist = f"{len(report.failures)} of {len(report.outcomes)} runs failed"
        if not report.failures:
            gist = "no fault struck: do its writes mention the instance's name, and do the options leave any fault?"
        super().__init__(f"{report.controller}: {gist}\n{report}")
        self.report = report


def table(reports: Sequence[FaultReport]) -> str:
    """Runs survived, of those that count."""

    def row(title: str, outcomes: Sequence[Outcome]) -> list[str]:
        cells = [*([each for each in outcomes if each.fault.kind == kind] for kind in KINDS), outcomes]
        return [title, *(f"{sum(not each.problem for each in cell)}/{len(cell)}" for cell in cells)]

    rows = [["survived/tried", *KINDS, "all"], *(row(report.controller, report.counted) for report in reports)]
    if len(reports) > 1:
        rows.append(row("all", [outcome for report in reports for outcome in report.counted]))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for title, *cells in rows)
