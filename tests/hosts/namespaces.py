"""Hosts a, b, c, ... as network namespaces on one switch.

Each namespace is held by a process that reads its input, and so goes with the test.
"""

import functools
import os
import shutil
import subprocess
import time

from cli.launching import DEADLINE_S, read_line
from harness import run

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
TRIAL = """ip link add name hub type bridge && ip link add name left type veth peer name right &&
ip rule add ipproto tcp sport 1-2 blackhole"""


@functools.cache
def obstacle():
    for tool in ("unshare", "nsenter", "ip"):
        if not shutil.which(tool, path=PATH):
            return f"needs {tool}"
    trial = run("unshare", "--net", "--uts", "sh", "-c", TRIAL, check=False, PATH=PATH)
    return trial.returncode and f"cannot make network namespaces: {trial.stderr.strip()}"


class Host:
    def __init__(self, name):
        self.name = name
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "sh", "-c", f"hostname {name}; echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        read_line(self._holder.stdout.fileno())
        self.pid = self._holder.pid
        self.enter = ["nsenter", "--target", str(self.pid), "--net", "--uts"]
        self.do("ip link set lo up")

    def do(self, *commands):
        return run(*self.enter, "sh", "-ec", "\n".join(commands), PATH=PATH).stdout

    def await_link(self, name):
        deadline = time.monotonic() + DEADLINE_S
        while " UP " not in self.do(f"ip -brief link show {name}"):
            assert time.monotonic() < deadline, f"{name} of {self.name} stays down"

    def end(self):
        self._holder.communicate()


class Lan:
    """Host N, from 1, has 198.51.100.N or 2001:db8::N on eth0, and the port pN of the switch."""

    def __init__(self, stack, count, mtu=1500, v6=False):
        self._stack = stack
        self.switch = self._add_host("switch")
        self.switch.do("ip link add name hub type bridge", "ip link set hub up")
        self.hosts = [self._add_host(chr(ord("a") + i)) for i in range(count)]
        for number, host in enumerate(self.hosts, 1):
            host.address = f"2001:db8::{number}" if v6 else f"198.51.100.{number}"
            self.switch.do(
                f"ip link add name p{number} type veth peer name eth0 netns {host.pid}",
                f"ip link set p{number} mtu {mtu} master hub up",
            )
            host.do(
                f"ip link set eth0 mtu {mtu} up",
                f"ip address add {host.address}/{'64 nodad' if v6 else '24'} dev eth0",
            )
        for number, host in enumerate(self.hosts, 1):
            host.await_link("eth0")
            self.switch.await_link(f"p{number}")

    def _add_host(self, name):
        host = Host(name)
        self._stack.callback(host.end)
        return host
