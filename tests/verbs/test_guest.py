"""Real libibverbs and Soft-RoCE, for `make verbs-test`. These change the guest's devices."""

import re
import time
from pathlib import Path

import harness
import pytest
from faults.puppets import Puppet, add_communicator, all_do, assert_quiet, job, tell_all
from hosts import spread
from stub.test_eight_gpus import run
from unit.cases import each_case, run_case

pytestmark = pytest.mark.skipif(not spread.IN_GUEST, reason="`make verbs-test` runs these")

DEVICES = Path("/sys/class/infiniband")
RDMA = {"NCCL_IB_DISABLE": None}


@pytest.fixture
def second_rail():
    assert [it.name for it in DEVICES.iterdir()] == ["rxe0"], "this is not the guest"
    harness.run("ip", "link", "add", "roce1", "up", "mtu", "1500", "type", "dummy")
    harness.run("ip", "address", "add", "203.0.113.1/24", "dev", "roce1")
    harness.run("rdma", "link", "add", "rxe1", "type", "rxe", "netdev", "roce1")
    while not any("cb00:7101" in it.read_text() for it in DEVICES.glob("rxe1/ports/1/gids/[0-3]")):
        time.sleep(0.1)
    yield
    harness.run("rdma", "link", "delete", "rxe1")
    harness.run("ip", "link", "delete", "roce1")


def packets(device):
    return int((DEVICES / device / "ports/1/hw_counters/sent_pkts").read_text())


@each_case("unit", "net")
def test_between_two_processes(case, second_rail):
    run_case(case, 2048, WEFT_NET="verbs", NCCL_IB_QPS_PER_CONNECTION=2, **RDMA)


def test_verbs_is_the_default_and_every_rail_carries_its_share(second_rail):
    with job(2, WEFT_NET=None) as puppets:
        before = packets("rxe0"), packets("rxe1")
        all_do(puppets, "check 500000")
        assert_quiet(puppets)
    carried = (packets("rxe0") - before[0]) * 4096, (packets("rxe1") - before[1]) * 1024
    assert all(1.5e6 < it < 3.5e6 for it in carried), carried


def test_gpudirect_tests_and_flushes_on_real_queue_pairs(second_rail):
    """The stub's GPU memory is ordinary, so Soft-RoCE registers it as if through nvidia_peermem."""
    result, _ = run("collectives", "processes", "ab", NCCL_NET_GDR_LEVEL="SYS", **RDMA)
    assert result.stderr.count("via NET/IB/GDRDMA") == 2, result.stderr


def test_a_low_limit_on_locked_memory_is_named():
    limited = ("prlimit", "--memlock=1048576", "setpriv", "--bounding-set=-ipc_lock")
    puppets = [Puppet(i, {"NCCL_HOSTID": i, **RDMA}, limited if i else ()) for i in range(2)]
    try:
        add_communicator(puppets, 0)
        all_do(puppets, "check 1000")
        why = puppets[1].await_log("not using verbs")
        assert re.search(r"rxe0:1 cannot register \d+ KiB.*may lock 1024 KiB.*ulimit -l", why)
    finally:
        for puppet in puppets:
            puppet.end()


def test_a_rail_that_goes_down_is_named(second_rail):
    with job(2, NCCL_IB_TIMEOUT=14) as puppets:
        harness.run("ip", "link", "set", "roce1", "down")
        tell_all(puppets, "check 500000")
        for puppet in puppets:
            puppet.fails("rxe1:1 of rank 0", "rxe1:1 of rank 1", "203.0.113.1", "has gone down")
