"""Every family of OpenSHMEM, through the C programs in this folder."""

import pytest
from shmem_jobs import FAMILIES, job
from unit.cases import each_case, run_case


@each_case("shmem", *FAMILIES)
def test_on_three_pes(case):
    job(3, *case)


@pytest.mark.parametrize(
    ("pes", "name", "case"),
    [
        (1, "rma", "every_size_is_put_and_got"),
        (1, "collectives", "small_and_large_arrays_work_apart_and_in_place"),
        (2, "collectives", "small_and_large_arrays_work_apart_and_in_place"),
        (2, "waits", "a_sleeping_wait_ends_however_its_word_is_written"),
        (2, "atomics", "a_lock_admits_one_pe_at_a_time"),
        (7, "teams", "a_grid_has_rows_and_columns_even_if_ragged"),
        (7, "collectives", "active_sets_need_only_their_members"),
        (16, "waits", "a_token_goes_round_the_ring"),
        (16, "atomics", "a_lock_is_served_in_the_order_of_arrival"),
        (16, "collectives", "no_pe_leaves_a_barrier_before_all_have_entered"),
    ],
)
def test_on_other_numbers_of_pes(pes, name, case):
    job(pes, f"shmem_{name}", case)


@each_case("shmem", "blocks")
def test_in_the_allocator(case):
    run_case(case)
