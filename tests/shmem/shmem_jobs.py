"""Running the cases of this folder as jobs."""

import os

from harness import BUILD, program, run

TOOLS = BUILD / "libexec" / "weft"
OSHRUN = TOOLS / "oshrun"
LIBRARY = BUILD / "lib" / "weft" / "libshmem.so.1"


def job(pes, name, *arguments, **options):
    # ThreadSanitizer would idle for a second in each exit, and end a forked child at its fault.
    tsan = f"{os.environ.get('TSAN_OPTIONS', '')} atexit_sleep_ms=0 die_after_fork=0"
    return run(OSHRUN, "-np", pes, program(name), *arguments, TSAN_OPTIONS=tsan, **options)


def lines_of(result, pe):
    return [line for line in result.stderr.splitlines() if f" rank {pe}: " in line]
