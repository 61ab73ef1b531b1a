"""Running programs on the stub driver, which has eight devices and proves no kernel.

    from stub import stub
    result, report = stub.run(program, "argument", STUB_VMM=0)

Settings come from the environment. A GPU's number is its place in the machine, not its ordinal.

    CUDA_VISIBLE_DEVICES    numbers, in any order
    STUB_VERSION            of the driver (12000)
    STUB_INIT_ERROR         what cuInit returns (0)
    STUB_ARCHITECTURE       compute capability times ten (90)
    STUB_MULTIPROCESSORS    (132)
    STUB_MEMORY_BYTES       of each GPU, counted for each process by itself (16 GiB)
    STUB_MPS                0 or 1: whether the driver says that MPS is in use; unset, it cannot
    STUB_VMM                0: no virtual memory management
    STUB_IMPORTS_HIDDEN     0: memory of a GPU that the process cannot see cannot be imported
    STUB_NO_PEER            "all", or pairs such as "0>1,2>0": the first cannot map the second
    STUB_DISCARD_WRITES     the same form: it can, but only the writer sees what it writes
    STUB_PEER_ATOMICS       0: an atomic on another GPU's memory faults, as over PCIe it may be lost
    STUB_HOST_ATOMICS       1: the GPUs are coherent, so an atomic on pinned host memory works
    STUB_RDMA               0: no GPUDirect RDMA
    STUB_DMA_BUF            0: memory cannot be exported as a DMA-BUF
    STUB_ORDERS_RDMA        1: the GPUs say that an adapter's writes need no flush
    STUB_CLIQUES            a digit for each GPU: its NVLink domain, or 0 for none; see with_nvlink
    STUB_IMEX               0: fabric handles are not permitted
    STUB_MULTICAST          1: the GPUs offer multicast objects
    STUB_MULTICAST_MISSES   a GPU whose memory multicast accesses leave out
    STUB_FAIL               "SYMBOL:N" makes each process's Nth call of that function fail
    STUB_FAIL_CODE          with this code (2, out of memory)
    STUB_STARVED            a kernel of Weft's whose launches never run, as on a full GPU
    STUB_PROMPT_DESTRUCTORS 1 ends a graph's user objects at once, for counting leaks: Weft keeps a
                            communicator that is destroyed before it has heard of that
    STUB_BLOCK              a function that never returns
    STUB_BLOCK_REMOVES      a file that goes when that function is called, as a daemon's may

Device memory is ordinary memory, so the stub cannot tell when host code touches it. The exception
is what an adapter has registered: where the CPU has protection keys, touching that is a crash.
"""

import os
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import harness
import pytest

FOLDER = harness.BUILD / "tests" / "stub"
DRIVER = FOLDER / "libcuda.so.1"
GPUS = 8


def require():
    """Skips the calling test where the stub cannot be built."""
    reason = (FOLDER / "absent").read_text()
    if reason:
        pytest.skip(f"needs the stub CUDA driver, but {reason}")


def settings(folder=FOLDER, **overrides):
    """Keywords for harness.run. Each block costs a thousand fibers, so ranks get only two."""
    require()
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
    return {
        "LD_LIBRARY_PATH": path,
        "CUDA_VISIBLE_DEVICES": None,
        "WEFT_DEVICE": "gpu",
        "NCCL_MAX_CTAS": 2,
        **overrides,
    }


def with_nvlink(cliques):
    """Keywords for settings() or run(): GPUs with fabric handles, and an NVML that knows them."""
    return {"folder": f"{FOLDER}{os.pathsep}{FOLDER / 'nvml'}", "STUB_CLIQUES": cliques}


def lacking(symbol, folder):
    """Puts a copy of the stub without `symbol` into `folder`, and returns that for settings()."""
    require()
    name = b"\0" + symbol.encode() + b"\0"
    image = DRIVER.read_bytes()
    assert name in image, f"the stub has no {symbol}"
    (folder / DRIVER.name).write_bytes(image.replace(name, name.replace(b"cu", b"no", 1)))
    return folder


class Report:
    """What the stub saw in all processes of a run."""

    def __init__(self, text):
        self.misuses = []
        self.leaks = []  # (kind, count), from processes that ended through exit
        self.injected = []  # the functions that were made to fail
        self.launches = []  # (gpu, kernel, blocks)
        self.waits = 0  # of streams for a word of memory, queued or captured
        self.accesses = Counter()  # of (gpu, the gpu whose memory it mapped)
        self.multicast_calls = 0  # that ask about a multicast object, or create one
        self.bindings = []  # (gpu, offset in the multicast object)
        self.contexts = defaultdict(list)  # by process: the gpus on which it opened one
        for line in text.splitlines():
            self._add(*line.split(" "))

    def _add(self, process, what, *words):
        if what == "misuse":
            self.misuses.append(" ".join(words))
        elif what == "leak":
            self.leaks.append((words[0], int(words[1])))
        elif what == "injected":
            self.injected.append(words[0])
        elif what == "launch":
            self.launches.append((int(words[0]), words[1], int(words[2])))
        elif what == "wait":
            self.waits += 1
        elif what == "access":
            self.accesses[int(words[0]), int(words[1])] += 1
        elif what == "multicast":
            self.multicast_calls += 1
        elif what == "bind":
            self.bindings.append((int(words[0]), int(words[1])))
        elif what == "context":
            self.contexts[int(process)].append(int(words[0]))


def run(*command, allow_misuse=False, **options):
    """harness.run on the stub. Returns its result and a Report; misuse of the driver fails."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report"
        path.touch()
        result = harness.run(*command, **settings(STUB_REPORT=path, **options))
        report = Report(path.read_text())
    assert allow_misuse or not report.misuses, report.misuses
    return result, report
