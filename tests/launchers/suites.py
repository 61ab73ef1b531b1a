"""Has a real launcher start the ranks of the suites, for `make slurm-test` and `mpirun-test`.

WEFT_TEST_LAUNCHER names one of cluster.py. Without it nothing here has any effect.
"""

import atexit
import contextlib
import functools
import os
import shlex
import signal
import tempfile
import threading
import time
from pathlib import Path

from cli.launching import DEADLINE_S
from hosts import spread

from launchers import cluster

LAUNCHER = os.environ.get("WEFT_TEST_LAUNCHER")

# Stays as the parent of the rank's program, to pass on its status.
KEEPER = """rank=${OMPI_COMM_WORLD_RANK:-$SLURM_PROCID}; here=$1/$rank
. "$here.settings"
"$2" <"$here.in" >"$here.out" 2>>"$here.log" &
echo $! $(hostname) >"$here.pid"
wait $!; echo $? >"$here.status"
"""


_lock = threading.Lock()


@functools.cache
def _make_hosts():
    assert not cluster.lack(LAUNCHER), cluster.lack(LAUNCHER)  # A skip would pass for a success.
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    made = stack.enter_context(cluster.cluster())
    made.need(LAUNCHER)
    return made


def hosts():
    with _lock:
        return _make_hosts()


def command(count):
    """The launcher's words, with those that keep it from ending the job at a rank's `_exit`."""
    options = ["--mca", "orte_allowed_exit_without_sync", "1"] if LAUNCHER == "mpirun" else []
    return [*hosts().on("a"), *hosts().words(LAUNCHER, count), *options]


def _await(look, timeout=DEADLINE_S):
    deadline = time.monotonic() + timeout
    while not (found := look()):
        assert time.monotonic() < deadline, "a rank of the launcher did not get there in time"
        time.sleep(0.01)
    return found


class Rank:
    """As much of subprocess.Popen as a puppet needs."""

    def __init__(self, folder, rank, settings):
        self.rank, self._base = rank, folder / str(rank)
        lines = (
            f"unset {name}" if value is None else f"export {name}={shlex.quote(str(value))}"
            for name, value in settings.items()
        )
        self._file("settings").write_text("\n".join(lines))
        for name in ("in", "out"):
            os.mkfifo(self._file(name))
        self.log = self._file("log").open("a+b")

    def _file(self, suffix):
        return self._base.with_suffix(f".{suffix}")

    def _read(self, suffix):
        text = self._file(suffix).read_text() if self._file(suffix).exists() else ""
        return text.endswith("\n") and text.split()

    def attach(self):
        pid, self.host = _await(lambda: self._read("pid"))
        self.pid = int(pid)
        self._handle = os.pidfd_open(self.pid)  # It waits for its input, so it is still there.
        self.stdin = self._file("in").open("wb", buffering=0)
        self.stdout = self._file("out").open("rb", buffering=0)

    def send_signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._handle, number)

    def stop(self):
        self.send_signal(signal.SIGSTOP)
        tasks = Path(f"/proc/{self.pid}/task")
        _await(lambda: all(") T " in (it / "stat").read_text() for it in tasks.iterdir()))

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout=DEADLINE_S):
        return int(_await(lambda: self._read("status"), timeout)[0])


@contextlib.contextmanager
def ranks(program, settings):
    """Gives a running Rank for each entry of `settings`."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        started = [Rank(Path(folder), rank, own) for rank, own in enumerate(settings)]
        words = (*command(len(started)), "sh", "-c", KEEPER, "keeper", folder, program)
        launcher = stack.enter_context(hosts().background(*words, **spread.network_settings()))
        for rank in started:
            rank.attach()
            stack.callback(os.close, rank._handle)
        yield started
        launcher.wait(DEADLINE_S)
