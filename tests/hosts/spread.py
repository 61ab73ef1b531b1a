"""Spreads the ranks of the ordinary suites over several hosts, for `make hosts-test`.

WEFT_TEST_NET names the network, as WEFT_NET does. Without it nothing here has any effect. The hosts
are network namespaces, or with WEFT_TEST_HOSTS=ids values of NCCL_HOSTID, for a device that cannot
be shared among namespaces.
"""

import atexit
import contextlib
import functools
import os
import re
import threading
from dataclasses import dataclass, field

import harness
import pytest
from verbs import machines

from hosts.namespaces import Lan, obstacle

NET = os.environ.get("WEFT_TEST_NET")
IN_NAMESPACES = bool(NET) and os.environ.get("WEFT_TEST_HOSTS") != "ids"
IN_GUEST = bool(os.environ.get("WEFT_TEST_GUEST"))  # of `make verbs-test`
HOSTS = 8
PLACES = (0, 1, 2, 0, 2, 0)  # Six ranks are 3+1+2, in no order.
TEST_PLUGIN = harness.program("libnccl-net-test.so")

_lock = threading.Lock()


def skip(why):
    __tracebackhide__ = True
    if NET:
        pytest.skip(f"not across hosts: {why}")


def only_over_tcp(why):
    __tracebackhide__ = True
    if NET not in (None, "tcp"):
        pytest.skip(f"not over {NET}: {why}")


def network_settings(net=NET):
    """A network that is asked for by name either carries the data or fails the init."""
    if net == "libfabric":
        return {"WEFT_NET": net, "FI_PROVIDER": os.environ.get("FI_PROVIDER", "tcp")}
    if net == "plugin":
        return {"WEFT_NET": net, "NCCL_NET_PLUGIN": os.environ.get("NCCL_NET_PLUGIN", TEST_PLUGIN)}
    if net == "verbs":  # Namespaces have no adapter, so they get two made-up ones.
        adapters = _make_adapters() if IN_NAMESPACES else {"NCCL_IB_DISABLE": None}
        return {"WEFT_NET": net, "NCCL_NET_GDR_LEVEL": "SYS", **adapters}
    return {"WEFT_NET": net} if net else {}


def overlay(network, settings):
    """A stand-in for a network's library and the stub driver may both need to be found."""
    paths = [str(it["LD_LIBRARY_PATH"]) for it in (settings, network) if it.get("LD_LIBRARY_PATH")]
    return {**network, **settings, **({"LD_LIBRARY_PATH": ":".join(paths)} if paths else {})}


@functools.cache
def _make_adapters():
    assert machines.STANDIN.exists(), "install libibverbs-dev, and build again"
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(machines.fabric(1, 2)).settings()


@functools.cache
def _make_hosts():
    assert not obstacle(), obstacle()  # A skip would pass for a success.
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return Lan(stack, HOSTS).hosts


def _hosts():
    with _lock:
        return _make_hosts()


@dataclass
class Place:
    settings: dict = field(default_factory=dict)
    launcher: tuple = ()
    host: str | None = None


def place(rank):
    """For a rank that the test starts itself."""
    index = PLACES[rank % len(PLACES)]
    if not NET:
        return Place()
    if not IN_NAMESPACES:
        return Place({**network_settings(), "NCCL_HOSTID": index})
    host = _hosts()[index]
    return Place({**network_settings(), "NCCL_SOCKET_IFNAME": "eth0"}, host.enter, host.name)


def settings():
    """For a program that starts its own ranks, and has an option `hosts`."""
    if not IN_NAMESPACES:
        return network_settings()
    pids = " ".join(str(host.pid) for host in _hosts())
    return {**network_settings(), "NCCL_SOCKET_IFNAME": "eth0", "TEST_HOSTS": pids}


def networks_used(log):
    """What carried the data between hosts, from a log at the level info."""
    names = re.findall(r"Init COMPLETE: \d+ ranks via ([^,]+),", log)
    return {name.lower() for name in names} - {"shared memory"}
