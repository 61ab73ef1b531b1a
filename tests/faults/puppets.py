"""Jobs whose ranks are puppets: processes that make the calls they are told to (see puppet.c)."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass

import harness
import pytest
from cli.launching import DEADLINE_S, read_line
from hosts import spread
from launchers import suites
from stub import stub

SUCCESS, CUDA_ERROR, SYSTEM_ERROR, _, INVALID_ARGUMENT, INVALID_USAGE, REMOTE_ERROR, IN_PROGRESS = (
    range(8)
)
HOST = socket.gethostname().split(".")[0]

REAL_GPU = pytest.param("gpu", marks=pytest.mark.gpu)
on_gpus = pytest.mark.parametrize("device", ["stub", REAL_GPU])
on_every_device = pytest.mark.parametrize("device", ["cpu", "stub", REAL_GPU])


def device_settings(device):
    """On a real GPU the ranks take turns, without MPS, so any of them may be killed."""
    if device == "stub":
        return stub.settings(STUB_MPS=0)
    return {"WEFT_DEVICE": device, "NCCL_MAX_CTAS": 2}


@contextlib.contextmanager
def side_by_side(device):
    """Settings for ranks that meet too often to take turns on a real GPU: those of an MPS."""
    if device != "gpu":
        yield {}
        return
    command = [harness.WEFT, "run", "--mps", "sh", "-c", 'echo "$CUDA_MPS_PIPE_DIRECTORY"; cat']
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=harness.environment(WEFT_DEVICE="gpu"), **pipes) as mps:
        yield {"CUDA_MPS_PIPE_DIRECTORY": read_line(mps.stdout.fileno())}


@dataclass
class Answer:
    code: int
    text: str


class Puppet:
    def __init__(self, rank, settings, launcher=(), host=HOST):
        self.rank, self.host = rank, host
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (end() closes it)
        self.process = subprocess.Popen(
            [*launcher, harness.program("fault_puppet")],
            env=harness.environment(**settings),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
        )

    @property
    def name(self):
        return f"rank {self.rank} ({self.host}, pid {self.process.pid})"

    def tell(self, line):
        self.process.stdin.write(f"{line}\n".encode())

    def hear(self):
        try:
            code, _, text = read_line(self.process.stdout.fileno()).partition(" ")
        except AssertionError as error:
            raise AssertionError(f"{self.name}: {error}; it logged {self.log()}") from None
        return Answer(int(code), text)

    def succeeds(self):
        answer = self.hear()
        assert answer.code == SUCCESS, (self.name, answer, self.log())
        return answer.text

    def do(self, line):
        self.tell(line)
        return self.succeeds()

    def fails(self, *fragments, code=REMOTE_ERROR):
        return self.check_failure(self.hear(), *fragments, code=code)

    def check_failure(self, answer, *fragments, code):
        """The message holds the fragments, and has gone to stderr once."""
        assert answer.code == code or (code is None and answer.code), (self.name, answer)
        assert all(fragment in answer.text for fragment in fragments), (self.name, answer)
        named = answer.text.startswith(("nccl", "weft_"))
        message = answer.text.split(": ", 1)[1] if named else answer.text
        assert sum(message in line for line in self.log()) == 1, (message, self.log())
        return answer.text

    def log(self):
        text = os.pread(self._log.fileno(), 1 << 20, 0).decode(errors="replace")
        return text.splitlines()

    def await_log(self, fragment):
        deadline = time.monotonic() + DEADLINE_S
        while not (lines := [line for line in self.log() if fragment in line]):
            assert time.monotonic() < deadline, f"{self.name} logged only {self.log()}"
            time.sleep(0.05)
        return lines[0]

    def await_idle(self, seat=0):
        deadline = time.monotonic() + DEADLINE_S
        while self.do(f"use {seat}; stream") != "idle":
            assert time.monotonic() < deadline, f"the stream of {self.name} is still held"

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOWAIT)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def end(self):
        self.kill()
        reports = [line for line in self.log() if "Sanitizer" in line or "runtime error" in line]
        log = self.log()
        for file in (self.process.stdin, self.process.stdout, self._log):
            file.close()
        assert not reports, "\n".join(log)


class LaunchedPuppet(Puppet):
    def __init__(self, process):
        self.process, self.rank, self.host = process, process.rank, process.host
        self._log = process.log

    def freeze(self):
        self.process.stop()


@contextlib.contextmanager
def started(ranks, device="cpu", odd=None, **settings):
    """Puppets that have made no call yet. `odd` has further settings for some ranks."""
    settings = {**device_settings(device), **settings}
    placed_by_test = any("NCCL_HOSTID" in it for it in (odd or {}).values())
    with contextlib.ExitStack() as stack:
        puppets = []
        if suites.LAUNCHER and device == "cpu" and not placed_by_test:
            own = [{**settings, **(odd or {}).get(rank, {})} for rank in range(ranks)]
            for process in stack.enter_context(suites.ranks(harness.program("fault_puppet"), own)):
                puppets.append(LaunchedPuppet(process))
                stack.callback(puppets[-1].end)
        for rank in range(len(puppets), ranks):
            place = (
                spread.Place(spread.network_settings()) if placed_by_test else spread.place(rank)
            )
            own = spread.overlay(place.settings, {**settings, **(odd or {}).get(rank, {})})
            puppets.append(Puppet(rank, own, place.launcher, place.host or HOST))
            stack.callback(puppets[-1].end)
        yield puppets


def begin_init(puppets, ranks=None, name=""):
    """Returns the id."""
    unique_id = puppets[0].do("id")
    for puppet in puppets:
        puppet.tell(f"init {unique_id} {puppet.rank} {ranks or len(puppets)} {name}")
    return unique_id


def tell_all(puppets, line):
    for puppet in puppets:
        puppet.tell(line)


def all_succeed(puppets):
    return [puppet.succeeds() for puppet in puppets]


def all_do(puppets, line):
    tell_all(puppets, line)
    return all_succeed(puppets)


def add_communicator(puppets, seat, name=""):
    all_do(puppets, f"use {seat}")
    begin_init(puppets, name=name)
    all_succeed(puppets)


@contextlib.contextmanager
def job(ranks, device="cpu", name="", **settings):
    """Puppets with a communicator."""
    with started(ranks, device, **settings) as puppets:
        if isinstance(puppets[0], LaunchedPuppet) and not name:
            all_do(puppets, "env")
        else:
            add_communicator(puppets, 0, name)
        yield puppets


def assert_quiet(puppets):
    assert not [line for puppet in puppets for line in puppet.log()]
