"""PEs in network namespaces, and what they say when the network between them breaks."""

import contextlib
import re
import subprocess

import pytest
from cli.launching import DEADLINE_S, read_line
from harness import WEFT, environment, program
from hosts.network import network
from status.puppets import eventually

ENDLESS = ("shmem_life", "all_put_until_something_fails")


@contextlib.contextmanager
def started(net, layout, name, case, **settings):
    settings |= {"WORLD_SIZE": len(layout), "TEST_LAYOUT": layout, "NCCL_SOCKET_IFNAME": "eth0"}
    settings |= {"MASTER_ADDR": net.hosts[0].address, "MASTER_PORT": 29500, "WEFT_NET": "tcp"}
    with contextlib.ExitStack() as stack:
        pes = []
        for pe, place in enumerate(layout):
            process = subprocess.Popen(
                [*net.hosts[ord(place) - ord("a")].enter, program(name), case],
                env=environment(RANK=pe, **settings),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            pes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield pes


def await_ready(pes):
    for pe in pes:
        assert "is ready" in str(read_line(pe.stdout.fileno()))


def assert_ends(pe, status, pattern):
    errors = pe.communicate(timeout=DEADLINE_S)[1]
    assert pe.returncode == status and re.search(pattern, errors), errors


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("remote", "pes_flood_each_other_with_puts_and_gets"),
        ("remote", "pointers_and_the_shared_team_reach_exactly_the_pes_of_the_host"),
        ("collectives", "small_and_large_arrays_work_apart_and_in_place"),
    ],
)
def test_hosts_with_unequal_numbers_of_pes_work_together(name, case):
    with network(3) as net, started(net, "abac", f"shmem_{name}", case) as pes:
        for pe in pes:
            assert_ends(pe, 0, r"\A\Z")


def test_weft_status_shows_a_quiet_that_waits_for_another_host():
    with network(2) as net, started(net, "aab", *ENDLESS) as pes:
        await_ready(pes)
        net.switch.do("ip link set p2 nomaster")
        eventually(
            lambda: net.hosts[0].do(f"{WEFT} status || true"),
            lambda text: re.search(r"\n  1 .* waiting for rank 2 in shmem_quiet", text),
        )


def test_a_host_that_loses_power_ends_the_job_on_both_sides():
    with network(2) as net, started(net, "aab", *ENDLESS, WEFT_PEER_TIMEOUT=3) as pes:
        await_ready(pes)
        net.switch.do("ip link set p2 nomaster")
        for pe in pes[:2]:
            assert_ends(pe, 1, r"rank 2 \(b, pid \d+\) has not answered")
        assert_ends(pes[2], 1, r"rank 0 \(a, pid \d+\) has not answered")


def test_a_switch_port_with_a_small_mtu_is_named_as_the_likely_cause():
    with network(2, mtu=9000) as net:
        for host in net.hosts:
            host.do("ip link set eth0 gso_max_segs 1")
        net.switch.do("ip link set p2 mtu 1500")
        with started(net, "ab", *ENDLESS, WEFT_PEER_TIMEOUT=3) as pes:
            for pe in pes:
                assert_ends(pe, 1, r"small packets pass between .* up to 9000 bytes.*MTU")
