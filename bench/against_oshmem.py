#!/usr/bin/env python3
"""Times OpenSHMEM between two pinned PEs: Weft, and Open MPI's.

The contestants take turns, round after round, and each one's median counts. Open MPI plays in
several configurations, and a ratio is the fastest one's time over Weft's. The status is 1 if a run
fails.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import comparison
import turns
from turns import RANKS, Contestant

BATCHES, BATCH_MS = 32, 1
OPERATIONS = ("round trip", "fetch-add", "barrier", "1 MiB put")

# Left to itself, UCX makes a large put with a system call, which takes three times as long.
OPEN_MPI = {
    "Open MPI": [],
    "Open MPI, no CMA": ["-x", "UCX_TLS=self,posix,sysv"],
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--openmpi", type=comparison.existing, required=True, metavar="PREFIX")
    parser.add_argument(
        "--weft",
        type=comparison.existing,
        default=str(comparison.ROOT / "build"),
        metavar="PREFIX",
        help="a build folder or an installation",
    )
    parser.add_argument("--memory", choices=("heap", "global"), default="heap")
    parser.add_argument("--rounds", type=int, default=9, help="default: 9")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write all figures here")
    return parser.parse_args()


def build_timer(oshcc: Path, timer: Path, memory: str, *flags: str) -> list[str]:
    """Gives the timer's command. A packaged oshcc may name a compiler that is not installed."""
    compiler = os.environ.get("CC", "cc")
    subprocess.run(
        [oshcc, "-O2", Path(__file__).with_name("shmem_timer.c"), "-o", timer, *flags],
        env={**os.environ, "OSHMEM_CC": compiler, "OMPI_CC": compiler, "OSHCC_CC": compiler},
        check=True,
    )
    return [str(word) for word in (timer, BATCHES, BATCH_MS, memory)]


def line_up(arguments: argparse.Namespace, folder: Path) -> list[Contestant]:
    ours, theirs = arguments.weft / "libexec" / "weft", arguments.openmpi / "bin"
    weft = [str(ours / "oshrun"), "-np", str(RANKS)]
    weft += build_timer(ours / "oshcc", folder / "weft", arguments.memory)
    launcher = [str(theirs / "oshrun"), "-np", str(RANKS), "--allow-run-as-root"]
    launcher += ["--bind-to", "none", "--use-hwthread-cpus"]  # The timer pins itself.
    launcher += ["--mca", "pml", "ob1", "--mca", "btl", "self,sm"]
    rpath = f"-Wl,-rpath,{arguments.openmpi / 'lib'}"
    timer = build_timer(theirs / "oshcc", folder / "openmpi", arguments.memory, rpath)
    settings = {"UCX_TLS": "self,sm", "PRTE_MCA_if_include": "lo"}
    peers = [Contestant(name, launcher + own + timer, settings) for name, own in OPEN_MPI.items()]
    return [Contestant("Weft", weft, {}), *peers]


def main() -> int:
    arguments = parse_arguments()
    points = {name: {"operation": name} for name in OPERATIONS}
    with tempfile.TemporaryDirectory() as folder:
        runs = turns.play(line_up(arguments, Path(folder)), arguments.rounds, points)
    figures = turns.judge(runs, points, "Open MPI over Weft")
    comparison.save(arguments.json, {**figures, "operations": OPERATIONS})
    return int(any(run.problem for run in runs))


if __name__ == "__main__":
    sys.exit(main())
