/* shmem/waits.c: waits and tests, for every type and comparison. */
#include "pes.h"

#define PLAIN(N, call, ...) shmem_##N##call(__VA_ARGS__)
#define CHOSEN(N, call, ...) shmem##call(__VA_ARGS__)

static const int first_only[] = { 0, 1, 1 }, last_two[] = { 1, 0, 0 }, nothing[] = { 1, 2, 3 };

/* clang-format off */
#define SETS(WAY, N, form, value) \
    CHECK(!WAY(N, _test_all##form, words, 3, NULL, SHMEM_CMP_EQ, value)); \
    CHECK(WAY(N, _test_all##form, words, 3, last_two, SHMEM_CMP_EQ, value)); \
    CHECK(WAY(N, _test_any##form, words, 3, NULL, SHMEM_CMP_NE, value) == 0); \
    CHECK(WAY(N, _test_any##form, words, 3, first_only, SHMEM_CMP_EQ, value) == SIZE_MAX); \
    CHECK(WAY(N, _test_some##form, words, 3, found, NULL, SHMEM_CMP_EQ, value) == 2); \
    CHECK(found[0] == 1 && found[1] == 2); \
    WAY(N, _wait_until_all##form, words, 3, last_two, SHMEM_CMP_EQ, value); \
    CHECK(WAY(N, _wait_until_any##form, words, 3, NULL, SHMEM_CMP_NE, value) == 0); \
    CHECK(WAY(N, _wait_until_some##form, words, 3, found, NULL, SHMEM_CMP_NE, value) == 1); \
    CHECK(found[0] == 0);

#define TRIAL(T, N, WAY) \
    static void trial_##N##_##WAY(void) \
    { \
        static T words[] = { (T)-1, 5, 5 }; \
        T samples[] = { (T)-1, 0, 5, (T)((uint64_t)1 << (8 * sizeof(T) - 1)) }; \
        size_t found[3]; \
        SETS(WAY, N, , 5) \
        words[2] = 6; \
        SETS(WAY, N, _vector, ((T[]){ 0, 5, 6 })) \
        for (int i = 0; i < 16; i++) { \
            T a = words[1] = samples[i / 4], b = samples[i % 4]; \
            bool truths[] = { a == b, a != b, a > b, a <= b, a < b, a >= b }; \
            for (int k = 0; k < 6; k++) { \
                CHECK(WAY(N, _test, words + 1, comparisons[k], b) == truths[k]); \
                if (truths[k]) \
                    WAY(N, _wait_until, words + 1, comparisons[k], b); \
            } \
        } \
    }
#define RUN_TRIAL(T, N, WAY) trial_##N##_##WAY();
#define ALL_TRIALS(X) WEFT_SHMEM_WAIT(X, PLAIN) PLAIN_WAIT(X, CHOSEN)
/* clang-format on */

static const int comparisons[] = { SHMEM_CMP_EQ, SHMEM_CMP_NE, SHMEM_CMP_GT,
                                   SHMEM_CMP_LE, SHMEM_CMP_LT, SHMEM_CMP_GE };

ALL_TRIALS(TRIAL)

CASE(every_type_is_compared_as_c_compares_it)
{
    start();
    ALL_TRIALS(RUN_TRIAL)
}

CASE(an_empty_set_returns_at_once)
{
    static int words[3];
    size_t found[3];
    start();
    for (size_t count = 0; count <= 3; count += 3) {
        int *at = count ? words : NULL;
        shmem_wait_until_all(at, count, nothing, SHMEM_CMP_EQ, 1);
        CHECK(shmem_wait_until_any(at, count, nothing, SHMEM_CMP_EQ, 1) == SIZE_MAX);
        CHECK(shmem_wait_until_some(at, count, found, nothing, SHMEM_CMP_EQ, 1) == 0);
        CHECK(shmem_test_all(at, count, nothing, SHMEM_CMP_EQ, 1) == 1);
        CHECK(shmem_test_any(at, count, nothing, SHMEM_CMP_EQ, 0) == SIZE_MAX);
        CHECK(shmem_test_some(at, count, found, nothing, SHMEM_CMP_EQ, 0) == 0);
    }
}

CASE(any_gives_every_index_in_time)
{
    static int words[8];
    unsigned seen = 0;
    start();
    for (int i = 0; i < 1000; i++) {
        seen |= 1U << shmem_wait_until_any(words, 8, NULL, SHMEM_CMP_EQ, 0);
        shmem_test_any(words, 8, NULL, SHMEM_CMP_EQ, 0);
    }
    CHECK(seen == 0xff);
}

static long flags[8];

static void write_late(int way)
{
    dawdle();
    switch (way) {
    case 0:
        shmem_p(&flags[way], 1, next);
        break;
    case 1:
        shmem_atomic_compare_swap(&flags[way], 0, 1, next);
        break;
    case 2:
        shmem_iput(&flags[way], &(long){ 1 }, 1, 1, 1, next);
        break;
    case 3:
        if (shmem_ptr(flags, next))
            __atomic_store_n((long *)shmem_ptr(&flags[way], next), 1, __ATOMIC_RELEASE);
        else
            shmem_put_nbi(&flags[way], &flags[0], 1, next);
        break;
    default:
        shmem_atomic_inc(&flags[way], next);
    }
}

/* Returns once flags[way] is 1. */
static void await(int way)
{
    size_t found[1];
    long *flag = &flags[way];
    if (way == 0)
        shmem_wait(flag, 0);
    else if (way == 1)
        (shmem_wait_until)(flag, _SHMEM_CMP_EQ, 1);
    else if (way == 2)
        shmem_wait_until_all(flags, 3, NULL, SHMEM_CMP_EQ, 1);
    else if (way == 3)
        CHECK(shmem_wait_until_any(flag, 2, NULL, SHMEM_CMP_GT, 0) == 0);
    else if (way == 4)
        CHECK(shmem_wait_until_some(flag, 1, found, NULL, SHMEM_CMP_GE, 1) == 1);
    else if (way == 5)
        shmem_long_wait(flag, 0);
    else if (way == 6)
        shmem_longlong_wait((long long *)flag, 0);
    else
        while (!shmem_test(flag, SHMEM_CMP_EQ, 1)) {
        }
}

CASE(a_sleeping_wait_ends_however_its_word_is_written)
{
    start();
    for (int way = 0; way < 8; way++) {
        if (me == 0)
            write_late(way);
        await(way);
        CHECK(flags[way] == 1);
        if (me != 0)
            write_late(way);
        shmem_barrier_all();
    }
    static short a_short = 1;
    static int an_int = 1;
    shmem_short_wait(&a_short, 0);
    shmem_int_wait(&an_int, 0);
}

CASE(a_token_goes_round_the_ring)
{
    static long token;
    start();
    for (long lap = 1; lap <= 100; lap++) {
        if (me == 0)
            shmem_atomic_set(&token, lap, next);
        shmem_wait_until(&token, SHMEM_CMP_EQ, lap);
        if (me != 0)
            shmem_atomic_set(&token, lap, next);
    }
    CHECK(token == 100);
}
