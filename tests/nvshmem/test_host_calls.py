"""NVSHMEM's host and stream calls, its heaps and its teams."""

import pytest
from stub import stub

from nvshmem.jobs import HEAPS, every_layout_and_heap, everywhere, lines_of, run, run_host_cases

FAMILIES = (
    "every_put_and_get",
    "every_atomic",
    "every_wait_on_a_stream",
    "every_collective",
    "every_barrier",
    "a_signal_follows_a_large_put",
    "a_fence_orders_the_hosts_puts",
    "any_memory_can_be_the_local_side",
    "contended_atomics_lose_nothing",
    "large_collectives",
    "collectives_of_teams",
    "graphs_replay_between_eager_calls",
)
SET_UP = (
    "a_unit_of_version_1_gets_its_state",
    "blocks_are_aligned_and_reused",
    "a_large_block_leaves_the_others_in_place",
    "pointers_reach_the_mapped_pes",
    "predefined_teams_follow_the_layout",
    "teams_split",
    "a_team_forms_around_an_id",
)


@every_layout_and_heap("abcd-growing", "aabb-growing")
def test_every_family_and_type_works(device, hosts, heap):
    timeout = 60 if device == "gpu" else 200
    result = run_host_cases(device, hosts, *SET_UP, *FAMILIES, timeout=timeout, **HEAPS[heap])
    assert result.stderr == ""


@everywhere
def test_hosts_may_have_unequal_numbers_of_pes(device):
    cases = ("two_stages", *SET_UP, "own_memory_becomes_symmetric", "collectives_of_teams")
    assert run_host_cases(device, "abaa", *cases, "nccl_works_beside_it", libraries=2).stderr == ""


@everywhere
def test_a_job_starts_again_and_survives_refused_calls(device):
    starts = ("two_stages", "counted_inits")
    refusals = ("bad_buffers_are_refused", "bad_splits_are_refused")
    rest = (
        "a_collective_launch_fits_the_gpu",
        "own_memory_becomes_symmetric",
        "nccl_works_beside_it",
    )
    result = run_host_cases(device, "aa", *starts, *refusals, *rest, libraries=2)
    said = "\n".join(lines_of(result, 0))
    assert "overlaps the one at" in said
    assert "start 0, stride 1 and size 3 name no part of a team of 2 PEs" in said
    assert "fit on this PE's" in said


def test_one_pe_is_a_job():
    cases = ("every_put_and_get", "every_atomic", "every_barrier", "large_collectives")
    assert run_host_cases("stub", "a", *cases).stderr == ""


def test_the_shared_team_follows_an_nvlink_domain_across_hosts():
    cases = (*SET_UP, "contended_atomics_lose_nothing", "collectives_of_teams")
    result = run_host_cases("stub", "abcd", *cases, TEST_DOMAINS="1122", **stub.with_nvlink("1122"))
    assert result.stderr == ""


def test_nvlink_between_hosts_can_be_turned_off():
    run_host_cases("stub", "ab", *SET_UP, NVSHMEM_DISABLE_MNNVL="yes", **stub.with_nvlink("11"))


def test_atomics_work_between_gpus_that_have_none():
    cases = ("every_atomic", "contended_atomics_lose_nothing", "every_wait_on_a_stream")
    assert run_host_cases("stub", "aab", *cases, STUB_PEER_ATOMICS=0).stderr == ""


@pytest.mark.parametrize("cause", [{"NVSHMEM_DISABLE_P2P": 1}, {"STUB_NO_PEER": "all"}], ids=str)
def test_gpus_that_do_not_map_each_other_get_a_heap_on_the_host(cause):
    settings = {"NVSHMEM_SYMMETRIC_SIZE": "64M", "STUB_HOST_ATOMICS": 1, **cause}
    result = run_host_cases("stub", "aa", *SET_UP, "every_atomic", **settings)
    assert result.stderr.count("the symmetric heap is in host memory") == 1


@everywhere
@pytest.mark.parametrize("heap", HEAPS)
def test_an_exhausted_heap_gives_null_everywhere_and_says_why(device, heap):
    settings = HEAPS[heap] or {"NVSHMEM_MAX_MEMORY_PER_GPU": "0.0625g"}
    result = run_host_cases(device, "aab", "an_exhausted_heap_goes_on", **settings)
    first, *others = result.stderr.splitlines()
    assert "nvshmem_malloc of 134217728 bytes gives NULL: a PE's heap holds at most" in first
    assert ("NVSHMEM_SYMMETRIC_SIZE" if HEAPS[heap] else "NVSHMEM_MAX_MEMORY_PER_GPU") in first
    assert len(others) == 2


def test_a_full_gpu_gives_null_everywhere_and_says_why():
    settings = {"STUB_MEMORY_BYTES": 180 << 20, "NVSHMEM_MAX_MEMORY_PER_GPU": "1G"}
    result = run_host_cases("stub", "aa", "an_exhausted_heap_goes_on", **settings)
    assert "134217728 bytes gives NULL" in result.stderr
    assert "memory" in result.stderr.splitlines()[0].partition("gives NULL")[2].lower()


def test_a_static_heap_that_does_not_fit_fails_the_start():
    settings = {**HEAPS["static"], "NVSHMEM_SYMMETRIC_SIZE": "100G"}
    result = run("stub", "aa", "nvshmem_host_cases", "teams_split", check=False, **settings)
    assert result.returncode == 1
    assert "lower NVSHMEM_SYMMETRIC_SIZE" in result.stderr


def test_teams_run_out_with_an_error_and_come_back():
    result = run_host_cases("stub", "aa", "teams_run_out_and_come_back", NVSHMEM_MAX_TEAMS=7)
    assert "is in 1024 teams already; destroy some, or raise NVSHMEM_MAX_TEAMS" in result.stderr


MISTAKES = {
    "put_to_no_pe": "nvshmem_int_put on PE 0: pe is 2, and the job has PEs 0 to 1",
    "put_outside_the_heap": "are not in the symmetric heap; pass an address from nvshmem_malloc",
    "put_from_null": "nvshmem_int_put on PE 0: source is NULL",
    "get_of_too_many": "elements do not fit in the symmetric heap",
    "get_with_no_stride": "the strides are -1 and 1, and both must be at least 1",
    "misaligned_atomic": "is not aligned to 4 bytes",
    "wait_with_no_comparison": "cmp is 6; use one of the NVSHMEM_CMP_ constants",
    "broadcast_from_no_root": "the root is -1, and the team has PEs 0 to 1",
    "barrier_of_no_team": "500 is not the handle of a team",
    "barrier_of_the_invalid_team": "the team is NVSHMEM_TEAM_INVALID",
    "destroying_the_world": "team 0 is predefined",
    "freeing_no_block": "is not a block of the symmetric heap",
    "odd_alignment": "the alignment is 24, which is no power of two",
    "capturing_a_g": "cannot be captured in a graph, since it returns its result",
    "capturing_plain_memory": "pin that memory with nvshmemx_buffer_register",
    "sizes_that_differ": "PEs disagree: the size is 100 on PE 0, but 101 on PE 1",
    "splits_that_differ": "start, stride and size are 0, 1 and 2 on PE 0, but 0, 1 and 1 on PE 1",
    "call_before_init": "nvshmem_malloc",
    "call_after_finalize": "the library has been finalized",
    "init_with_a_foreign_id": "the unique id was not made by Weft",
    "init_with_no_mpi": "this process has no MPI_Initialized",
    "init_with_two_flags": "cannot start with flags 10",
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_ends_the_job_with_a_message(case):
    result = run("stub", "aa", "nvshmem_host_cases", case, check=False, timeout=30)
    assert result.returncode == 1
    assert MISTAKES[case] in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("hosts", ["aa", "ab"])
def test_a_global_exit_gives_its_status(hosts):
    result = run("stub", hosts, "nvshmem_host_cases", "exit_of_all", check=False, timeout=30)
    assert (result.returncode, result.stdout) == (42, "")
