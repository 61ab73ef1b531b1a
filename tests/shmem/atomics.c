/* shmem/atomics.c: atomics for every type, under contention too, and locks. */
#include "pes.h"

/* Each trial works on the middle word of the next PE, and the other two must stay 0. The largest
 * values show a word that is too narrow, or whose sign is lost. */
#define TOP(T) ((T)((uint64_t)1 << (8 * sizeof(T) - 2)))

/* clang-format off */
#define BEGIN(name, T) \
    static void name(void) \
    { \
        static T words[3]; \
        T *word = &words[1], old = 0; \
        (void)old;
#define END(last) \
        shmem_ctx_quiet(reversed); \
        shmem_barrier_all(); \
        CHECK(words[0] == 0 && words[1] == (last) && words[2] == 0); \
    }
#define NBI(WAY, N, call, ...) (WAY(N, call, next, &old, __VA_ARGS__), shmem_quiet(), old)

#define STANDARD(T, N, WAY) \
    BEGIN(standard_##N##_##WAY, T) \
        WAY(N, _atomic_add, next, word, TOP(T)); \
        WAY(N, _atomic_inc, next, word); \
        CHECK(WAY(N, _atomic_fetch_inc, next, word) == TOP(T) + 1); \
        CHECK(WAY(N, _atomic_fetch_add, next, word, (T)-TOP(T)) == TOP(T) + 2); \
        CHECK(NBI(WAY, N, _atomic_fetch_inc_nbi, word) == 2); \
        CHECK(NBI(WAY, N, _atomic_fetch_add_nbi, word, (T)-5) == 3); \
        CHECK(WAY(N, _atomic_compare_swap, next, word, 7, 8) == (T)-2); \
        CHECK(WAY(N, _atomic_compare_swap, next, word, (T)-2, 9) == (T)-2); \
        CHECK(NBI(WAY, N, _atomic_compare_swap_nbi, word, 9, (T)(10 + next)) == 9); \
    END((T)(10 + me))

#define EXTENDED(T, N, WAY) \
    BEGIN(extended_##N##_##WAY, T) \
        WAY(N, _atomic_set, next, word, (T)-3); \
        CHECK(WAY(N, _atomic_fetch, next, (const T *)word) == (T)-3); \
        CHECK(WAY(N, _atomic_swap, next, word, (T)2.5) == (T)-3); \
        CHECK(NBI(WAY, N, _atomic_fetch_nbi, word) == (T)2.5); \
        CHECK(NBI(WAY, N, _atomic_swap_nbi, word, (T)(1 + next)) == (T)2.5); \
    END((T)(1 + me))

#define BITWISE(T, N, WAY) \
    BEGIN(bitwise_##N##_##WAY, T) \
        WAY(N, _atomic_or, next, word, TOP(T) | 0x03); \
        CHECK(WAY(N, _atomic_fetch_or, next, word, 0x06) == (TOP(T) | 0x03)); \
        CHECK(NBI(WAY, N, _atomic_fetch_or_nbi, word, 0xfc) == (TOP(T) | 0x07)); \
        WAY(N, _atomic_and, next, word, 0x17f); \
        CHECK(WAY(N, _atomic_fetch_and, next, word, 0x13f) == 0x7f); \
        CHECK(NBI(WAY, N, _atomic_fetch_and_nbi, word, 0x11f) == 0x3f); \
        WAY(N, _atomic_xor, next, word, 0x21); \
        CHECK(WAY(N, _atomic_fetch_xor, next, word, 0x42) == 0x3e); \
        CHECK(NBI(WAY, N, _atomic_fetch_xor_nbi, word, (T)(0x7c ^ (1 + next))) == 0x7c); \
    END((T)(1 + me))

#define OLD_STANDARD(T, N, WAY) \
    BEGIN(old_standard_##N##_##WAY, T) \
        WAY(N, _add, next, word, TOP(T)); \
        WAY(N, _inc, next, word); \
        CHECK(WAY(N, _finc, next, word) == TOP(T) + 1); \
        CHECK(WAY(N, _fadd, next, word, -TOP(T)) == TOP(T) + 2); \
        CHECK(WAY(N, _cswap, next, word, 2, 1 + next) == 2); \
    END(1 + me)

#define OLD_EXTENDED(T, N, WAY) \
    BEGIN(old_extended_##N##_##WAY, T) \
        WAY(N, _set, next, word, (T)-2.5); \
        CHECK(WAY(N, _fetch, next, word) == (T)-2.5); \
        CHECK(WAY(N, _swap, next, word, (T)(1 + next)) == (T)-2.5); \
    END((T)(1 + me))

#define ALL_TRIALS(standard, extended, bitwise, old_standard, old_extended) \
    EACH_WAY(WEFT_SHMEM_AMO, PLAIN_AMO, standard) \
    EACH_WAY(WEFT_SHMEM_EXTENDED_AMO, PLAIN_EXTENDED_AMO, extended) \
    EACH_WAY(WEFT_SHMEM_BITWISE_AMO, PLAIN_BITWISE_AMO, bitwise) \
    PLAIN_OLD_AMO(old_standard, TYPED) PLAIN_OLD_AMO(old_standard, GENERIC) \
    PLAIN_OLD_EXTENDED_AMO(old_extended, TYPED) \
    PLAIN_OLD_EXTENDED_AMO(old_extended, GENERIC)

#define RUN_STANDARD(T, N, WAY) standard_##N##_##WAY();
#define RUN_EXTENDED(T, N, WAY) extended_##N##_##WAY();
#define RUN_BITWISE(T, N, WAY) bitwise_##N##_##WAY();
#define RUN_OLD_STANDARD(T, N, WAY) old_standard_##N##_##WAY();
#define RUN_OLD_EXTENDED(T, N, WAY) old_extended_##N##_##WAY();
/* clang-format on */

ALL_TRIALS(STANDARD, EXTENDED, BITWISE, OLD_STANDARD, OLD_EXTENDED)

CASE(every_atomic_works_on_every_type_in_every_way)
{
    start();
    ALL_TRIALS(RUN_STANDARD, RUN_EXTENDED, RUN_BITWISE, RUN_OLD_STANDARD, RUN_OLD_EXTENDED)
}

CASE(no_update_is_lost_under_contention)
{
    static int by_swapping;
    int times = getenv("TEST_LAYOUT") ? 1000 : 20000; /* A round trip takes far longer there. */
    start();
    long *by_adding = shmem_calloc(1, sizeof *by_adding);
    for (int i = 0; i < times; i++) {
        shmem_atomic_inc(by_adding, 0);
        for (int seen = 0, was;
             (was = shmem_atomic_compare_swap(&by_swapping, seen, seen + 1, 0)) != seen;)
            seen = was;
    }
    shmem_barrier_all();
    CHECK(me != 0 || (*by_adding == (long)times * pes && by_swapping == times * pes));
}

CASE(a_lock_admits_one_pe_at_a_time)
{
    enum { TIMES = 300, LOCKS = 3 };
    static long locks[LOCKS], totals[LOCKS];
    start();
    for (int i = 0; i < TIMES * LOCKS; i++) {
        long *lock = &locks[i % LOCKS], *total = &totals[i % LOCKS];
        if (i % 2 || shmem_test_lock(lock))
            shmem_set_lock(lock);
        shmem_p(total, shmem_g(total, 0) + 1, 0);
        shmem_clear_lock(lock);
    }
    shmem_barrier_all();
    for (int i = 0; i < LOCKS; i++)
        CHECK(locks[i] == 0 && shmem_g(&totals[i], 0) == (long)TIMES * pes);
}

CASE(a_lock_is_served_in_the_order_of_arrival)
{
    static long lock, turn, served;
    start();
    if (me == 0)
        CHECK(shmem_test_lock(&lock) == 0);
    shmem_barrier_all();
    CHECK(shmem_test_lock(&lock) == 1);
    shmem_barrier_all();
    /* PE 0 lets them in from the last to the first. A PE that joins the queue changes the copy of
     * the lock on the one before it, in the field that follows the first. */
    for (int pe = pes - 1, ahead = 0; me == 0 && pe > 0; ahead = pe--) {
        shmem_p(&turn, 1, pe);
        while (shmem_g((short *)&lock + 1, ahead) == 0)
            dawdle();
    }
    if (me != 0) {
        shmem_wait_until(&turn, SHMEM_CMP_EQ, 1);
        shmem_set_lock(&lock);
    }
    CHECK(shmem_atomic_fetch_inc(&served, 0) == (pes - me) % pes);
    shmem_clear_lock(&lock);
}
