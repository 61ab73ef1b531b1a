/* shmem/collectives.c: collectives of every type, at sizes for every plan, on teams and sets. */
#include <complex.h>
#include <math.h>

#include "pes.h"

#define MOST_PES 16
#define UNTOUCHED 99
#define SLOTS (6 * MOST_PES)

/* The team under test is the reversed one, where this PE is `rank`. */
static int rank;
static void *to, *from;
static long sync_array[SHMEM_SYNC_SIZE];

static void prepare(size_t bytes)
{
    start();
    rank = pes - 1 - me;
    to = shmem_malloc(bytes);
    from = shmem_malloc(bytes);
    CHECK(to && from && pes <= MOST_PES);
}

static int datum(int member, int index)
{
    return (7 * member + index) % 97;
}

enum copy { BROADCAST, COLLECT, FCOLLECT, ALLTOALL, ALLTOALLS, COPIES };

/* With 2 elements a member. In a collect, member m brings m % 3; alltoalls has strides 3 and 2. */
static int copied(enum copy copy, int index)
{
    int member = 0;
    switch (copy) {
    case BROADCAST:
        return index < 2 ? datum(pes - 1, index) : UNTOUCHED;
    case COLLECT:
        for (; member < pes && index >= member % 3; member++)
            index -= member % 3;
        return member < pes ? datum(member, index) : UNTOUCHED;
    case FCOLLECT:
        return index < 2 * pes ? datum(index / 2, index % 2) : UNTOUCHED;
    case ALLTOALL:
        return index < 2 * pes ? datum(index / 2, 2 * rank + index % 2) : UNTOUCHED;
    default:
        return index < 6 * pes && index % 3 == 0 ? datum(index / 6, 2 * (2 * rank + index / 3 % 2))
                                                 : UNTOUCHED;
    }
}

/* clang-format off */
#define ON_TEAM(N, call, ...) CHECK(shmem_##N##_##call(reversed_team, __VA_ARGS__) == 0)
#define CHOSEN(N, call, ...) CHECK(shmem_##call(reversed_team, __VA_ARGS__) == 0)
#define AS_BYTES(N, call, ...) CHECK(shmem_##call##mem(reversed_team, __VA_ARGS__) == 0)
#define ON_SET(N, call, ...) shmem_##call##N(__VA_ARGS__, 0, 0, pes, sync_array)

#define COPY_TRIAL(T, N, WAY) \
    static void copy_##N##_##WAY(bool to_root) \
    { \
        T *dest = to, *source = from; \
        for (enum copy copy = 0; copy < COPIES; copy++) { \
            for (int i = 0; i < SLOTS; i++) { \
                source[i] = (T)datum(rank, i); \
                dest[i] = UNTOUCHED; \
            } \
            if (copy == BROADCAST) \
                WAY(N, broadcast, dest, source, 2, pes - 1); \
            if (copy == COLLECT) \
                WAY(N, collect, dest, source, (size_t)rank % 3); \
            if (copy == FCOLLECT) \
                WAY(N, fcollect, dest, source, 2); \
            if (copy == ALLTOALL) \
                WAY(N, alltoall, dest, source, 2); \
            if (copy == ALLTOALLS) \
                WAY(N, alltoalls, dest, source, 3, 2, 2); \
            bool spared = copy == BROADCAST && rank == pes - 1 && !to_root; \
            for (int i = 0; i < SLOTS; i++) \
                CHECK(dest[i] == (T)(spared ? UNTOUCHED : copied(copy, i))); \
        } \
    }
#define RUN_COPY(T, N, WAY) copy_##N##_##WAY(true);
#define TEAM_COPIES(X) \
    WEFT_SHMEM_RMA(X, ON_TEAM) PLAIN_RMA(X, CHOSEN) X(char, mem, AS_BYTES)
/* clang-format on */

TEAM_COPIES(COPY_TRIAL)
COPY_TRIAL(int32_t, 32, ON_SET)
COPY_TRIAL(int64_t, 64, ON_SET)

CASE(every_type_is_copied_by_every_collective)
{
    prepare(SLOTS * sizeof(long double));
    TEAM_COPIES(RUN_COPY)
    rank = me;
    copy_32_ON_SET(false);
    copy_64_ON_SET(false);
}

/* Both signs, and products that stay exact. Only complex types keep the imaginary part. */
static double complex operand(int member, int index)
{
    static const int values[] = { 1, -1, 2, 1, -3, 1, 1 };
    return values[(member + index) % 7] + (member == 1 ? index % 3 : 0) * I;
}

/* clang-format off */
#define FOLD_and(T, a, b) (a & b)
#define FOLD_or(T, a, b) (a | b)
#define FOLD_xor(T, a, b) (a ^ b)
#define FOLD_max(T, a, b) (a > b ? a : b)
#define FOLD_min(T, a, b) (a < b ? a : b)
#define FOLD_sum(T, a, b) (a + b)
#define FOLD_prod(T, a, b) (a * _Generic(b, unsigned short: (unsigned)(b), default: b))
#define OPERAND(T, member, index) \
    (T)_Generic((T)0, weft_complexf: operand(member, index), weft_complexd: operand(member, index), \
                default: (long)creal(operand(member, index)))

#define COUNT 37
#define TEAM_WAY(N, op) CHECK(shmem_##N##op##_reduce(reversed_team, dest, source, COUNT) == 0)
#define CHOSEN_WAY(N, op) CHECK(shmem##op##_reduce(reversed_team, dest, source, COUNT) == 0)
#define SET_WAY(N, op) shmem_##N##op##_to_all(dest, source, COUNT, 0, 0, pes, work, sync_array)

#define FOLD_TRIAL(T, N, op, WAY) \
    static void fold_##N##op##_##WAY(void) \
    { \
        T *dest = to, *source = from, *work = source + COUNT; \
        for (int i = 0; i < COUNT; i++) \
            source[i] = OPERAND(T, rank, i); \
        dest[COUNT] = *work = UNTOUCHED; \
        WAY(N, op); \
        for (int i = 0; i < COUNT; i++) { \
            T result = OPERAND(T, 0, i); \
            for (int member = 1; member < pes; member++) \
                result = (T)FOLD##op(T, result, OPERAND(T, member, i)); \
            CHECK(dest[i] == result); \
        } \
        CHECK(dest[COUNT] == UNTOUCHED); \
    }
#define RUN_FOLD(T, N, op, WAY) fold_##N##op##_##WAY();

#define DEFINE_TEAM(T, N, op) FOLD_TRIAL(T, N, op, TEAM_WAY)
#define DEFINE_CHOSEN(T, N, op) FOLD_TRIAL(T, N, op, CHOSEN_WAY)
#define DEFINE_SET(T, N, op) FOLD_TRIAL(T, N, op, SET_WAY)
#define RUN_TEAM(T, N, op) RUN_FOLD(T, N, op, TEAM_WAY)
#define RUN_CHOSEN(T, N, op) RUN_FOLD(T, N, op, CHOSEN_WAY)
#define RUN_SET(T, N, op) RUN_FOLD(T, N, op, SET_WAY)

#define FOLDS(X, bitwise, ordered, arithmetic) \
    bitwise(X, _and) bitwise(X, _or) bitwise(X, _xor) \
    ordered(X, _max) ordered(X, _min) \
    arithmetic(X, _sum) arithmetic(X, _prod)
#define ALL_FOLDS(step) \
    FOLDS(step##_TEAM, WEFT_SHMEM_BITWISE_REDUCE, WEFT_SHMEM_RMA, WEFT_SHMEM_ARITHMETIC) \
    FOLDS(step##_CHOSEN, PLAIN_BITWISE_REDUCE, PLAIN_RMA, PLAIN_ARITHMETIC) \
    FOLDS(step##_SET, WEFT_SHMEM_OLD_BITWISE, WEFT_SHMEM_OLD_ORDERED, WEFT_SHMEM_OLD_ARITHMETIC)
/* clang-format on */

ALL_FOLDS(DEFINE)

CASE(every_type_is_reduced_by_every_operator)
{
    prepare(2 * COUNT * sizeof(long double));
    ALL_FOLDS(RUN)
}

CASE(long_double_treats_nan_and_zero_as_the_other_floats_do)
{
    static long double values[2], most[2], least[2];
    start();
    values[0] = me == 0 && pes > 1 ? NAN : 4;
    values[1] = me % 2 ? 0.0L : -0.0L;
    shmem_max_reduce(SHMEM_TEAM_WORLD, most, values, 2);
    shmem_min_reduce(SHMEM_TEAM_WORLD, least, values, 2);
    CHECK(most[0] == 4 && least[0] == 4 && !signbit(most[1]) == (pes > 1) && signbit(least[1]));
}

static int64_t word(int member, size_t index)
{
    return (int64_t)index * 64 + member;
}

static void fill(int64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words[i] = word(rank, i);
}

static bool holds(const int64_t *words, int member, size_t first, size_t count)
{
    size_t i = 0;
    while (i < count && words[i] == word(member, first + i))
        i++;
    return i == count;
}

/* With `dest` the same as `source`, all of it is in place. */
static void try_size(shmem_team_t team, int64_t *dest, int64_t *source, size_t count)
{
    int size = shmem_team_n_pes(team);
    bool right = true;
    rank = shmem_team_my_pe(team);
    fill(source, count);
    shmem_broadcast(team, dest, source, count, size / 2);
    CHECK(holds(dest, size / 2, 0, count));
    fill(source, count);
    shmem_max_reduce(team, dest, source, count);
    CHECK(holds(dest, size - 1, 0, count));
    fill(source, count);
    shmem_and_reduce(team, dest, source, count);
    CHECK(holds(dest, 0, 0, count));
    fill(source, count);
    shmem_fcollect(team, dest, source, count);
    for (int member = 0; member < size; member++)
        right &= holds(dest + member * count, member, 0, count);
    fill(source, count * size);
    shmem_alltoall(team, dest, source, count);
    for (int member = 0; member < size; member++)
        right &= holds(dest + member * count, member, rank * count, count);
    for (size_t unequal = 0; unequal <= 1; unequal++) {
        fill(source, count);
        shmem_collect(team, dest, source, count / (1 + unequal * rank));
        for (size_t member = 0, at = 0; member < (size_t)size;
             at += count / (1 + unequal * member++))
            right &= holds(dest + at, (int)member, 0, count / (1 + unequal * member));
    }
    CHECK(right);
}

CASE(small_and_large_arrays_work_apart_and_in_place)
{
    enum { MOST = 40003 };
    static const size_t counts[] = { 0, 1, 200, 2049, MOST };
    static int64_t global[4 * MOST];
    shmem_team_t odd;
    prepare(MOST * sizeof(int64_t) * 4);
    shmem_team_split_strided(SHMEM_TEAM_WORLD, pes > 1, 2, pes > 1 ? pes / 2 : 1, NULL, 0, &odd);
    for (size_t i = 0; i < WF_LENGTH(counts); i++) {
        size_t count = pes > 4 ? counts[i] / 4 : counts[i];
        try_size(SHMEM_TEAM_WORLD, to, from, count);
        try_size(reversed_team, global, from, count);
        try_size(SHMEM_TEAM_SHARED, to, to, count);
        if (odd != SHMEM_TEAM_INVALID)
            try_size(odd, to, global, count);
    }
}

CASE(constants_may_be_sources)
{
    static const int table[5000] = { 1, 2, [4999] = 3 };
    static int result[5000];
    start();
    CHECK(shmem_g(&table[1], next) == 2 && shmem_addr_accessible(table, next));
    shmem_sum_reduce(SHMEM_TEAM_WORLD, result, table, 5000);
    CHECK(result[0] == pes && result[4999] == 3 * pes);
}

CASE(no_pe_leaves_a_barrier_before_all_have_entered)
{
    static long entered;
    start();
    for (long round = 1; round <= 60; round++) {
        if (round % 10 == me)
            dawdle();
        shmem_atomic_inc(&entered, 0);
        shmem_quiet();
        if (round % 5 == 0)
            shmem_barrier_all();
        else if (round % 5 == 1)
            shmem_sync_all();
        else if (round % 5 == 2)
            CHECK(shmem_sync(reversed_team) == 0);
        else if (round % 5 == 3)
            shmem_barrier(0, 0, pes, sync_array);
        else
            shmem_sync(0, 0, pes, sync_array);
        CHECK(shmem_atomic_fetch(&entered, 0) >= round * pes);
    }
}

CASE(active_sets_need_only_their_members)
{
    static long mine, sum, work[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
    start();
    mine = me;
    for (int log_stride = 2; log_stride >= 0; log_stride--) {
        int stride = 1 << log_stride, first = me % stride, size = (pes - first - 1) / stride + 1;
        if (me == first)
            dawdle();
        shmem_long_sum_to_all(&sum, &mine, 1, first, log_stride, size, work, sync_array);
        CHECK(sum == first * size + stride * size * (size - 1) / 2);
        CHECK(sync_array[0] == SHMEM_SYNC_VALUE);
    }
}
