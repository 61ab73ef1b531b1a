/* shmem/faults.c: mistakes, each of which must end the job. test_shmem_faults.py has the messages.
 * PE 1 makes the mistake, and the others go on to a barrier. */
#include "pes.h"

static long word, words[64], other[64], sync_array[SHMEM_SYNC_SIZE];
static const long constant = 1;

/* clang-format off */
#define MISTAKE(name, action) \
    CASE(name) \
    { \
        long local = 0; \
        start(); \
        long *block = shmem_malloc(sizeof *block); \
        (void)local, (void)block; \
        action; \
        shmem_barrier_all(); \
        printf("PE %d got through\n", me); \
    }
#define ALONE(name, action) MISTAKE(name, if (me == 1) { action; })
#define ODD (me == 1)

ALONE(put_to_the_stack, shmem_long_p(&local, 1, 0))
ALONE(get_from_private_memory, shmem_getmem(&local, getenv("RANK"), 1, 0))
ALONE(atomic_on_null, shmem_int_atomic_inc(NULL, 0))
ALONE(wait_on_the_stack, shmem_long_wait_until(&local, SHMEM_CMP_EQ, 0))
ALONE(lock_on_the_stack, shmem_set_lock(&local))
ALONE(signal_on_the_stack,
      shmem_putmem_signal(words, words, 1, (uint64_t *)&local, 1, SHMEM_SIGNAL_SET, 0))
ALONE(reduce_to_the_stack, shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &local, &word, 1))
ALONE(put_to_a_constant, shmem_long_p((long *)&constant, 1, 0))
ALONE(put_beyond_the_heap, shmem_putmem(block, words, 1 << 30, 0))
ALONE(stride_beyond_the_globals, shmem_long_iget(other, words, 1, 1 << 24, 2, 0))
ALONE(count_overflows, shmem_long_put(words, other, SIZE_MAX / 4, 0))
ALONE(stride_overflows, shmem_long_iput(words, other, PTRDIFF_MIN, 1, 3, 0))
ALONE(put_from_null, shmem_putmem(words, NULL, 1, 0))
ALONE(fetch_to_null, shmem_long_atomic_fetch_nbi(NULL, &word, 0))
ALONE(misaligned_atomic, shmem_long_atomic_add((long *)((char *)words + 4), 1, 0))

ALONE(pe_too_large, shmem_long_p(&word, 1, pes))
ALONE(pe_negative, shmem_long_atomic_fetch(&word, -1))
ALONE(pe_of_an_empty_put, shmem_putmem(NULL, NULL, 0, 77))
ALONE(pe_outside_the_context, shmem_ctx_long_p(reversed, &word, 1, pes))
ALONE(root_too_large, shmem_long_broadcast(SHMEM_TEAM_WORLD, words, other, 1, pes))
ALONE(set_too_large, shmem_barrier(1, 1, 2, sync_array))
ALONE(set_without_the_caller, shmem_barrier(0, 1, 2, sync_array))

ALONE(unknown_comparison, shmem_long_test(&word, 17, 0))
ALONE(unknown_signal_operator, shmem_putmem_signal(words, other, 1, (uint64_t *)&word, 1, 3, 0))
ALONE(invalid_context, shmem_ctx_long_p(SHMEM_CTX_INVALID, &word, 1, 0))
ALONE(destroyed_context, shmem_ctx_destroy(reversed); shmem_ctx_quiet(reversed))
ALONE(context_of_a_destroyed_team, shmem_team_destroy(reversed_team); shmem_ctx_fence(reversed))
ALONE(destroyed_team, shmem_team_destroy(reversed_team); shmem_team_sync(reversed_team))
ALONE(invalid_team, shmem_team_sync(SHMEM_TEAM_INVALID))
ALONE(destroying_the_world, shmem_team_destroy(SHMEM_TEAM_WORLD))
ALONE(destroying_the_default_context, shmem_ctx_destroy(SHMEM_CTX_DEFAULT))
ALONE(overlapping_reduction, shmem_long_sum_reduce(SHMEM_TEAM_WORLD, words, words + 1, 2))
ALONE(negative_count, shmem_long_sum_to_all(words, other, -1, 1, 0, 1, other, sync_array))
ALONE(stride_of_zero, shmem_long_alltoalls(SHMEM_TEAM_WORLD, words, other, 0, 1, 1))
ALONE(odd_alignment, shmem_align(24, 8))
ALONE(freeing_a_global, shmem_free(words))
MISTAKE(freeing_twice, shmem_free(block); if (ODD) shmem_free(block))
ALONE(clearing_a_free_lock, shmem_clear_lock(&word))
ALONE(setting_a_lock_twice, shmem_set_lock(&word); shmem_set_lock(&word))
ALONE(lock_of_garbage, word = -1; shmem_set_lock(&word))

MISTAKE(malloc_sizes_differ, shmem_malloc(ODD ? 128 : 64))
MISTAKE(calloc_sizes_differ, shmem_calloc(ODD ? 3 : 2, 4))
MISTAKE(realloc_sizes_differ, shmem_realloc(block, ODD ? 128 : 64))
MISTAKE(alignments_differ, shmem_align(ODD ? 128 : 64, 8))
MISTAKE(freed_blocks_differ, long *second = shmem_malloc(8); shmem_free(ODD ? second : block))
MISTAKE(broadcast_sizes_differ, shmem_long_broadcast(reversed_team, words, other, ODD ? 5 : 4, 0))
MISTAKE(roots_differ, shmem_long_broadcast(SHMEM_TEAM_WORLD, words, other, 4, ODD))
MISTAKE(reduce_sizes_differ, shmem_long_sum_reduce(SHMEM_TEAM_WORLD, words, other, ODD ? 0 : 4))
MISTAKE(operators_differ,
        (ODD ? shmem_ulong_or_reduce : shmem_ulong_and_reduce)(SHMEM_TEAM_WORLD,
            (unsigned long *)words, (unsigned long *)other, 4))
MISTAKE(fcollect_sizes_differ, shmem_fcollect64(words, other, ODD ? 5 : 4, 0, 0, pes, sync_array))
MISTAKE(alltoall_sizes_differ, shmem_alltoallmem(SHMEM_TEAM_WORLD, words, other, ODD ? 5 : 4))
MISTAKE(triplets_differ,
        shmem_team_t team; shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 1 + ODD, NULL, 0, &team))
ALONE(calls_differ, shmem_malloc(8))

MISTAKE(waiting_for_pes_that_finalize, if (!ODD) exit(0); shmem_long_wait_until(&word, SHMEM_CMP_EQ, 1))
MISTAKE(team_member_finalizes, if (me == 0) exit(0); shmem_team_sync(reversed_team))
MISTAKE(lock_holder_finalizes,
        if (me == 0) shmem_set_lock(&word);
        shmem_barrier_all();
        if (!ODD) exit(0);
        shmem_set_lock(&word))

#define TOO_EARLY(name, action) \
    CASE(name) \
    { \
        action; \
        printf("it got through\n"); \
    }

TOO_EARLY(put_before_init, shmem_long_p(&word, 1, 0))
TOO_EARLY(malloc_before_init, shmem_malloc(8))
TOO_EARLY(barrier_before_init, shmem_barrier_all())
TOO_EARLY(my_pe_before_init, shmem_my_pe())
TOO_EARLY(wait_before_init, shmem_long_wait_until(&word, SHMEM_CMP_EQ, 0))
TOO_EARLY(lock_before_init, shmem_set_lock(&word))
TOO_EARLY(quiet_before_init, shmem_quiet())
TOO_EARLY(finalize_before_init, shmem_finalize())
TOO_EARLY(put_after_finalize, shmem_init(); shmem_finalize(); shmem_long_p(&word, 1, 0))
/* clang-format on */
