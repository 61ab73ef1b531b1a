"""Short chaos runs; `make chaos` is the long one, and `chaos_run --help` describes a run."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import WEFT, program, run
from hosts import spread
from stub import stub

PROGRAM = program("chaos_run")


def check(results, rounds):
    """The program makes its own checks. This one is that it had something to check."""
    totals = []
    for result in results:
        print(result.stdout)
        found = re.search(r"(\d+) rounds: (\d+) results, (\d+) errors and (\d+) ag", result.stdout)
        totals.append([int(number) for number in found.groups()])
    played, *checked = map(sum, zip(*totals, strict=True))
    assert played == rounds
    assert all(checked)


def test_ranks_survive_chaos_on_the_cpu():
    check([run(PROGRAM, "rounds=30", "seats=5", "timeout_ms=1000", timeout=300)], 30)


def test_ranks_survive_chaos_across_hosts():
    options = ["rounds=20", "seats=5", "hosts=3", "timeout_ms=1000"]
    if spread.NET == "libfabric":  # Its tcp provider loses a connection that is half made at close.
        options.append("slack=2")
    check([run(PROGRAM, *options, timeout=300, **spread.settings())], 20)


def test_ranks_survive_chaos_on_the_stub():
    options = ["rounds=8", "seats=3", "max_bytes=262144", "timeout_ms=1000"]
    check([stub.run(PROGRAM, *options, timeout=300)[0]], 8)


def test_ranks_survive_chaos_on_the_stub_across_hosts():
    options = ["rounds=8", "seats=4", "hosts=2", "max_bytes=262144", "timeout_ms=1000"]
    check([stub.run(PROGRAM, *options, timeout=300)[0]], 8)


def on_gpu(mps, *options):
    """A real driver may open more descriptors and threads as it goes. A peer that ends during
    set-up can pass for one on another host, and NVML, asked for its domain, would keep nine."""
    command = [WEFT, "run", mps, "--", PROGRAM, "seats=4", "timeout_ms=1000", "slack=8", *options]
    settings = {"WEFT_DEVICE": "gpu", "CUDA_MPS_PIPE_DIRECTORY": None, "NCCL_MNNVL_ENABLE": 0}
    return run(*command, "deadline_s=30", timeout=200, **settings)


@pytest.mark.gpu
def test_ranks_survive_chaos_on_a_gpu():
    """Most of the time goes into replacing killed processes, so the runs go side by side."""
    runs = [("--mps", "seed=1", "rounds=40", "drained=1")]
    runs += [("--no-mps", f"seed={seed}", "rounds=20") for seed in (41, 61, 81)]
    with ThreadPoolExecutor(len(runs)) as pool:
        check(pool.map(lambda words: on_gpu(*words), runs), 100)
