"""A sample of what `make hosts-test NET=libfabric` runs, and providers that no test machine has.

fussy_fabric.c plays those.
"""

import re
import signal
from pathlib import Path

import harness
import pytest
from faults.puppets import add_communicator, all_do, assert_quiet, begin_init, tell_all
from hosts.network import network
from hosts.spread import network_settings, networks_used
from unit.cases import run_case

from networks.jobs import (
    PROMISES,
    WORK,
    apart,
    assert_falls_back,
    assert_init_fails,
    job_apart,
    network_of,
    run_programs,
)

FUSSY = harness.program("fussy")
OVER_TCP = {**network_settings("libfabric"), "FI_PROVIDER": "tcp"}
PORTS = {"FI_TCP_PORT_LOW_RANGE": 21000, "FI_TCP_PORT_HIGH_RANGE": 21009}
DEVICES = {"efa": "sys/bus/pci/drivers/efa/0000:10:1b.0", "cxi": "sys/class/cxi/cxi0"}

pytestmark = pytest.mark.skipif(not FUSSY.exists(), reason="this build lacks libfabric's headers")


def host_with(provider, root):
    (root / DEVICES[provider]).mkdir(parents=True)
    return {"WEFT_SYSTEM_ROOT": root, "LD_LIBRARY_PATH": FUSSY, "TEST_PROVIDER": provider}


def test_the_tcp_provider_carries_the_collectives_of_unequal_hosts():
    (name,) = networks_used(run_programs("max_bytes=1000000", ranks=6, **OVER_TCP))
    assert re.fullmatch(r"libfabric \(tcp\S* on lo\)", name)


@pytest.mark.parametrize("case", PROMISES)
def test_between_two_processes_in_whatever_order_things_travel(tmp_path, case):
    settings = {**host_with("efa", tmp_path), "TEST_MR_MODE": "LOCAL VIRT_ADDR PROV_KEY"}
    run_case(("unit_net", case), **settings, **OVER_TCP)


@pytest.mark.parametrize(
    ("provider", "modes", "mischief"),
    [
        ("efa", "VIRT_ADDR ALLOCATED PROV_KEY HMEM", None),
        ("efa", "VIRT_ADDR ALLOCATED PROV_KEY HMEM LOCAL", None),
        ("efa", "LOCAL", "no_rma"),
        ("cxi", "ENDPOINT ALLOCATED", None),
        ("cxi", "ENDPOINT ALLOCATED PROV_KEY LOCAL", None),
    ],
)
def test_a_provider_that_keeps_no_order_is_chosen_for_its_devices(
    tmp_path, provider, modes, mischief
):
    settings = {**host_with(provider, tmp_path), "TEST_MR_MODE": modes, "TEST_MISCHIEF": mischief}
    log = run_programs("max_bytes=2000000", f"seed={len(modes)}", **settings)
    assert networks_used(log) == {f"libfabric ({provider} on lo)"}


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ({"TEST_PROVIDER": "other"}, ["no efa provider", "FI_PROVIDER"]),
        ({"TEST_MISCHIEF": "no_memory"}, ["fi_mr_reg", "ulimit -l"]),
        ({"TEST_MISCHIEF": "stray"}, ["a test message from rank"]),
    ],
    ids=["no provider", "no memory", "a write out of bounds"],
)
def test_a_device_that_cannot_be_used_is_a_warning(tmp_path, odd, words):
    assert_falls_back(*words, odd={1: odd}, WEFT_PEER_TIMEOUT=5, **host_with("efa", tmp_path))


def test_a_write_that_changes_bytes_fails_the_trial(tmp_path):
    assert_falls_back("was wrong at byte 0", TEST_MISCHIEF="corrupt", **host_with("cxi", tmp_path))


def test_a_library_that_cannot_be_loaded_is_a_warning(tmp_path):
    (tmp_path / "libfabric.so.1").write_text("This is no library.")
    settings = {**host_with("efa", tmp_path), "LD_LIBRARY_PATH": tmp_path}
    assert_falls_back("cannot load libfabric", "LD_LIBRARY_PATH", **settings)


def test_a_provider_that_was_asked_for_must_exist_and_be_the_same_everywhere():
    assert_init_fails("libfabric has no provider", **{**OVER_TCP, "FI_PROVIDER": "absent"})
    odd = {0: {"TEST_PROVIDER": "one"}, 1: {"TEST_PROVIDER": "two"}}
    assert_init_fails("one on rank 0", "two on rank 1", odd=odd, LD_LIBRARY_PATH=FUSSY, **OVER_TCP)


def test_a_job_without_such_devices_does_not_load_it(tmp_path):
    with job_apart(WEFT_DEBUG="info", WEFT_SYSTEM_ROOT=tmp_path) as (puppet, _):
        assert network_of(puppet) == "tcp"
        assert "libfabric" not in Path(f"/proc/{puppet.process.pid}/maps").read_text()


def test_it_takes_no_signal_from_the_program():
    with apart(**OVER_TCP) as puppets:
        handlers = all_do(puppets, "signals 200")
        add_communicator(puppets, 0)
        all_do(puppets, WORK)
        for before, after in zip(handlers, all_do(puppets, "signals 200"), strict=True):
            assert set(after.split()) == {*before.split(), str(signal.SIGALRM.value)}


def test_a_send_returns_while_its_receiver_is_away_and_outlives_the_sender():
    with job_apart(3, **OVER_TCP) as (receiver, sender, _):
        sender.do("send 16384 0")
        sender.kill()
        receiver.do("recv 16384 1")
        assert_quiet([receiver])


def test_the_data_goes_through_its_ports_on_the_chosen_interface():
    with network(2) as net:
        a, b = net.hosts
        a.do(f"ip link add name fast type veth peer name fast netns {b.pid}")
        for number, host in enumerate(net.hosts, 1):
            host.do(f"ip address add 203.0.113.{number}/24 dev fast", "ip link set fast up")
        for host in net.hosts:
            host.await_link("fast")
        sender, receiver = net.job("ab", NCCL_SOCKET_IFNAME="fast", **OVER_TCP, **PORTS)
        sender.tell("send 1000000 1")
        receiver.do("recv 1000000 0")
        listing = b.do("ss -Htin state established")
        found = re.findall(r"(\S+) +(\S+) *\n.*bytes_received:(\d+)", listing)
        ((here, there),) = [(x, y) for x, y, count in found if int(count) >= 4_000_000]
        assert re.search(r"203\.0\.113\.[12]:2100\d ", f"{here} {there} "), listing


def test_a_firewall_before_its_ports_is_named_at_init_and_in_mid_run():
    with network(2) as net:
        settings = {**OVER_TCP, **PORTS, "WEFT_PEER_TIMEOUT": 2}
        running = net.job("ab", **settings)
        for host in net.hosts:
            host.do("ip rule add ipproto tcp dport 21000-21009 blackhole")
        starting = net.start("ab", **settings)
        begin_init(starting)
        tell_all(running, "2*allreduce 1")  # One of them may get all that it needs for the first.
        for puppets in (running, starting):
            for puppet in puppets:
                puppet.fails(*(it.name for it in puppets), "libfabric", "firewalls", code=None)
