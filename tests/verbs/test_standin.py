"""The whole verbs back end, on the stand-in library. `make verbs-test` has a real one."""

import contextlib
import re
import resource
from collections import Counter

import harness
import pytest
from faults.puppets import (
    add_communicator,
    all_do,
    assert_quiet,
    begin_init,
    started,
    tell_all,
)
from hosts import spread
from unit.cases import run_case

from verbs.machines import fabric

NET_CASES = "unit_net"


@contextlib.contextmanager
def job(net, **settings):
    with started(len(net.machines), odd=net.places(), **settings) as puppets:
        add_communicator(puppets, 0)
        yield puppets


def networks(puppets):
    return spread.networks_used("\n".join(line for it in puppets for line in it.log()))


def fall_back(net, *fragments, **settings):
    """The job works over TCP, and each rank has said why, once in two communicators."""
    with job(net, WEFT_DEBUG="info", **settings) as puppets:
        add_communicator(puppets, 1)
        all_do(puppets, "check 100000")
        assert not any("verbs" in name for name in networks(puppets)) and networks(puppets)
        warnings = [[line for line in it.log() if "not using verbs" in line] for it in puppets]
        assert all(len(lines) <= 1 for lines in warnings), warnings
        assert any(all(it in line for it in fragments) for (line,) in filter(None, warnings)), (
            warnings
        )
        return warnings


@pytest.mark.parametrize(("rails", "pairs"), [(1, 1), (3, 2)])
def test_a_flag_lands_after_all_puts_and_lent_bytes_are_not_copied(rails, pairs):
    with fabric(1, rails) as net:
        settings = {"NCCL_IB_QPS_PER_CONNECTION": pairs, "STANDIN_TRACE_WRITES": 1}
        case = (NET_CASES, "a_flag_lands_after_all_puts_before_it")
        run_case(case, WEFT_NET="verbs", **settings, **net.settings())
        assert len(net.events("connect")) == 2 * rails * pairs
        lent = {it["device"] for it in net.events("write") if it["in_place"] == "1"}
        assert len(lent) == rails


@pytest.mark.parametrize("size", [256, 2048], ids=["in_a_note", "as_a_write"])
@pytest.mark.parametrize("where", ["that_reaches_past_the_segment", "into_the_front"])
def test_a_peer_cannot_write_out_of_bounds(where, size):
    with fabric(1) as net:
        run_case((NET_CASES, f"a_put_{where}_is_refused"), size, WEFT_NET="verbs", **net.settings())


@pytest.mark.parametrize(
    ("rails", "options"),
    [
        (1, "ranks=2,hosts=12,max_bytes=2000000"),
        (2, "ranks=6,hosts=111233,max_bytes=200000,WEFT_IB_QPS_PER_CONNECTION=2"),
        (1, "ranks=7,hosts=1234567,max_bytes=50000"),
    ],
)
def test_random_programs_match_the_reference(rails, options):
    with fabric(1, rails) as net:
        text = f"mixed_programs_match_the_reference,programs=2,deadline=100,{options}"
        program = harness.program("scenarios")
        result = harness.run(program, "processes", text, WEFT_DEBUG="info", **net.settings())
        name = "verbs on mlx5_0:1" + (" and 1 more" if rails > 1 else "")
        assert spread.networks_used(result.stderr) == {name}


def test_puts_that_do_not_fit_in_the_pool_wait_their_turn():
    with fabric(1) as net:
        case = (NET_CASES, "a_whole_backlog_can_be_put_before_any_of_it_is_flushed")
        run_case(case, WEFT_NET="verbs", **net.settings())


def test_settings_reach_every_queue_pair_and_rails_stay_apart():
    settings = {"GID_INDEX": 2, "SL": 3, "TC": 106, "TIMEOUT": 22, "RETRY_CNT": 5}
    settings = {f"NCCL_IB_{k}": v for k, v in {**settings, "QPS_PER_CONNECTION": 3}.items()}
    with fabric(2, 2) as net, job(net, STANDIN_TRACE_WRITES=1, **settings) as puppets:
        all_do(puppets, "check 1000000")
        assert_quiet(puppets)
        keys = ("device", "to", "global", "index", "level", "class", "timeout", "retries")
        pairs = Counter(" ".join(it[key] for key in keys) for it in net.events("connect"))
        assert pairs == {f"mlx5_{rail} {rail} 1 2 3 106 22 5": 6 for rail in range(2)}
        carried = Counter()
        for it in net.events("write"):
            carried[it["device"]] += int(it["bytes"])
        assert len(carried) == 2 and all(3e6 < it < 5e6 for it in carried.values()), carried


def test_infiniband_is_addressed_by_lid():
    with fabric(infiniband=True) as net, job(net) as puppets:
        all_do(puppets, "check 1000")
        paths = {(it["lid"], it["global"]) for it in net.events("connect")}
        assert paths == {("1", "0"), ("2", "0")}


def test_a_first_send_connects_a_receiver_that_is_away_and_outlives_its_sender():
    with fabric(6) as net, job(net) as puppets:
        sender, receiver = puppets[0], puppets[3]

        def connected():
            pair = (str(sender.process.pid), str(receiver.process.pid))
            return pair in {(it["pid"], it["peer"]) for it in net.events("connect")}

        assert not connected()
        sender.do("send 1000 3")
        assert connected()
        sender.kill()
        receiver.do("recv 1000 0")  # Its credit goes to a rank that is gone.


def test_a_killed_rank_is_named_without_waiting_for_the_adapter():
    with fabric() as net, job(net, NCCL_IB_TIMEOUT=31) as (first, second):
        second.freeze()
        first.tell("check 1000000")
        second.kill()
        first.fails(second.name, "has exited")


def test_ranks_on_different_rails_cross_unless_that_is_forbidden():
    with fabric(2, 2) as net:
        for machine, name in zip(net.machines, ("mlx5_0", "mlx5_1"), strict=True):
            machine.port(name, up=False)
        with job(net) as puppets:
            all_do(puppets, "check 100000")
            assert_quiet(puppets)
        ends = {(it["device"], it["to"]) for it in net.events("connect")}
        assert ends == {("mlx5_0", "1"), ("mlx5_1", "0")}
        fall_back(net, "NCCL_CROSS_NIC is 0", "no active rail in common", NCCL_CROSS_NIC=0)
        net.machines[0].spoil("mlx5_1", "isolated")
        fall_back(net, "nothing has been acknowledged", "NCCL_CROSS_NIC=0", NCCL_IB_TIMEOUT=10)


@pytest.mark.parametrize(
    ("fault", "fragments"),
    [
        ("mute", ["nothing has been acknowledged (retry exceeded)", "UDP port 4791"]),
        ("narrow", ["small packets pass, but one of 4096 bytes", "compare the MTU"]),
        ("garbling", ["left other bytes"]),
    ],
)
def test_a_failed_test_write_on_one_rail_sends_all_ranks_to_tcp(fault, fragments):
    with fabric(3, 2) as net:
        net.machines[2].spoil("mlx5_1", fault)
        end = "mlx5_1:1 of rank 2 (GID 3 is 198.18.1.3)"
        fall_back(net, "a test write between", end, *fragments, NCCL_IB_TIMEOUT=10)


def test_a_test_write_ends_although_the_adapter_would_try_for_ever():
    with fabric() as net:
        net.machines[0].spoil("mlx5_0", "mute")
        fall_back(net, "acknowledged for 2.0 s", NCCL_IB_TIMEOUT=0, WEFT_PEER_TIMEOUT=2)


def test_a_low_limit_on_locked_memory_is_named():
    with fabric() as net, started(2, odd=net.places()) as puppets:
        net.machines[1].spoil("mlx5_0", "locked")
        resource.prlimit(puppets[1].process.pid, resource.RLIMIT_MEMLOCK, (65536, 65536))
        add_communicator(puppets, 0)
        all_do(puppets, "check 1000")
        assert f"{puppets[1].name} cannot use verbs" in puppets[0].await_log("not using verbs")
        why = puppets[1].await_log("not using verbs")
        assert re.search(r"mlx5_0:1 cannot register \d+ KiB.*may lock 64 KiB.*ulimit -l", why)


def test_hosts_with_different_kinds_of_ports_use_tcp():
    with fabric() as net:
        net.machines[1].port("mlx5_0", infiniband=True)
        assert all(fall_back(net, "is on InfiniBand, but rank 0"))


def test_a_library_that_does_not_load_is_named():
    with fabric() as net:
        (net.wire / "libibverbs.so.1").write_text("not a library")
        places = {i: {**it, "LD_LIBRARY_PATH": net.wire} for i, it in net.places().items()}
        net.places = lambda: places
        assert all(fall_back(net, "active RDMA ports, but libibverbs does not load", "rdma-core"))


@pytest.mark.parametrize("setting", [{"NCCL_IB_DISABLE": 1}, {"NCCL_NET": "Socket"}], ids=str)
def test_tcp_that_was_asked_for_brings_no_warning(setting):
    with fabric() as net:
        odd = {i: {**it, **setting} for i, it in net.places().items()}
        with started(2, odd=odd) as puppets:
            add_communicator(puppets, 0)
            all_do(puppets, "check 1000")
            assert_quiet(puppets)
        assert not (net.wire / "trace").exists()


def test_verbs_that_was_asked_for_does_not_fall_back():
    with fabric() as net, started(2, odd=net.places(), NCCL_NET="IB", NCCL_IB_TIMEOUT=10) as ranks:
        net.machines[1].spoil("mlx5_0", "mute")
        begin_init(ranks)
        for puppet in ranks:
            puppet.fails("a test write between", "198.18.0.1", "198.18.0.2", code=None)


def test_a_port_that_goes_down_is_named_at_both_ends():
    with fabric() as net, job(net, NCCL_IB_TIMEOUT=10) as puppets:
        net.machines[1].port("mlx5_0", up=False).spoil("mlx5_0", "mute")
        tell_all(puppets, "check 300000")  # Too large to go eagerly, so each needs an answer.
        for puppet in puppets:
            puppet.fails(
                *(it.name for it in puppets),
                "from mlx5_0:1 of rank 1 (GID 3 is 198.18.0.2), which has gone down, to mlx5_0:1",
                "no longer acknowledged (retry exceeded)",
                "check the cable",
            )


def test_a_queue_pair_that_the_receiver_cannot_make_fails_the_sender():
    with fabric(6) as net, job(net) as puppets:
        net.machines[3].spoil("mlx5_0", "full")
        puppets[0].tell("send 1 3")
        puppets[0].fails(puppets[3].name, "on rank 3, mlx5_0:1 cannot create a queue pair")
