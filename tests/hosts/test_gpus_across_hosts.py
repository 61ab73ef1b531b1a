"""Ranks on the stub's GPUs, in network namespaces."""

import re

import pytest
from doctor.nodes import MANAGED, PIDS, Node
from faults.puppets import all_do, begin_init, tell_all
from stub import stub

from hosts import spread
from hosts.network import network


def test_what_a_gpu_sent_before_its_rank_was_killed_still_arrives_over_a_slow_link():
    with network(2) as net:
        net.hosts[0].do("tc qdisc add dev eth0 root tbf rate 1mbit burst 4k latency 2s")
        sender, receiver = net.job("ab", **stub.settings(NCCL_MAX_CTAS=4, WEFT_PROXY_THREADS=3))
        sender.do("send 16384 1; wait")
        sender.kill()
        receiver.do("recv 16384 0; wait")
        receiver.tell("recv 1 0; wait")
        receiver.fails(f"{sender.name} has exited")


def test_a_small_mtu_on_the_way_is_named_between_gpus_too():
    spread.only_over_tcp("its test message finds this at init, as test_across_hosts.py shows")
    with network(2, mtu=9000) as net:
        for host in net.hosts:
            host.do("ip link set eth0 gso_max_segs 1")
        net.switch.do("ip link set p2 mtu 1500")
        puppets = net.job("ab", **stub.settings(WEFT_PEER_TIMEOUT=2, WEFT_PROXY_THREADS=2))
        tell_all(puppets, "allreduce 1; wait; allreduce 100000; wait")
        for puppet in puppets:
            puppet.fails("small packets pass", *(it.name for it in puppets), "MTU")


def test_a_host_of_gpus_that_loses_power_is_named_and_the_others_go_on():
    with network(3) as net:
        *survivors, lost = puppets = net.job("abac", **stub.settings(WEFT_PEER_TIMEOUT=2))
        all_do(puppets, "allreduce 1; wait")
        net.switch.do("ip link set p3 nomaster")
        tell_all(survivors, "allreduce 100000; wait")
        for puppet in survivors:
            puppet.fails(f"{lost.name} has not answered", "its host is up")
        assert all_do(survivors, "shrink; allreduce 100000; wait") == ["3"] * 3


def own_gpus(ranks):
    return {rank: {"CUDA_VISIBLE_DEVICES": rank % stub.GPUS} for rank in range(ranks)}


def node_for_host_b(net, folder, *settings):
    """It has RDMA ports, beside which libfabric and plugins would warn that they stage."""
    node = Node(folder, next(iter(MANAGED)))
    net.hosts[1].enter += ["env", f"WEFT_SYSTEM_ROOT={node.root}", "NCCL_NET_GDR_LEVEL=0"]
    net.hosts[1].enter += settings
    return node


def assert_names_the_manager(line):
    assert "nvidia-fabricmanager has failed on b; " in line, line
    assert "run `sudo systemctl restart nvidia-fabricmanager`" in line, line


@pytest.mark.parametrize("call", ["cuMemSetAccess", "cuMulticastBindMem"])
def test_every_rank_names_the_host_whose_fabric_manager_has_failed_and_the_fix(call, tmp_path):
    """It dies as the driver blocks there, after the checks that come before multicast. A rank's
    first warning, which is due after 10 s, says it all."""
    with network(2) as net:
        node = node_for_host_b(net, tmp_path, f"STUB_BLOCK={call}")
        manager = node.root / "proc" / str(PIDS["nv-fabricmanage"]) / "comm"
        settings = stub.settings(STUB_MULTICAST=1, STUB_BLOCK_REMOVES=manager)
        puppets = net.start("a" * 8 + "b" * 8, **settings, odd=own_gpus(16))
        begin_init(puppets)
        for puppet in puppets:
            line = puppet.await_log("weft: ")
            assert re.search(rf"rank \d+ \(b, pid \d+\),? [a-z ]*inside {call}", line), line
            assert_names_the_manager(line)


def test_where_fabric_manager_is_seen_to_be_dead_every_rank_warns_and_the_job_runs(tmp_path):
    report = tmp_path / "report"
    with network(2) as net:
        node_for_host_b(net, tmp_path / "b", "STUB_BLOCK=cuMulticastBindMem").fail_manager()
        settings = stub.settings(STUB_MULTICAST=1, STUB_REPORT=report)
        puppets = net.job("a" * 8 + "b" * 8, **settings, odd=own_gpus(16))
        all_do(puppets, "allreduce 1000; wait")
        for puppet in puppets:
            assert_names_the_manager(puppet.await_log("going on without multicast"))
    assert stub.Report(report.read_text()).multicast_calls == 0
