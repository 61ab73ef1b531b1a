"""Running the cases of this folder as jobs."""

import os

from harness import BUILD, program, run
from hosts import spread

TOOLS = BUILD / "libexec" / "weft"
OSHRUN = TOOLS / "oshrun"
LIBRARY = BUILD / "lib" / "weft" / "libshmem.so.1"
FAMILIES = (
    "rma",
    "atomics",
    "waits",
    "collectives",
    "teams",
    "memory",
    "threads",
    "remote",
    "with_nccl",
)
NET = spread.NET or "tcp"
ON_ITS_HOST = 'NCCL_HOSTID=${TEST_LAYOUT:RANK:1} exec "$@"'


def launcher(pes):
    """`pes` is a number, or a layout such as "aab": a letter for each PE, which names its host."""
    if isinstance(pes, int):
        return [OSHRUN, "-np", str(pes)]
    placed = ["env", f"TEST_LAYOUT={pes}", "bash", "-c", ON_ITS_HOST, "pe"]
    return [OSHRUN, "-np", str(len(pes)), *placed]


def job(pes, name, *arguments, net=NET, **options):
    # ThreadSanitizer would idle for a second in each exit, and end a forked child at its fault.
    tsan = f"{os.environ.get('TSAN_OPTIONS', '')} atexit_sleep_ms=0 die_after_fork=0"
    options |= spread.network_settings(net)
    return run(*launcher(pes), program(name), *arguments, TSAN_OPTIONS=tsan, **options)


def lines_of(result, pe):
    return [line for line in result.stderr.splitlines() if f" rank {pe}: " in line]
