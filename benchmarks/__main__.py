"""Runs benchmarks, and prints each figure's median and range, and how they stand to the targets."""

from __future__ import annotations

import argparse
import compileall
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from benchmarks import actions, embedded, memory, procedures, scale, speed, standing, work
from benchmarks.driver import Figures

REPEATED: list[Callable[[], Figures]] = [speed.perdure, speed.floor, speed.kopf, speed.sesame, speed.alone]
REPEATED += [work.children]
ONCE = [scale.scale, memory.edits, memory.unrelated, work.coalescing, work.fanout, work.replicas, actions.actions]
ONCE += [procedures.procedures, embedded.embedded, standing.polls, standing.heartbeats]

# A figure, what it is divided by, and the bound.
TARGETS = [
    ("perdure.burst", "floor.burst", ">=", 1.05),
    ("perdure.create", "floor.create", ">=", 1),
    ("perdure.cpu_ms", "floor.cpu_ms", "<=", 1),
    ("perdure.p50_ms", "floor.p50_ms", "<=", 1.3),
    ("sesame.burst", "floor.burst", ">=", 0.45),
    ("sesame.create", "floor.create", ">=", 0.2),
    ("perdure.recover_s", "floor.recover_s", "<=", 0.176),
    ("perdure.rss_mb", "", "<=", 185),
    ("children.ms_each_of_1000", "children.ms_each_of_100", "<=", 1.2),
    ("scale.cpu_ms", "scale.cpu_ms_1000", "<=", 1.3),
    ("scale.p50_ms", "scale.p50_ms_1000", "<=", 1.3),
    ("scale.cold_p50_ms", "scale.p50_ms", "<=", 1.5),
    ("scale.restart_edit_s", "scale.bare_list_s", "<=", 1.5),
    ("scale.status_s", "scale.kubectl_s", "<=", 2),
    ("scale.stuck_s", "scale.kubectl_s", "<=", 2),
    ("scale.peak_mb", "", "<=", 500),
    ("scale.idle_percent_of_a_core", "", "<=", 2),
    ("scale.idle_requests_but_watches", "", "<=", 0),
    ("scale.restart_other_passes", "", "<=", 0),
    ("scale.restart_other_writes", "", "<=", 0),
    ("actions.apischeme_idle_day", "", "<=", 1500),
    ("actions.apischeme_create", "", "<=", 12),
    ("heartbeats.a_day", "", "<=", 3000),
    ("heartbeats.cancel_s", "", "<=", 3),
    ("polls.idle_for_workflow", "", "<=", 10),
    ("edits.mean_mb_until_20000", "edits.mean_mb_until_10000", "<=", 1.05),
    *(
        (f"embedded.{it}_mb_until_20000", f"embedded.{it}_mb_until_10000", "<=", 1.1)
        for it in ("disk", "server", "operator")
    ),
    ("unrelated.added_mb", "", "<=", 60),
    ("fanout.passes", "", "<=", 1),
    ("procedures.waiting_runs", "", ">=", 1000),
    ("procedures.waiting_requests", "", "<=", 0),
    ("procedures.waiting_temporal_calls", "", "<=", 0),
    ("procedures.waiting_history_events", "", "<=", 0),
    ("procedures.approved_requests", "", ">=", 1),
    ("procedures.approved_temporal_calls", "", ">=", 1),
    ("procedures.approved_history_events", "", ">=", 1),
    ("procedures.action_1000_ms", "procedures.action_10_ms", "<=", 2),
    ("procedures.action_1000_ms_with_64_bytes", "procedures.action_10_ms_with_64_bytes", "<=", 2),
    ("procedures.plain_polls_for_runs", "", "<=", 0),
    ("procedures.unused_polls_for_runs", "", ">=", 1),
    ("procedures.plain_task_queues", "", "<=", 1),
    ("procedures.plain_create_requests", "", "<=", 4),
    ("procedures.plain_edit_requests", "", "<=", 2),
]


def main() -> int:
    known = {each.__name__: each for each in (*REPEATED, *ONCE, scale.large)}
    listing = "\n".join(f"  {name:11} {each.__doc__}" for name, each in known.items())
    parser = argparse.ArgumentParser(epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="the benchmarks to run (default: all)")
    parser.add_argument("--repeats", type=int, default=3, help="of the side-by-side ones (default: 3)")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - known.keys():
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    for package in ("perdure", "activities", "workflows", "watchers", "benchmarks"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    samples: dict[str, list[float]] = defaultdict(list)
    # Taking turns spreads the machine's moods over all of them.
    for benchmark in [*REPEATED * arguments.repeats, *ONCE, scale.large]:
        if (name := benchmark.__name__) in (arguments.names or known.keys() - {"large"}):
            figures = benchmark()
            print(name, *(f"{figure}={value:.1f}" for figure, value in figures.items()), file=sys.stderr, flush=True)
            for figure, value in figures.items():
                samples[f"{name}.{figure}"].append(value)
    medians = {figure: statistics.median(values) for figure, values in samples.items()}
    for figure, values in samples.items():
        print(
            f"{figure:40} {medians[figure]:9.1f}" + (f"  ({min(values):.1f} to {max(values):.1f})" * (len(values) > 1))
        )
    return 0 if all([_judge(medians, *target) for target in TARGETS]) else 1  # noqa: C419


def _judge(medians: Figures, figure: str, base: str, sense: str, bound: float) -> bool:
    if figure not in medians or (base and base not in medians):
        return True
    value = medians[figure] / medians.get(base, 1)
    met = value >= bound if sense == ">=" else value <= bound
    print(f"{'met   ' if met else 'MISSED'} {' / '.join(filter(None, (figure, base)))} = {value:.2f} ({sense} {bound})")
    return met


if __name__ == "__main__":
    sys.exit(main())
