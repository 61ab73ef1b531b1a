"""What all tests share: where the build is, and how to run its programs with a deadline."""

import contextlib
import ctypes
import functools
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("WEFT_BUILD", ROOT / "build")).resolve()
LIBRARY = BUILD / "lib" / "weft" / "libnccl.so.2"
WEFT = BUILD / "bin" / "weft"
WIDTH = 800  # of a line in a failure's message


def program(name):
    return BUILD / "tests" / name


def sanitizer_flags():
    cache = (BUILD / "CMakeCache.txt").read_text().splitlines()
    chosen = [line.partition("=")[2] for line in cache if line.startswith("WEFT_SANITIZE:")]
    return [f"-fsanitize={name}" for name in chosen if name]


def environment(**settings):
    """This process's environment without the settings that Weft reads, on the CPU unless told."""
    ours = ("WEFT_", "NCCL_", "SHMEM_", "SMA_", "NVSHMEM_")
    kept = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
    chosen = {"WEFT_DEVICE": "cpu", "NCCL_SOCKET_IFNAME": "lo"}
    chosen["WEFT_DIRECT_RANKS"] = os.environ.get("WEFT_TEST_DIRECT_RANKS")  # `make trees-test`
    # Test traffic stays off a real fabric, unless a test asks.
    chosen |= {"NCCL_IB_DISABLE": 1, "NCCL_NET_PLUGIN": "none"}
    chosen |= {"WEFT_CONF_FILE": "none", "NCCL_ENV_PLUGIN": "none"}  # This machine may have some.
    # libfabric's defaults have each rank clear 68 MB. Every parcel of Weft's still fits a buffer.
    chosen |= {"FI_OFI_RXM_MSG_RX_SIZE": 256, "FI_OFI_RXM_BUFFER_SIZE": 8192}
    chosen |= {"NCCL_RAS_ADDR": "127.0.0.1:0", **settings}  # The usual port may be a real job's.
    return {k: str(v) for k, v in {**kept, **chosen}.items() if v is not None}


def run(*command, timeout=120, check=True, **settings):
    """Runs a command in a process group of its own, which the deadline ends as a whole."""
    __tracebackhide__ = True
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
            raise AssertionError(describe(f"ran past {timeout} s", command, out, err)) from None
    if check and process.returncode != 0:
        raise AssertionError(describe(f"exit status {process.returncode}", command, out, err))
    return subprocess.CompletedProcess(command, process.returncode, out, err)


def describe(ending, command, out, err):
    """A screenful with the most telling part first, since a log may keep no more, and a summary
    keeps one line. If that leaves something out, a file has it all."""
    checks = _failed_checks(out)
    said = [line for line in err.splitlines() if line.strip()]
    clues = checks + [line for line in said if line.startswith("SUMMARY: ")] + said[-1:]
    whole = [f"{ending}: {clues[0]}" if clues else ending, shlex.join(command)]
    shown = list(whole)
    # A sanitizer's report starts with what matters.
    for title, lines, head, tail in (
        ("failed checks", checks, 8, 0),
        ("stderr", err.splitlines(), 12, 24),
        ("stdout", out.splitlines(), 0, 4 if checks else 20),
    ):
        heading = [f"---- {title}"] if lines else []
        whole += heading + lines
        shown += heading + _shorten(lines, head, tail)
    shown = [line[:WIDTH] for line in shown]
    if shown != whole:
        with tempfile.NamedTemporaryFile("w", prefix="weft-failure-", delete=False) as file:
            file.write("\n".join(whole) + "\n")
        shown.append(f"---- all of it is in {file.name}")
    return "\n".join(shown)


def _shorten(lines, head, tail):
    extra = len(lines) - head - tail
    return [*lines[:head], f"[{extra} lines]", *lines[head + extra :]] if extra > 0 else lines


def _failed_checks(out):
    """If that is the JSON of `weft doctor`."""
    try:
        return [
            f"{host['host']}: {check['id']}: {check['detail']}"
            for host in json.loads(out)["hosts"]
            for check in host["checks"]
            if check["status"] == "fail"
        ]
    except (ValueError, LookupError, TypeError):
        return []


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
