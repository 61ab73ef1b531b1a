"""Starting `weft run` in the background, and watching processes without polling."""

import contextlib
import os
import select
import signal
import subprocess
import sys

from harness import WEFT, environment, run

DEADLINE_S = 300 if os.environ.get("WEFT_TEST_GUEST") else 60  # Emulation is slow.


def read_line(fd):
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([fd], [], [], DEADLINE_S)[0], f"no line after {line}"
        byte = os.read(fd, 1)
        assert byte, f"the output ended after {line}"
        line += byte
    return line.decode().strip()


def read_to_end(fd):
    """The end comes only when every process that inherited the pipe is gone."""
    data = b""
    while True:
        assert select.select([fd], [], [], DEADLINE_S)[0], "a process still holds the pipe"
        if not (more := os.read(fd, 4096)):
            return data.decode()
        data += more


def exists(pid):
    return os.path.exists(f"/proc/{int(pid)}")


def heed_all_signals():
    """Under nohup or perf some come ignored, and then a shell cannot trap them."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def launch(*words, **settings):
    """Gives the process, and the descriptor of its output and errors."""
    with subprocess.Popen(
        [WEFT, "run", "--quiet", *map(str, words)],
        env=environment(**settings),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        preexec_fn=heed_all_signals,
    ) as process:
        try:
            yield process, process.stdout.fileno()
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def spares_a_stopped_bystander(*options, **settings):
    """In a group that no shell controls, as under a batch system or in a container."""
    script = """if True:
        import os, signal, subprocess, sys
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        bystander = subprocess.Popen(["sleep", "600"])
        bystander.send_signal(signal.SIGSTOP)
        os.waitpid(bystander.pid, os.WUNTRACED)
        status = subprocess.call(sys.argv[1:])
        bystander.terminate()
        bystander.send_signal(signal.SIGCONT)
        print(status, bystander.wait())"""
    result = run(sys.executable, "-c", script, WEFT, "run", *options, "true", **settings)
    return result.stdout.split() == ["0", str(-signal.SIGTERM)]
