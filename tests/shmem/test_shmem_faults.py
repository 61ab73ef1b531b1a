"""Mistakes end the whole job, with a message that names the call, the PE and the value."""

import re

import pytest
from harness import ROOT
from shmem_jobs import job, lines_of

ADDRESS = r"(0x[0-9a-f]+|\(nil\))"
PRIVATE = f"address {ADDRESS} is not symmetric"
STALE_CONTEXT = f"{ADDRESS} is not a context, or has been destroyed"
NO_BLOCK = f"{ADDRESS} is not a block of the symmetric heap"
HOPELESS = "the wait can never end: "

# PE 1 alone can see these.
ALONE = {
    "put_to_the_stack": ("long_p", PRIVATE),
    "get_from_private_memory": ("getmem", PRIVATE),
    "atomic_on_null": ("int_atomic_inc", PRIVATE),
    "wait_on_the_stack": ("long_wait_until", PRIVATE),
    "lock_on_the_stack": ("set_lock", PRIVATE),
    "signal_on_the_stack": ("putmem_signal", PRIVATE),
    "reduce_to_the_stack": ("long_sum_reduce", PRIVATE),
    "put_to_a_constant": ("long_p", f"{ADDRESS} is a constant"),
    "put_beyond_the_heap": ("putmem", f"1073741824 bytes at {ADDRESS} reach beyond the symmetric"),
    "stride_beyond_the_globals": ("long_iget", "134217736 bytes at .* beyond the global variables"),
    "count_overflows": ("long_put", f"the size of the data at {ADDRESS} overflows"),
    "stride_overflows": ("long_iput", f"the size of the data at {ADDRESS} overflows"),
    "put_from_null": ("putmem", "the local address is NULL"),
    "fetch_to_null": ("long_atomic_fetch_nbi", "fetch is NULL"),
    "misaligned_atomic": ("long_atomic_add", f"address {ADDRESS} is not aligned to 8 bytes"),
    "pe_too_large": ("long_p", "PE 3 does not exist: the job has PEs 0 to 2"),
    "pe_negative": ("long_atomic_fetch", "PE -1 does not exist"),
    "pe_of_an_empty_put": ("putmem", "PE 77 does not exist"),
    "pe_outside_the_context": ("ctx_long_p", "PE 3 does not exist: the context's team has"),
    "root_too_large": ("long_broadcast", "root 3 does not exist"),
    "set_too_large": ("barrier", "PE_start 1, logPE_stride 1 and PE_size 2 name no set"),
    "set_without_the_caller": ("barrier", "this PE is not in the set of PE_start 0"),
    "unknown_comparison": ("long_test", "cmp is 17"),
    "unknown_signal_operator": ("putmem_signal", "sig_op is 3"),
    "invalid_context": ("ctx_long_p", STALE_CONTEXT),
    "destroyed_context": ("ctx_quiet", STALE_CONTEXT),
    "context_of_a_destroyed_team": ("ctx_fence", STALE_CONTEXT),
    "destroyed_team": ("team_sync", f"{ADDRESS} is not a team, or has been destroyed"),
    "invalid_team": ("team_sync", "the team is SHMEM_TEAM_INVALID"),
    "destroying_the_world": ("team_destroy", "a predefined team cannot be destroyed"),
    "destroying_the_default_context": ("ctx_destroy", "the default context cannot be destroyed"),
    "overlapping_reduction": ("long_sum_reduce", f"dest {ADDRESS} and source {ADDRESS} overlap"),
    "negative_count": ("long_sum_to_all", "nreduce is -1"),
    "stride_of_zero": ("long_alltoalls", "dst is 0 and sst is 1"),
    "odd_alignment": ("align", "the alignment is 24"),
    "freeing_a_global": ("free", NO_BLOCK),
    "freeing_twice": ("free", NO_BLOCK),
    "clearing_a_free_lock": ("clear_lock", f"this PE does not hold the lock at {ADDRESS}"),
    "setting_a_lock_twice": ("set_lock", f"this PE holds the lock at {ADDRESS} already"),
    "lock_of_garbage": ("set_lock", f"{ADDRESS} does not hold a lock"),
    "waiting_for_pes_that_finalize": ("long_wait_until", HOPELESS + "every other PE is finalizing"),
    "lock_holder_finalizes": ("set_lock", HOPELESS + "it needs PE 0"),
}

# Whichever PE comes first reports these: the call, what PE 1 did, and what the others did.
DIFFERENT = {
    "malloc_sizes_differ": ("malloc", "128 on PE 1", "64 on PE"),
    "calloc_sizes_differ": ("calloc", "12 on PE 1", "8 on PE"),
    "realloc_sizes_differ": ("realloc", "128 on PE 1", "64 on PE"),
    "alignments_differ": ("align", "128 on PE 1", "the alignment is"),
    "freed_blocks_differ": ("free", "64 on PE 1", "the block's offset is"),
    "broadcast_sizes_differ": ("long_broadcast", "PE 1 called broadcast(5 x 8 bytes", "(4 x 8"),
    "roots_differ": ("long_broadcast", "PE 1 called broadcast(4 x 8 bytes, root 1)", "root 0)"),
    "reduce_sizes_differ": ("long_sum_reduce", "PE 1 called sum_reduce(0 x int64)", "(4 x int64)"),
    "operators_differ": ("ulong_", "PE 1 called or_reduce(4 x uint64)", "called and_reduce(4"),
    "fcollect_sizes_differ": ("fcollect64", "PE 1 called fcollect(5 x 8 bytes)", "(4 x 8 bytes)"),
    "alltoall_sizes_differ": ("alltoallmem", "PE 1 called alltoall(5 x 1 bytes)", "(4 x 1 bytes)"),
    "triplets_differ": ("team_split_strided", "2 on PE 1", "size is"),
    "calls_differ": ("", "PE 1 called malloc or align", "called barrier or sync"),
    "team_member_finalizes": ("team_sync", HOPELESS, "it needs PE 0, which is finalizing"),
}

TOO_EARLY = {
    "put_before_init": "shmem_long_p",
    "malloc_before_init": "shmem_malloc",
    "barrier_before_init": "shmem_barrier_all",
    "my_pe_before_init": "shmem_my_pe",
    "wait_before_init": "shmem_long_wait_until",
    "lock_before_init": "shmem_set_lock",
    "quiet_before_init": "shmem_quiet",
    "finalize_before_init": "shmem_finalize",
    "put_after_finalize": "shmem_long_p",
}


def fail(case, pes=3):
    result = job(pes, "shmem_faults", case, check=False)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    assert "still running" not in result.stderr  # The PEs ended, not the launcher's patience.
    return result


def test_every_mistake_has_its_message():
    source = (ROOT / "tests" / "shmem" / "faults.c").read_text()
    listed = re.findall(r"^(?:ALONE|MISTAKE|TOO_EARLY)\((\w+)", source, re.MULTILINE)
    assert sorted(listed) == sorted([*ALONE, *DIFFERENT, *TOO_EARLY])


@pytest.mark.parametrize("case", ALONE)
@pytest.mark.parametrize("pes", [3, "abb"])
def test_a_bad_call_is_named_by_every_pe(pes, case):
    call, message = ALONE[case]
    result = fail(case, pes)
    for pe in range(3):
        (line,) = lines_of(result, pe)
        assert re.search(f"shmem_{call} on PE 1: {message}", line)


@pytest.mark.parametrize("case", DIFFERENT)
@pytest.mark.parametrize("pes", [3, "abb"])
def test_a_disagreement_shows_both_sides(pes, case):
    call, odd, usual = DIFFERENT[case]
    result = fail(case, pes)
    for pe in range(3):
        (line,) = lines_of(result, pe)
        assert re.search(rf"shmem_{call}\w* on PE \d: ", line)
        assert odd in line and usual in line


@pytest.mark.parametrize("case", TOO_EARLY)
def test_a_call_outside_init_and_finalize_is_refused(case):
    state = "has been finalized" if "after" in case else "has not been initialised"
    assert f"{TOO_EARLY[case]}: the library {state}" in fail(case, pes=2).stderr
