"""Real jobs to look at, in a network namespace that holds nobody else's."""

import contextlib
import ctypes
import fcntl
import functools
import json
import os
import re
import select
import signal
import socket
import struct
import subprocess
import time
import traceback
from pathlib import Path

import pytest
from cli.launching import DEADLINE_S, read_line
from harness import BUILD, environment, program
from status.reports import status

PORT = 28111
NCCLRAS = BUILD / "libexec" / "weft" / "ncclras"
NEW_USER, NEW_NETWORK = 0x10000000, 0x40000000
SET_FLAGS, UP = 0x8914, 1


def _isolate():
    unshare, ids = ctypes.CDLL(None).unshare, {"uid": os.getuid(), "gid": os.getgid()}
    if unshare(NEW_NETWORK) != 0:
        if unshare(NEW_USER | NEW_NETWORK) != 0:
            pytest.skip("needs a network namespace, to keep away from other jobs")
        Path("/proc/self/setgroups").write_text("deny")
        for kind, outer in ids.items():
            Path(f"/proc/self/{kind}_map").write_text(f"0 {outer} 1")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))


def alone(test):
    """Runs the test in a child with a network of its own, and then ends all that it started."""

    @functools.wraps(test)
    def in_child(*arguments, **keywords):
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            outcome = ["passed", ""]
            try:
                os.setpgid(0, 0)
                _isolate()
                test(*arguments, **keywords)
            except pytest.skip.Exception as skip:
                outcome = ["skipped", str(skip)]
            except BaseException:
                outcome = ["failed", traceback.format_exc()]
            finally:
                os.write(writing, json.dumps(outcome).encode() + b"\n")
                os._exit(0)
        os.close(writing)
        try:
            assert select.select([reading], [], [], 5 * DEADLINE_S)[0], "the test hangs"
            result, text = json.loads(read_line(reading))
        finally:
            os.killpg(child, signal.SIGKILL)
            os.waitpid(child, 0)
            os.close(reading)
        if result == "skipped":
            pytest.skip(text)
        assert result == "passed", text

    return in_child


class Puppet:
    def __init__(self, **settings):
        self.process = subprocess.Popen(
            [program("puppet")],
            env=environment(
                **{"NCCL_RAS_ADDR": f"localhost:{PORT}", "WEFT_PEER_TIMEOUT": 600, **settings}
            ),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.pid = self.process.pid

    def start(self, *words):
        os.write(self.process.stdin.fileno(), " ".join(map(str, words)).encode() + b"\n")

    def result(self):
        return read_line(self.process.stdout.fileno())

    def do(self, *words):
        self.start(*words)
        return self.result()

    def stop(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)

    def kill(self):
        """Gives its log."""
        self.process.kill()
        return self.process.communicate()[1].decode(errors="replace")

    def count(self, what):
        return len(os.listdir(f"/proc/{self.pid}/{what}"))


def start_init(puppets, size, name=b"world"):
    unique_id = puppets[0].do("id").split()[0]
    for rank, puppet in enumerate(puppets):
        puppet.start("init", unique_id, rank, size, name.hex())


def finish(puppets):
    assert [puppet.result() for puppet in puppets] == ["0"] * len(puppets)


def start_all(puppets, *words):
    for puppet in puppets:
        puppet.start(*words)


def add_up(puppets, comm=0):
    start_all(puppets, "sum", comm, 4)
    finish(puppets)


def job(size, name=b"world", **settings):
    puppets = [Puppet(**settings) for _ in range(size)]
    start_init(puppets, size, name)
    finish(puppets)
    return puppets


def eventually(look, is_right):
    deadline = time.monotonic() + DEADLINE_S
    while not is_right(seen := look()):
        assert time.monotonic() < deadline, f"gave up at:\n{seen}"
        time.sleep(0.1)
    return seen


def await_verdict(pattern, *words):
    """Gives the whole output, once its first line is right."""
    return eventually(
        lambda: status(*words), lambda text: re.fullmatch(pattern, text.split("\n")[0])
    )


def process_of(puppet):
    return rf"\([^ ]+, pid {puppet.pid}\)"


def status_sockets():
    table = Path("/proc/net/unix").read_text()
    return ["\0" + name for name in re.findall(r" 00010000 .* @(weft-status-\w+)", table)]


def connect(address=("127.0.0.1", PORT)):
    visitor = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
    visitor.settimeout(DEADLINE_S)
    visitor.connect(address)
    return visitor


def read_all(visitor):
    data = b""
    with visitor, contextlib.suppress(ConnectionResetError):
        while more := visitor.recv(65536):
            data += more
    return data


def ras(request):
    visitor = connect()
    visitor.sendall(request)
    return read_all(visitor)
