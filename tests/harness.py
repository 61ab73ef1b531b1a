"""What all tests share: where the build is, and how to run its programs with a deadline."""

import contextlib
import ctypes
import functools
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("WEFT_BUILD", ROOT / "build")).resolve()
LIBRARY = BUILD / "lib" / "weft" / "libnccl.so.2"
WEFT = BUILD / "bin" / "weft"


def program(name):
    return BUILD / "tests" / name


def sanitizer_flags():
    cache = (BUILD / "CMakeCache.txt").read_text().splitlines()
    chosen = [line.partition("=")[2] for line in cache if line.startswith("WEFT_SANITIZE:")]
    return [f"-fsanitize={name}" for name in chosen if name]


def environment(**settings):
    """This process's environment without the settings that Weft reads, on the CPU unless told."""
    ours = ("WEFT_", "NCCL_", "SHMEM_", "SMA_")
    kept = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
    chosen = {"WEFT_DEVICE": "cpu", "NCCL_SOCKET_IFNAME": "lo"}
    chosen["WEFT_DIRECT_RANKS"] = os.environ.get("WEFT_TEST_DIRECT_RANKS")  # `make trees-test`
    # Test traffic stays off a real fabric, unless a test asks.
    chosen |= {"NCCL_IB_DISABLE": 1, "NCCL_NET_PLUGIN": "none"}
    chosen |= {"NCCL_RAS_ADDR": "127.0.0.1:0", **settings}  # The usual port may be a real job's.
    return {k: str(v) for k, v in {**kept, **chosen}.items() if v is not None}


def run(*command, timeout=120, check=True, **settings):
    """Runs a command in a process group of its own, which the deadline ends as a whole."""
    command = [str(word) for word in command]
    with subprocess.Popen(
        command,
        env=environment(**settings),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            out, err = _end(process)
            raise AssertionError(f"{command} ran past {timeout} s\n{out}\n{err}") from None
    if check:
        assert process.returncode == 0, f"{command} gave {process.returncode}\n{out}\n{err}"
    return subprocess.CompletedProcess(command, process.returncode, out, err)


def _end(process):
    """Asks first, so that a launcher can take its ranks and its MPS daemon down with it."""
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal_number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=10)
    return "", ""


@functools.cache
def has_gpu():
    """Asks in a child, so that the test process never holds the driver open."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    probe = "import ctypes, sys; sys.exit(ctypes.CDLL('libcuda.so.1').cuInit(0) != 0)"
    return subprocess.run([sys.executable, "-c", probe], timeout=120, check=False).returncode == 0
