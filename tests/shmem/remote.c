/* shmem/remote.c: what could go wrong only between hosts. The cases hold on any layout. */
#include "pes.h"

/* Several times what the rings to a peer hold. */
enum { FLOOD_WORDS = 600000 };

static long *filled_with(long first)
{
    long *words = shmem_malloc(FLOOD_WORDS * sizeof *words);
    CHECK(words != NULL);
    for (long i = 0; i < FLOOD_WORDS; i++)
        words[i] = first + i * pes;
    shmem_barrier_all();
    return words;
}

static bool is_filled_with(const long *words, long first)
{
    long i = 0;
    while (i < FLOOD_WORDS && words[i] == first + i * pes)
        i++;
    return i == FLOOD_WORDS;
}

/* Pieces of any size, down to a byte, so that entries end everywhere in the rings. */
static size_t next_piece(size_t at, unsigned *seed)
{
    size_t bytes = 1 + (size_t)rand_r(seed) % ((size_t)2 << rand_r(seed) % 19);
    return wf_min(bytes, FLOOD_WORDS * sizeof(long) - at);
}

CASE(pes_flood_each_other_with_puts_and_gets)
{
    start();
    unsigned seed = (unsigned)me;
    char *mine = (char *)filled_with(me), *put = (char *)filled_with(-1);
    char *got = (char *)filled_with(-1);
    for (size_t at = 0, bytes; (bytes = next_piece(at, &seed)); at += bytes) {
        (bytes % 2 ? shmem_putmem : shmem_putmem_nbi)(put + at, mine + at, bytes, next);
        shmem_getmem_nbi(got + at, mine + at, bytes, previous);
    }
    shmem_quiet();
    CHECK(is_filled_with((long *)got, previous));
    shmem_barrier_all();
    CHECK(is_filled_with((long *)put, previous));
    shmem_long_get((long *)got, (long *)put, FLOOD_WORDS, next);
    CHECK(is_filled_with((long *)got, me));
}

CASE(pes_flood_each_other_with_atomics)
{
    enum { TIMES = 40000 };
    static long added, counted, seen[TIMES];
    start();
    for (int i = 0; i < TIMES; i++)
        shmem_atomic_add(&added, 3, previous);
    for (int i = 0; i < TIMES; i++)
        shmem_atomic_fetch_inc_nbi(&seen[i], &counted, next);
    shmem_barrier_all();
    for (int i = 0; i < TIMES; i++)
        CHECK(seen[i] == i);
    CHECK(added == 3L * TIMES && counted == TIMES);
}

CASE(long_strided_transfers_touch_only_their_elements)
{
    enum { COUNT = FLOOD_WORDS / 3, LAST = 3 * (COUNT - 1) };
    start();
    long *mine = filled_with(me), *put = filled_with(-1), *got = filled_with(-1);
    shmem_iput(put + LAST, mine, -3, 2, COUNT, next);
    shmem_iget(got, mine + 2L * (COUNT - 1), 3, -2, COUNT, previous);
    shmem_barrier_all();
    for (long i = 0; i < FLOOD_WORDS; i++)
        CHECK(put[i] == (i % 3 ? i * pes - 1 : previous + (LAST - i) / 3 * 2 * pes) &&
              got[i] == put[i]);
}

/* PE 0 adds with the processor's own instruction for as long as the others are adding too. */
CASE(a_word_stays_atomic_under_a_pe_that_makes_no_calls)
{
    enum { TIMES = 300 };
    static long word, done;
    long mine = 0;
    start();
    for (; me == 0 && __atomic_load_n(&done, __ATOMIC_ACQUIRE) < pes - 1; mine++)
        __atomic_fetch_add(&word, 1, __ATOMIC_RELAXED);
    for (int i = 0; me != 0 && i < 100 * TIMES; i++)
        i % 1000 ? shmem_atomic_inc(&word, 0) : (void)shmem_atomic_fetch_inc(&word, 0);
    shmem_quiet();
    if (me != 0)
        shmem_atomic_inc(&done, 0);
    shmem_barrier_all();
    CHECK(me != 0 || word == mine + 100L * TIMES * (pes - 1));
}

CASE(a_put_that_was_held_back_arrives_without_another_call)
{
    static long flag;
    start();
    shmem_put_nbi(&flag, &(long){ 1 }, 1, next);
    while (!__atomic_load_n(&flag, __ATOMIC_ACQUIRE))
        dawdle();
}

/* The news overtakes the data unless the quiet has waited for it. */
CASE(after_a_quiet_a_third_pe_finds_the_data)
{
    static long round_begun, round_checked;
    start();
    long *words = filled_with(0), *last = words + FLOOD_WORDS - 1;
    for (long round = 1; round <= 5; round++) {
        if (me == 0) {
            *last = round;
            shmem_put_nbi(words, words, FLOOD_WORDS, pes - 1);
            shmem_quiet();
            shmem_p(&round_begun, round, 1);
            shmem_wait_until(&round_checked, SHMEM_CMP_EQ, round);
        } else if (me == 1) {
            shmem_wait_until(&round_begun, SHMEM_CMP_EQ, round);
            CHECK(shmem_g(last, pes - 1) == round);
            shmem_p(&round_checked, round, 0);
        }
    }
}

CASE(a_pe_that_is_finalizing_still_serves)
{
    static long word = 5;
    start();
    if (me != 0)
        return;
    for (int i = 0; i < 10; i++) {
        dawdle();
        CHECK(shmem_atomic_fetch_inc(&word, pes - 1) == 5 + i);
    }
}

/* A member leaves a long broadcast before the others' last words to it have come. */
CASE(late_stores_to_a_destroyed_team_do_not_reach_the_next)
{
    enum { WORDS = 5000 };
    static long from[WORDS], to[WORDS];
    start();
    for (int round = 0; round < 60; round++) {
        shmem_team_t team;
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &team) == 0);
        from[0] = from[WORDS - 1] = round * pes + me;
        shmem_broadcast(team, to, from, WORDS, round % pes);
        shmem_team_destroy(team);
        CHECK(to[0] == round * pes + round % pes && to[WORDS - 1] == to[0]);
    }
}

CASE(pointers_and_the_shared_team_reach_exactly_the_pes_of_the_host)
{
    static const int constant = 1;
    static int global, all[64];
    shmem_team_t backwards;
    int count = 0;
    start();
    int *block = shmem_malloc(sizeof *block);
    *block = global = me;
    shmem_barrier_all();
    shmem_fcollect(SHMEM_TEAM_SHARED, all, block, 1);
    for (int pe = 0; pe < pes; pe++) {
        int *theirs = shmem_ptr(block, pe), *their_global = shmem_ptr(&global, pe);
        int index = shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED);
        CHECK(shmem_pe_accessible(pe) && shmem_addr_accessible(block, pe));
        if (is_on_my_host(pe))
            CHECK(*theirs == pe && *their_global == pe && index == count && all[count++] == pe);
        else
            CHECK(!theirs && !their_global && !shmem_ptr(&constant, pe) && index == -1);
    }
    CHECK(shmem_team_n_pes(SHMEM_TEAM_SHARED) == count);
    CHECK(!shmem_team_split_strided(SHMEM_TEAM_SHARED, count - 1, -1, count, NULL, 0, &backwards));
    for (int i = 0; i < count; i++)
        CHECK(*(int *)shmem_team_ptr(backwards, block, i) == all[count - 1 - i]);
    shmem_max_reduce(backwards, &global, block, 1);
    CHECK(global == all[count - 1]);
}
