"""What is particular to the TCP back end: connections on first use, and several of them."""

import resource
from pathlib import Path

import pytest
from faults.puppets import all_do, all_succeed, job, tell_all
from unit.cases import each_case, run_case

from hosts.network import network

APART = {rank: {"NCCL_HOSTID": rank} for rank in range(3)}


def descriptors(puppet):
    return [int(it.name) for it in Path(f"/proc/{puppet.process.pid}/fd").iterdir()]


def sent_bytes(host, interface):
    lines = host.do("cat /proc/net/dev").splitlines()
    (line,) = (it for it in lines if it.split(":")[0].strip() == interface)
    return int(line.split(":")[1].split()[8])


@pytest.mark.parametrize("sockets", [1, 4])
@each_case("unit", "net")
def test_between_two_processes(case, sockets):
    run_case(case, WEFT_NET="tcp", WEFT_SOCKETS=sockets)


def test_only_ranks_that_talk_get_connected():
    with job(3, odd=APART, WEFT_NET="tcp") as (sender, receiver, _):
        before = len(descriptors(sender))
        sender.do("send 1 1")
        assert len(descriptors(sender)) == before + 1
        receiver.do("recv 1 0")


def test_what_a_rank_sent_on_a_new_connection_just_before_it_ended_arrives():
    with job(2, odd=APART, WEFT_NET="tcp") as (sender, receiver):
        sender.do("send 1000 1")
        sender.kill()
        receiver.do("recv 1000 0")


@pytest.mark.parametrize("short", [0, 1], ids=["sender", "receiver"])
def test_a_connection_that_cannot_be_made_fails_both_ends(short):
    with job(2, odd=APART, WEFT_NET="tcp", WEFT_PEER_TIMEOUT=3) as puppets:
        taken = descriptors(puppets[short])
        free = min(set(range(len(taken) + 1)) - set(taken))
        resource.prlimit(puppets[short].process.pid, resource.RLIMIT_NOFILE, (free, free))
        puppets[0].tell("send 1 1")
        puppets[1].tell("recv 1 0")
        for puppet in puppets:
            puppet.fails(*(it.name for it in puppets), "has failed", "ulimit -n")


def test_sockets_are_spread_over_the_chosen_interfaces():
    with network(2) as net:
        a, b = net.hosts
        a.do(f"ip link add name eth1 type veth peer name eth1 netns {b.pid}")
        for number, host in enumerate(net.hosts, 1):
            host.do(f"ip address add 203.0.113.{number}/24 dev eth1", "ip link set eth1 up")
        for host in net.hosts:
            host.await_link("eth1")
        puppets = net.job("ab", WEFT_NET="tcp", WEFT_SOCKETS=4, NCCL_SOCKET_IFNAME="eth")
        all_do(puppets, "4*check 1000000")
        sent = [sent_bytes(a, name) for name in ("eth0", "eth1")]
        assert all(6e6 < it < 10e6 for it in sent), sent


def test_an_all_reduce_crosses_the_network_once_whatever_the_ranks_of_a_host():
    with network(2) as net:
        puppets = net.job("ababab", WEFT_NET="tcp")
        tell_all(puppets, "check 1000000")
        all_succeed(puppets)
        assert all(4e6 < sent_bytes(host, "eth0") < 4.4e6 for host in net.hosts)
