#!/usr/bin/env python3
"""Times float all-reduce between two pinned ranks on the CPU: Weft, Open MPI and MPICH.

The contestants take turns, round after round, and each one's median counts. A ratio is the faster
MPI's time over Weft's. The status is 1 if a run fails.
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

BATCHES, BATCH_MS = 7, 5


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--openmpi", type=comparison.existing, required=True, metavar="PREFIX")
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument("--mpich", type=comparison.existing, metavar="PREFIX")
    way.add_argument("--tcp", action="store_true", help="over loopback TCP, against Open MPI alone")
    comparison.add_common_arguments(parser, "8,1K,64K,1M,16M")
    parser.add_argument("--rounds", type=int, default=9, help="default: 9")
    return parser.parse_args()


def build_timer(prefix: Path, timer: Path, sizes: list[int]) -> list[str]:
    """Gives the timer's command. A packaged mpicc may name a compiler that is not installed."""
    compiler = os.environ.get("CC", "cc")
    source = Path(__file__).with_name("mpi_allreduce.c")
    subprocess.run(
        [prefix / "bin" / "mpicc", "-O2", source, "-o", timer, f"-Wl,-rpath,{prefix / 'lib'}"],
        env={**os.environ, "OMPI_CC": compiler, "MPICH_CC": compiler},
        check=True,
    )
    return [str(word) for word in (timer, BATCHES, BATCH_MS, *sizes)]


def line_up(arguments: argparse.Namespace, folder: Path) -> list[Contestant]:
    weft = [str(arguments.weft), "bench", "--json", "--pin", f"--ranks={RANKS}"]
    weft += [f"--batches={BATCHES}", f"--batch-ms={BATCH_MS}"]
    weft += [f"--sizes={','.join(map(str, arguments.sizes))}"]
    openmpi = [str(arguments.openmpi / "bin" / "mpirun"), "-np", str(RANKS), "--allow-run-as-root"]
    openmpi += ["--bind-to", "hwthread", "--use-hwthread-cpus"]
    openmpi += ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp" if arguments.tcp else "self,sm"]
    openmpi += ["--mca", "btl_tcp_if_include", "lo"]
    openmpi += build_timer(arguments.openmpi, folder / "openmpi", arguments.sizes)
    both = [
        Contestant("Weft", weft + ["--tcp"] * arguments.tcp, {"WEFT_DEVICE": "cpu"}),
        Contestant("Open MPI", openmpi, {"UCX_TLS": "self,sm", "PRTE_MCA_if_include": "lo"}),
    ]
    if arguments.tcp:
        return both
    mpich = [str(arguments.mpich / "bin" / "mpiexec"), "-np", str(RANKS), "-iface", "lo"]
    mpich += ["-hosts", "127.0.0.1", "-bind-to", "hwthread"]
    mpich += build_timer(arguments.mpich, folder / "mpich", arguments.sizes)
    return [*both, Contestant("MPICH", mpich, {"UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo"})]


def main() -> int:
    arguments = parse_arguments()
    sizes = arguments.sizes
    points = {comparison.size_name(size): {"buffers": "plain", "bytes": size} for size in sizes}
    with tempfile.TemporaryDirectory() as folder:
        runs = turns.play(line_up(arguments, Path(folder)), arguments.rounds, points)
    figures = turns.judge(runs, points, "faster MPI over Weft")
    comparison.save(arguments.json, {**figures, "bytes": sizes})
    return int(any(run.problem for run in runs))


if __name__ == "__main__":
    sys.exit(main())
