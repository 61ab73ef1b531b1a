"""The device API when all goes well. The cases are in the .cu files of this folder."""

import pytest
from networks.test_gpus import needs_libfabric
from networks.test_libfabric import OVER_TCP
from networks.test_plugins import FORCED
from unit.cases import each_case, run_case

from device.jobs import everywhere, run_cases

GIN = ("signals_and_counters", "gin_barriers_in_a_graph", "barriers_by_context")


def ordering(device, seed):
    """Thousands of threads post on a GPU. The stub runs each as a fiber."""
    return f"ordering={seed},2,1" if device == "stub" else f"ordering={seed},6,16"


@everywhere
def test_the_hosts_calls_and_their_mistakes(device):
    cases = ("teams", "thread_sets", "resources", "bad_requirements=no_multicast")
    run_cases(device, "aa", *cases, "foreign_requirements", "finding_windows")


def test_a_foreign_program_gets_no_barriers_across_hosts():
    run_cases("stub", "ab", "foreign_requirements")


@everywhere
@pytest.mark.parametrize(
    ("hosts", "lsa_size"), [("a", 1), ("aaaa", 4), ("aabb", 2), ("aaab", 1), ("aabbaa", 2)]
)
def test_the_ranks_of_a_host_meet_by_loads_and_stores(device, hosts, lsa_size):
    assert not run_cases(device, hosts, f"pointers={lsa_size}", "lsa_barriers", "low_latency")


def test_barriers_and_broadcasts_use_multicast():
    cases = ("lsa_barriers=multimem", "low_latency=multimem")
    assert not run_cases("stub", "aaa", *cases, STUB_MULTICAST=1)


@everywhere
@pytest.mark.parametrize("hosts", ["a", "aaa", "ab", "aabb", "abaa"])
def test_gin_keeps_its_order_on_any_layout(device, hosts):
    assert not run_cases(device, hosts, *GIN, ordering(device, len(hosts)))


@everywhere
def test_gin_keeps_its_order_in_rings_that_are_always_full(device):
    assert not run_cases(device, "ab", *GIN, ordering(device, 5), WEFT_QUEUE_SLOTS=4)


@everywhere
def test_the_lanes_of_a_warp_may_poll_different_communicators(device):
    assert not run_cases(device, "ab", "two_communicators_in_one_warp")


@pytest.mark.parametrize("hosts", ["aa", "ab"])
def test_kernels_that_wait_need_no_mover(hosts):
    assert not run_cases("stub", hosts, *GIN, "ordering", STUB_STARVED="wf_move")


def test_signals_need_no_atomics_between_gpus():
    assert not run_cases("stub", "abaa", *GIN, "ordering", STUB_PEER_ATOMICS=0)


def test_gpus_without_virtual_memory_have_gin_between_hosts():
    assert not run_cases("stub", "ab", *GIN, STUB_VMM=0)


@everywhere
@pytest.mark.parametrize("hosts", ["aa", "ab"])
def test_a_large_put_lands_with_no_kernel_on_its_target(device, hosts):
    log = run_cases(device, hosts, "one_sided")
    assert ("register it at the same offset on every rank" in log) == (hosts == "aa")


@pytest.mark.parametrize(
    ("name", "settings"),
    [("plugin", FORCED), pytest.param("libfabric", OVER_TCP, marks=needs_libfabric)],
)
def test_gin_runs_over_any_network(name, settings):
    log = run_cases("stub", "ab", *GIN, "ordering", WEFT_DEBUG="info", **settings)
    used = [line for line in log.splitlines() if "GIN reaches other hosts via" in line]
    assert used and all(name in line for line in used), used


@everywhere
def test_the_level_of_peer_access_does_not_matter(device):
    run_cases(device, "aa", "pointers=2", NCCL_P2P_LEVEL="LOC")


@everywhere
@pytest.mark.parametrize(("setting", "value"), [("NCCL_P2P_DISABLE", 1), ("NCCL_WIN_ENABLE", 0)])
def test_a_setting_that_rules_the_device_api_out_is_named(device, setting, value):
    run_cases(device, "aa", f"refused=unset {setting}", **{setting: value})


@each_case("unit", "relay", "relay_heap")
@pytest.mark.parametrize(
    ("name", "settings"), [("TCP", {}), pytest.param("libfabric", OVER_TCP, marks=needs_libfabric)]
)
def test_in_the_relay(case, name, settings, capsys):
    run_case(case, **settings)
    assert f"via {name}" in capsys.readouterr().out
