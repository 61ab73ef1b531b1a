"""PEs on several hosts. A layout has one letter for each PE, which names its host."""

import re

import pytest
from shmem_jobs import FAMILIES, job, lines_of
from unit.cases import each_case


@each_case("shmem", *FAMILIES)
@pytest.mark.parametrize(("layout", "net"), [("abc", "tcp"), ("aba", "tcp")])
def test_every_family(layout, net, case):
    job(layout, *case, net=net)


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
