"""CPU ranks in network namespaces: finding each other, and what a bad network is reported as.

api/test_api_cpu.py checks the results of every call over TCP.
"""

import re
import socket
import time
from pathlib import Path

import harness
import pytest
from faults.puppets import (
    INVALID_ARGUMENT,
    all_do,
    all_succeed,
    assert_quiet,
    begin_init,
    job,
    started,
    tell_all,
)

from hosts import spread
from hosts.network import network

WORK = "check 1; check 1000; check 1000000"


def add_interface(host, name, address):
    """It leads nowhere."""
    host.do(
        f"ip link add name {name} type veth peer name {name}x",
        f"ip address add {address} dev {name}",
        f"ip link set {name}x up; ip link set {name} up",
    )
    host.await_link(name)


@pytest.mark.parametrize("places", ["aaabcc", "cabaca"])
@pytest.mark.parametrize("v6", [False, True], ids=["IPv4", "IPv6"])
def test_hosts_with_unequal_numbers_of_ranks_work_together(places, v6):
    if v6 and spread.NET == "plugin":
        spread.skip("the test plugin has only IPv4")
    with network(3, v6=v6) as net:
        puppets = net.job(places)
        all_do(puppets, f"{WORK}; split; destroy")
        assert_quiet(puppets)


def test_ranks_find_their_way_past_bridges_and_interfaces_that_lead_nowhere():
    spread.only_over_tcp("it takes one interface, without trying the others")
    with network(2) as net:
        for number, host in enumerate(net.hosts, 1):
            add_interface(host, "docker0", "172.17.0.1/16")
            add_interface(host, "ib0", f"203.0.113.{number}/24")
            add_interface(host, "ib1", "192.0.2.1/24")  # The same on both.
        puppets = net.job("ab")
        all_do(puppets, WORK)
        assert_quiet(puppets)


@pytest.mark.parametrize(
    ("names", "why"),
    [
        ("docker", "172.17.0.1:"),
        ("^eth", "172.17.0.1:"),
        ("=eth", "it has no TCP port"),
    ],
)
def test_a_choice_of_interfaces_is_honoured_and_a_bad_one_is_shown(names, why):
    with network(2) as net:
        for host in net.hosts:
            add_interface(host, "docker0", "172.17.0.1/16")
        puppets = net.start("ab", NCCL_SOCKET_IFNAME=names)
        begin_init(puppets)
        maker = f"the process that made the id (a, pid {puppets[0].process.pid})"
        puppets[1].fails(f"{maker} cannot be reached from b: {why}", "NCCL_SOCKET_IFNAME")


def test_a_firewall_is_named_and_a_range_of_ports_gets_through_it():
    spread.only_over_tcp("it has ports of its own; tests/networks has a firewall before those")
    with network(2) as net:
        net.hosts[0].do("ip rule add ipproto tcp sport 32768-60999 dport 32768-60999 blackhole")
        blocked = net.start("ab", WEFT_PEER_TIMEOUT=1.5)
        begin_init(blocked)
        blocked[1].fails("cannot be reached from b: 198.51.100.1:", "packets are being dropped")
        all_do(net.job("aab", WEFT_PORT_RANGE="20000-20001"), WORK)


def test_both_ends_of_a_one_way_path_are_told():
    with network(2) as net:
        net.hosts[1].do("ip rule add ipproto tcp sport 20000 blackhole")
        maker, hidden = net.start("ab", WEFT_PORT_RANGE="20000", WEFT_PEER_TIMEOUT=1.5)
        begin_init([maker, hidden])
        where = "198.51.100.2:20000: no answer, so packets are being dropped"
        maker.fails(f"{hidden.name} cannot be reached from a: {where}", "WEFT_PORT_RANGE")
        hidden.fails("(a, pid", f"from b: it cannot connect back: {where}")


def test_a_switch_port_with_a_small_mtu_is_named_as_the_likely_cause():
    if spread.NET == "verbs":
        spread.skip("the stand-in's data does not pass the switch; tests/verbs has its own MTU")
    with network(2, mtu=9000) as net:
        for host in net.hosts:
            host.do("ip link set eth0 gso_max_segs 1")
        net.switch.do("ip link set p2 mtu 1500")
        puppets = net.start("ab", WEFT_PEER_TIMEOUT=3)
        begin_init(puppets)
        if spread.NET not in (None, "tcp"):  # The others try a large message at init.
            for puppet in puppets:
                puppet.fails("a test message", *(it.name for it in puppets), "MTU", code=None)
            return
        all_succeed(puppets)
        all_do(puppets, "check 1")
        tell_all(puppets, "allreduce 100000")
        for puppet in puppets:
            names = (it.name for it in puppets)
            puppet.fails("small packets pass", *names, "packets of up to 9000 bytes", "MTU")


def test_a_host_that_loses_power_is_named_and_the_others_go_on():
    with network(3) as net:
        *survivors, lost = net.job("abac", WEFT_PEER_TIMEOUT=3)
        net.switch.do("ip link set p3 nomaster")
        tell_all(survivors, "allreduce 100000")
        for puppet in survivors:
            puppet.fails(f"{lost.name} has not answered", "asked by rank", "its host is up")
        assert all_do(survivors, f"shrink; {WORK}") == ["3"] * 3


def test_a_killed_rank_of_another_host_is_named_and_the_others_go_on():
    with network(3) as net:
        victim, *survivors = net.job("abbc")
        tell_all(survivors, "allreduce 100000")
        victim.kill()
        for puppet in survivors:
            puppet.fails(f"{victim.name} has exited")
        assert all_do(survivors, f"shrink; {WORK}") == ["3"] * 3


def test_what_a_rank_sent_before_it_was_killed_still_arrives_over_a_slow_link():
    with network(2) as net:
        net.hosts[0].do("tc qdisc add dev eth0 root tbf rate 1mbit burst 4k latency 2s")
        sender, receiver = net.job("ab")
        receiver.do("send 1 0")  # Unread input must not cost the sender its output.
        sender.do("send 16384 1")
        sender.kill()
        receiver.do("recv 16384 0")


def test_a_late_receiver_is_no_stalled_path():
    with network(2) as net:
        sender, late = net.job("ab", WEFT_PEER_TIMEOUT=2)
        sender.tell("8*send 1000000 1")
        time.sleep(5)
        late.do("8*recv 1000000 0")
        sender.succeeds()


def test_a_data_connection_that_is_cut_is_named():
    spread.only_over_tcp("its connections are its own, and it may make them anew")
    with network(2) as net:
        waiting, other = net.job("ab")
        other.do("send 16000 0")
        waiting.do("recv 16000 1")
        listing = net.hosts[1].do("ss -Htin state established")
        port = re.search(r":(\d+) +\S+ *\n.*bytes_sent:6\d{4} ", listing)[1]
        net.hosts[1].do(f"ss -Kt sport = {port} || true")
        if f":{port} " in net.hosts[1].do("ss -Htn state established"):
            pytest.skip("this kernel cannot reset another process's connection")
        waiting.tell("recv 1 1")
        waiting.fails(waiting.name, other.name, "has been cut, although both are running")


def await_verdict(host, words):
    deadline = time.monotonic() + 60
    while words not in (text := host.do(f"{harness.WEFT} status || true")).splitlines()[0]:
        assert time.monotonic() < deadline, text
    return text


def test_weft_status_sees_the_ranks_of_other_hosts():
    with network(3) as net:
        *waiting, late, frozen = net.job("abcc")
        tell_all([*waiting, frozen], "allreduce 1")
        text = await_verdict(net.hosts[0], f"{late.name}, which has not entered AllReduce 1")
        assert "answers from 4 processes" in text
        frozen.freeze()
        for host in net.hosts:
            assert "answers from 3 processes" in await_verdict(host, frozen.name)
        frozen.thaw()
        late.do("allreduce 1")
        all_succeed([*waiting, frozen])


def test_weft_status_says_that_an_awaited_rank_out_of_its_reach_is_on_another_host():
    with network(2) as net:
        waiting, late = net.job("ab", WEFT_PORT_RANGE="20000")
        ports = re.findall(r":(\d+) +198.51.100.2:20000", net.hosts[0].do("ss -Htn"))
        rules = [f"ip rule add priority 1 ipproto tcp sport {port} lookup main" for port in ports]
        net.hosts[0].do(*rules, "ip rule add priority 2 ipproto tcp dport 20000 blackhole")
        waiting.tell("recv 1 1")
        await_verdict(net.hosts[0], f"{late.name}, which is on another host")


APART = {rank: {"NCCL_HOSTID": rank} for rank in range(2)}


def test_a_failure_before_joining_reaches_another_host():
    with started(2, odd={1: {"NCCL_HOSTID": 1, "WEFT_EAGER_BYTES": "many"}}) as puppets:
        begin_init(puppets)
        puppets[0].fails(f"{puppets[1].name} failed", "many")


def test_a_live_process_with_no_port_and_another_host_id_is_not_taken_for_ended():
    with started(2, odd=APART, NCCL_SOCKET_IFNAME="=absent") as puppets:
        begin_init(puppets)
        puppets[1].fails(f"pid {puppets[0].process.pid}) cannot be reached", "it has no TCP port")


@pytest.mark.parametrize("text", ["9-8", "1-70000", "0", "5-", "x", "1-2-3"])
def test_a_bad_range_of_ports_is_refused(text):
    with started(1, WEFT_PORT_RANGE=text) as (puppet,):
        puppet.tell("id")
        answer = puppet.hear()
        assert (answer.code, f'"{text}"' in answer.text) == (INVALID_ARGUMENT, True), answer


def test_a_stranger_on_the_tcp_port_gets_no_secret_and_does_no_harm():
    with started(2, odd=APART) as puppets:
        unique_id = bytes.fromhex(puppets[0].do("id"))
        name, secret, port = (
            unique_id[8:24],
            unique_id[24:40],
            int.from_bytes(unique_id[50:52], "big"),
        )
        for junk in (b"", b"GET / HTTP/1.1\r\nHost: x\r\n\r\n", secret + b"\xff" * 200):
            with socket.create_connection(("127.0.0.1", port), 60) as stranger:
                assert stranger.recv(16, socket.MSG_WAITALL) == name
                stranger.sendall(junk)
        assert "from 127.0.0.1:" in puppets[0].await_log("dropped a control connection")
        for puppet in puppets:
            puppet.tell(f"init {unique_id.hex()} {puppet.rank} 2")
        all_succeed(puppets)
        all_do(puppets, WORK)


def test_a_listener_that_is_not_the_process_is_not_told_the_secret():
    with started(2, odd=APART) as (maker, rank), socket.create_server(("127.0.0.1", 0)) as stranger:
        unique_id = bytearray.fromhex(maker.do("id"))
        unique_id[50:52] = stranger.getsockname()[1].to_bytes(2, "big")
        maker.kill()
        rank.tell(f"init {unique_id.hex()} 1 2")
        stranger.settimeout(60)
        with stranger.accept()[0] as connection:
            connection.sendall(bytes(16))
            assert connection.recv(100) == b""
        rank.fails("no rendezvous")


def test_a_forked_child_keeps_no_data_connection():
    spread.only_over_tcp("its sockets are its own, and say nothing about who is alive")
    with job(2, odd=APART) as (_, victim):
        victim.tell("fork")
        victim.hear()
        child = Path(f"/proc/{victim.process.pid}/task/{victim.process.pid}/children")
        links = [it.readlink() for it in Path(f"/proc/{child.read_text().strip()}/fd").iterdir()]
        assert not [link for link in links if link.name.startswith("socket:")]
