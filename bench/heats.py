"""Measures the points of the table. A heat is one contestant, at one rank count, in one set-up."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import against_mpi
import comparison
import targets
import turns
from against_nccl import DEFAULTS, FITTED, UNMIXED, WEFT, settings_for
from comparison import Run
from private_mps import PIPES, Mps
from targets import Place, Setup, Target
from verdicts import Point

EVERYONE = "Weft and MPI"  # On the CPU they take turns within a heat.
# Without a graph, short batches show the host's jitter. Without MPS, a call can take a time slice.
EAGER_BATCH_MS = 20
TRAINING_BATCHES = 7  # for each of the others: Python sets the pace of some steps, and unevenly
ORDER = [
    targets.EAGER,
    targets.GRAPHS,
    *targets.HELD.values(),
    targets.GROUPS,
    targets.TRAINING,
    targets.NO_MPS,
    targets.SHARED_MEMORY,
    targets.TCP,
]


@dataclass(frozen=True)
class Heat:
    setup: Setup
    ranks: int
    contestant: str

    def __str__(self) -> str:
        return f"{self.contestant}, {self.ranks} ranks, {self.setup.name}"

    def risk(self) -> tuple[bool, bool, int, int]:
        """Ending a hung client can break MPS, so those most likely to hang come last."""
        odd = self.ranks in targets.ODD_RANKS
        return self.contestant == DEFAULTS, odd, ORDER.index(self.setup), self.ranks


def contestants(setup: Setup, ranks: int) -> list[str]:
    """NCCL's defaults hang where more than two ranks share a GPU."""
    if not setup.gpu:
        return [EVERYONE]
    if setup == targets.EAGER:
        return [WEFT]
    if setup in (targets.TRAINING, targets.NO_MPS):
        return [WEFT, FITTED, DEFAULTS]
    if setup not in (targets.GRAPHS, targets.HELD[32]) or ranks in targets.ODD_RANKS:
        return [WEFT, FITTED + UNMIXED]  # Graph mixing only ever costs it time.
    return [WEFT, FITTED, FITTED + UNMIXED, *[DEFAULTS] * (ranks == 2 and not setup.blocks)]


def copies_a_rank(place: Place) -> float:
    """How much a rank must read and write, counted in copies of the size."""
    halved = place.series.collective in ("allgather", "reducescatter", "broadcast")
    return (place.ranks + 1) / (2 * place.ranks) if halved else 1


def listed(items: Iterable[object]) -> str:
    return ",".join(map(str, items))


class Meet:
    """All the heats that some targets need, and what they have given so far."""

    def __init__(
        self, given: argparse.Namespace, info: dict[str, Any], wanted: Sequence[Target]
    ) -> None:
        self.given = given
        self.info = info
        self.mps = Mps(given.weft)
        self.places: dict[tuple[Setup, int], dict[Place, None]] = {}
        for target in wanted:
            for place in target.places:
                if place.ranks in given.ranks and place.size <= given.largest:
                    self.places.setdefault((target.setup, place.ranks), {})[place] = None
        self.runs: dict[tuple[Setup, int], list[Run]] = {key: [] for key in self.places}
        self.done: dict[str, Run] = {}  # by command and settings, since two heats may be the same
        self.limits: dict[bool, dict[str, Any]] = {}  # by whether they are a GPU's

    def heats(self) -> list[Heat]:
        heats = [Heat(*key, name) for key in self.places for name in contestants(*key)]
        return sorted(heats, key=Heat.risk)

    def run(self, heat: Heat) -> list[Run]:
        try:
            runs = [self.run_on_gpu(heat)] if heat.setup.gpu else self.run_on_cpu(heat)
        except (OSError, subprocess.CalledProcessError) as error:
            runs = [Run(heat.contestant, heat.ranks, {}, str(error))]
        self.runs[heat.setup, heat.ranks] += runs
        if any(run.problem for run in runs):
            self.mps.stop()
        return runs

    def sizes(self, heat: Heat) -> list[int]:
        return sorted({place.size for place in self.places[heat.setup, heat.ranks]})

    def run_on_cpu(self, heat: Heat) -> list[Run]:
        given = self.given
        mpich = given.mpich if heat.setup == targets.SHARED_MEMORY else None
        method = (given.rounds, given.batches, given.batch_ms)
        contest = against_mpi.Contest(given.weft, given.openmpi, mpich, self.sizes(heat), *method)
        self.find_limits(False, [[*contest.weft_command(), "--limits"]], {"WEFT_DEVICE": "cpu"})
        return [run for name in against_mpi.COLLECTIVES for run in contest.play(name)]

    def bench(self, ranks: int, sizes: Iterable[int], batch_ms: int = 0) -> list[str]:
        given = self.given
        command = [str(given.weft), "bench", "--json", "--no-mps", f"--ranks={ranks}"]
        command += [f"--batches={given.batches}", f"--batch-ms={max(given.batch_ms, batch_ms)}"]
        return [*command, f"--sizes={listed(sizes)}", f"--timeout={given.timeout}"]

    def find_limits(self, gpu: bool, commands: list[list[str]], settings: dict[str, str]) -> None:
        """Keeps the best that any of the commands finds."""
        if gpu in self.limits:
            return
        runs = [
            comparison.run_timer("limits", 1, it, settings, turns.RUN_LIMIT_S) for it in commands
        ]
        found = [run.report["limits"] for run in runs if "limits" in run.report]
        copies = sorted(
            (it for one in found for it in one["copies"]), key=lambda it: -it["time_us"]
        )
        self.limits[gpu] = {
            "launch_us": comparison.least(one["launch_us"] for one in found),
            "copy_us": {copy["bytes"]: copy["time_us"] for copy in copies},
        }

    def run_on_gpu(self, heat: Heat) -> Run:
        given, setup = self.given, heat.setup
        if setup.mps and heat.ranks > len(self.info["gpus"]):
            self.mps.start()
        elif not setup.mps:
            self.mps.stop()
        alone = [*self.bench(1, [min(given.largest, max(targets.GPU_SIZES))]), "--limits"]
        self.find_limits(True, [alone, [*alone, "--eager"]], {})
        settings = settings_for(heat.contestant, heat.ranks, setup.blocks)
        with tempfile.TemporaryDirectory() as folder:
            training = setup == targets.TRAINING
            command = self.training_command(heat, folder) if training else self.bench_command(heat)
            if not setup.mps:  # No daemon listens there, and both ranks see the same GPU.
                first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
                settings |= {PIPES: folder, "CUDA_VISIBLE_DEVICES": first}
            key = repr((command, settings))
            if key not in self.done:
                self.done[key] = comparison.run_timer(
                    heat.contestant, heat.ranks, command, settings, 10 * given.timeout
                )
        return self.done[key]

    def bench_command(self, heat: Heat) -> list[str]:
        setup = heat.setup
        series = {place.series for place in self.places[setup, heat.ranks]}
        names = sorted(f"{it.collective}:{it.type}:{it.buffers}" for it in series)
        command = self.bench(heat.ranks, self.sizes(heat), EAGER_BATCH_MS * setup.eager)
        command += [f"--series={listed(names)}", f"--group={setup.group}"]
        command += [*["--eager"] * setup.eager, *["--limits"] * (setup == targets.EAGER)]
        return command + [f"--library={self.given.nccl}"] * (heat.contestant != WEFT)

    def training_command(self, heat: Heat, folder: str) -> list[str]:
        given = self.given
        library = self.info["library"] if heat.contestant == WEFT else given.nccl
        script = Path(__file__).with_name("training_step.py")
        words = [given.weft, "run", "--no-mps", f"--ranks={heat.ranks}", "--"]
        words += ["env", f"LD_PRELOAD={library}", sys.executable, script, library, folder]
        words += [place.series.collective for place in self.places[heat.setup, heat.ranks]]
        words += [f"--batches={given.batches * TRAINING_BATCHES}", f"--timeout={3 * given.timeout}"]
        return list(map(str, words))

    def limit_us(self, setup: Setup, place: Place, weft: Run) -> float | None:
        if setup == targets.TRAINING:
            return weft.figure_of(place.series.point(place.ranks, place.size), "alone_us")
        if setup == targets.EAGER:
            return weft.figure_of(place.series.point(place.ranks, place.size), "launch_us")
        limits = self.limits.get(setup.gpu, {})
        copies: dict[int, float] = limits.get("copy_us", {})
        if not copies:
            return None
        if not setup.gpu:
            return copies[place.size] * copies_a_rank(place)
        ((size, time_us),) = copies.items()
        moved = place.size * setup.group * copies_a_rank(place) * weft.report["ranks_per_gpu"]
        return float(max(limits["launch_us"] or 0, time_us * moved / size))

    def point(self, target: Target, place: Place) -> Point:
        point, runs = Point.at(place), self.runs.get((target.setup, place.ranks), [])
        fields = place.series.point(place.ranks, place.size)
        times = {run.contestant: turns.median_us(runs, run.contestant, fields) for run in runs}
        point.weft_us = times.pop(WEFT, None)
        if point.weft_us:
            weft = next(it for it in runs if it.contestant == WEFT and it.time_of(fields))
            point.limit_us = self.limit_us(target.setup, place, weft)
            point.kernels = weft.figure_of(fields, "kernels")
        if target.measure != "mean":
            times = {target.peer: point.limit_us}
        point.peers_us = {name: time for name, time in times.items() if time}
        return point

    def runs_of(self, target: Target) -> list[Run]:
        counts = sorted({place.ranks for place in target.places})
        return [run for ranks in counts for run in self.runs.get((target.setup, ranks), [])]
