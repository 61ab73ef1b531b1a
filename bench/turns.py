"""What the comparisons on the CPU share: contestants that take turns, and their medians."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import comparison
from comparison import Run, figure, print_row

RANKS = 2
RUN_LIMIT_S = 120

# For each column's title, the fields that pick its row from a timer's results.
Points = Mapping[str, Mapping[str, object]]


@dataclass
class Contestant:
    name: str
    command: list[str]
    settings: dict[str, str]


def play(contestants: list[Contestant], rounds: int, points: Points) -> list[Run]:
    runs = []
    print_row("us", points)
    for number in range(rounds):
        first = number % len(contestants)
        for one in contestants[first:] + contestants[:first]:
            run = comparison.run_timer(one.name, RANKS, one.command, one.settings, RUN_LIMIT_S)
            times = (figure(run.time_of(point)) for point in points.values())
            print_row(f"round {number + 1}, {one.name}", times)
            if run.problem:
                print(f"FAILED: {run.problem}")
            runs.append(run)
    return runs


def median_us(runs: Sequence[Run], name: str, point: Mapping[str, object]) -> float | None:
    times = [run.time_of(point) for run in runs if run.contestant == name]
    known = [time for time in times if time is not None]
    return statistics.median(known) if known else None


def judge(runs: Sequence[Run], points: Points, label: str) -> dict[str, Any]:
    """Prints and gives the figures. A ratio is the fastest peer's time over the first player's."""
    names = dict.fromkeys(run.contestant for run in runs)
    medians = {name: [median_us(runs, name, point) for point in points.values()] for name in names}
    ratios = [
        comparison.divide(comparison.least(peers), weft)
        for weft, *peers in zip(*medians.values(), strict=True)
    ]
    print()
    print_row("median, us", points)
    for name, times in medians.items():
        print_row(name, map(figure, times))
    print_row("ratio", map(figure, ratios))
    summary = comparison.summarise(ratios)
    comparison.print_summary(label, summary)
    figures = {"summary": summary, "median_us": medians, "ratios": ratios}
    return {**figures, "runs": [asdict(run) for run in runs]}
