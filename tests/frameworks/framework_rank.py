"""A rank's side of a framework job: runs the scenarios in order, and reports each by itself.

The arguments are FOLDER and the path of Weft. FOLDER/SCENARIO.RANK is empty if the scenario passed.
With WEFT_DEVICE=cpu the tensors are on the host, and a "graph" is its function called again.
"""

import ctypes
import faulthandler
import os
import signal
import sys
import time
import traceback
from pathlib import Path

import torch
import torch.distributed as dist

RANK = int(os.environ["RANK"])
RANKS = int(os.environ["WORLD_SIZE"])
ON_GPU = os.environ.get("WEFT_DEVICE") != "cpu"
# Every rank takes the same GPU, whatever LOCAL_RANK says.
DEVICE = torch.device("cuda", 0) if ON_GPU else torch.device("cpu")
if HOSTS := os.environ.get("JOB_HOSTS"):  # a letter for each rank
    os.environ["NCCL_HOSTID"] = HOSTS[RANK]
FOLDER = Path(sys.argv[1])
STORE = dist.FileStore(str(FOLDER / "store"), -1)
# The first scenario also pays for the CUDA context and for reading libraries from disk.
FIRST_TIMEOUT_S, TIMEOUT_S = 40, 20

_scenarios = []
_faults = []
_notes = []


def scenario(function):
    _scenarios.append(function)
    return function


def note(text):
    _notes.append(text)


def expect(holds, text):
    """Records a fault and goes on: a rank that stopped here would leave its peers waiting."""
    if not holds:
        _faults.append(text)


def expect_equal(got, wanted, what):
    if got.shape != wanted.shape:
        expect(False, f"{what}: shape {tuple(got.shape)}, wanted {tuple(wanted.shape)}")
    elif not torch.equal(got, wanted):
        got, wanted = got.flatten(), wanted.flatten()
        wrong = (got != wanted).nonzero().flatten()
        at = int(wrong[0])
        first = f"[{at}] is {got[at].item()}, wanted {wanted[at].item()}"
        expect(False, f"{what}: {len(wrong)} of {len(got)} values are wrong; {first}")


def data(rank, count, dtype=torch.float32, seed=0):
    """What `rank` contributes. Whole numbers from 1 to 3, so that sums and products are exact."""
    generator = torch.Generator(DEVICE).manual_seed(1000 * seed + rank)
    return torch.randint(1, 4, (count,), generator=generator, device=DEVICE).to(dtype)


def everyones(count, dtype=torch.float32, seed=0):
    return torch.stack([data(rank, count, dtype, seed) for rank in range(RANKS)])


def blank(count, dtype=torch.float32):
    return torch.zeros(count, dtype=dtype, device=DEVICE)


def capture(work):
    """Captures `work` in a CUDA graph, in the strictest mode. Returns what replays it."""
    if not ON_GPU:
        return work
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="global"):
        work()
    return graph.replay


def library_of(function):
    """The file that holds a ctypes function's code."""
    address = ctypes.cast(function, ctypes.c_void_p).value
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, *_, name = line.split(maxsplit=5)
        low, high = (int(end, 16) for end in span.split("-"))
        if low <= address < high:
            return Path(name)
    return None


def _run(function, timeout_s):
    name, start = function.__name__, time.monotonic()
    with open(FOLDER / f"{name}.{RANK}", "w", buffering=1) as report:
        report.write("did not finish\n")
        faulthandler.enable(report)
        # The alarm comes later, because the first rank to end takes the others with it.
        faulthandler.dump_traceback_later(timeout_s, file=report)
        signal.alarm(timeout_s + 1)
        try:
            function()
            if ON_GPU:
                torch.cuda.synchronize()
        except Exception:
            _faults.append(traceback.format_exc())
        report.seek(0)
        report.truncate()
        report.write("\n".join(_faults[:10]))
        report.flush()
        # Meet outside the library under test, so that the next scenario starts in step.
        STORE.set(f"{name}.{RANK}", "")
        STORE.wait([f"{name}.{rank}" for rank in range(RANKS)])
        faulthandler.cancel_dump_traceback_later()
        faulthandler.enable()
    if RANK == 0:
        print(f"{name}: {time.monotonic() - start:.1f} s", *_notes, sep="; ")
    _faults.clear()
    _notes.clear()


def run_scenarios():
    chosen = os.environ.get("JOB_SCENARIOS", "").split()
    for function in (it for it in _scenarios if not chosen or it.__name__ in chosen):
        _run(function, FIRST_TIMEOUT_S if function is _scenarios[0] else TIMEOUT_S)
    # Exit handlers can hang too.
    faulthandler.dump_traceback_later(TIMEOUT_S)
    signal.alarm(TIMEOUT_S + 1)
