"""PEs on several hosts. A layout has one letter for each PE, which names its host."""

import re

import pytest
from harness import program
from shmem_jobs import FAMILIES, job, lines_of
from unit.cases import each_case


@each_case("shmem", *FAMILIES)
@pytest.mark.parametrize("layout", ["abc", "aba"])
def test_every_family(layout, case):
    job(layout, *case)


@pytest.mark.skipif(not program("fussy").exists(), reason="this build lacks libfabric's headers")
@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("rma", "every_type_is_put_and_got_in_every_way"),
        ("atomics", "every_atomic_works_on_every_type_in_every_way"),
        ("atomics", "a_lock_is_served_in_the_order_of_arrival"),
        ("waits", "a_sleeping_wait_ends_however_its_word_is_written"),
        ("collectives", "small_and_large_arrays_work_apart_and_in_place"),
        ("teams", "a_grid_has_rows_and_columns_even_if_ragged"),
        ("memory", "the_heap_grows_and_keeps_what_it_holds"),
        ("threads", "threads_signal_and_wait_while_one_allocates"),
        ("remote", "pes_flood_each_other_with_puts_and_gets"),
        ("remote", "a_word_stays_atomic_under_a_pe_that_makes_no_calls"),
    ],
)
def test_each_family_over_libfabric(name, case):
    """Loading it is slow, so the other cases are left to `make hosts-test NET=libfabric`."""
    job("abb", f"shmem_{name}", case, net="libfabric")


@each_case("shmem", "remote", "collectives")
def test_with_the_smallest_rings(case):
    job("abc", *case, WEFT_STAGING_BYTES=4096)


@pytest.mark.parametrize(
    ("layout", "name", "case"),
    [
        ("ab", "remote", "pes_flood_each_other_with_puts_and_gets"),
        ("aabaca", "remote", "pointers_and_the_shared_team_reach_exactly_the_pes_of_the_host"),
        ("aaabab", "collectives", "small_and_large_arrays_work_apart_and_in_place"),
        ("aaaabbc", "teams", "a_grid_has_rows_and_columns_even_if_ragged"),
        ("abbacab", "collectives", "active_sets_need_only_their_members"),
        ("aaaabbbbccccdddd", "atomics", "a_lock_is_served_in_the_order_of_arrival"),
    ],
)
def test_on_other_layouts(layout, name, case):
    job(layout, f"shmem_{name}", case)


def test_a_target_serves_a_request_within_its_bounds():
    job("ab", "shmem_requests", "put_to_the_last_bytes")


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("put_across_the_end", "names memory that is not symmetric"),
        ("get_from_no_region", "names memory that is not symmetric"),
        ("stride_before_the_start", "names memory that is not symmetric"),
        ("stride_that_overflows", "names memory that is not symmetric"),
        ("atomic_after_the_end", "names memory that is not symmetric"),
        ("misaligned_atomic", "is malformed"),
        ("get_of_too_much", "is too large"),
        ("store_beyond_the_team", "lies outside the team's memory"),
        ("unknown_kind", "is malformed"),
    ],
)
def test_a_target_refuses_any_other(case, reason):
    result = job("ab", "shmem_requests", case, check=False)
    assert result.returncode == 1
    for pe in range(2):
        (line,) = lines_of(result, pe)
        assert re.search(f"on PE 0: a request of PE 1 {reason}", line)
