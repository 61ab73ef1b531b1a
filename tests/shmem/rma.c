/* shmem/rma.c: puts, gets and signals, for every type and size. */
#include "pes.h"

#define SLOTS 16
#define UNTOUCHED 99

static uint64_t signal_word;

/* What PE `pe` has at `index` of its source. */
static int datum(int pe, int index)
{
    return 1 + pe % 4 * SLOTS + index;
}

/* clang-format off */
#define TRIAL(T, N, WAY) \
    static void trial_##N##_##WAY(void *heap) \
    { \
        static T source[SLOTS]; \
        T *dest = heap, got[SLOTS]; \
        for (int i = 0; i < SLOTS; i++) { \
            source[i] = (T)datum(me, i); \
            dest[i] = got[i] = UNTOUCHED; \
        } \
        signal_word = 0; \
        shmem_barrier_all(); \
        WAY(N, _put, next, dest, source, 2); \
        WAY(N, _put_nbi, next, dest + 3, source + 3, 2); \
        WAY(N, _p, next, dest + 6, source[6]); \
        WAY(N, _iput, next, dest + 7, source + 1, 2, 3, 2); \
        WAY(N, _put_signal, next, dest + 11, source + 11, 1, &signal_word, 5, SHMEM_SIGNAL_SET); \
        WAY(N, _put_signal_nbi, next, dest + 13, source + 13, 2, &signal_word, 2, SHMEM_SIGNAL_ADD); \
        WAY(N, _get, previous, got, source, 2); \
        WAY(N, _get_nbi, previous, got + 3, source + 3, 2); \
        got[6] = WAY(N, _g, previous, (const T *)source + 6); \
        WAY(N, _iget, previous, got + 7, source + 1, 2, 3, 2); \
        shmem_ctx_quiet(reversed); \
        shmem_barrier_all(); \
        CHECK(shmem_signal_fetch(&signal_word) == 7); \
        for (int i = 0; i < SLOTS; i++) \
            CHECK(dest[i] == (T)expected(i) && got[i] == (i < 11 ? dest[i] : UNTOUCHED)); \
    }
#define RUN_TRIAL(T, N, WAY) trial_##N##_##WAY(heap);
/* clang-format on */

static int expected(int index)
{
    static const int origins[SLOTS] = { 0, 1, -1, 3, 4, -1, 6, 1, -1, 4, -1, 11, -1, 13, 14, -1 };
    return origins[index] < 0 ? UNTOUCHED : datum(previous, origins[index]);
}

EACH_WAY(WEFT_SHMEM_RMA, PLAIN_RMA, TRIAL)

CASE(every_type_is_put_and_got_in_every_way)
{
    start();
    void *heap = shmem_malloc(SLOTS * sizeof(long double));
    EACH_WAY(WEFT_SHMEM_RMA, PLAIN_RMA, RUN_TRIAL)
}

#define LARGEST 16
static char sent[SLOTS * LARGEST], received[SLOTS * LARGEST], fetched[SLOTS * LARGEST];

static void prepare_bytes(int bytes)
{
    for (int i = 0; i < SLOTS * bytes; i++) {
        sent[i] = (char)datum(me, i / bytes);
        received[i] = fetched[i] = UNTOUCHED;
    }
    shmem_barrier_all();
}

static void check_bytes(int bytes)
{
    shmem_ctx_quiet(reversed);
    shmem_barrier_all();
    for (int i = 0; i < SLOTS * bytes; i++) {
        CHECK(received[i] == expected(i / bytes));
        CHECK(fetched[i] == (i < 11 * bytes ? received[i] : UNTOUCHED));
    }
}

/* clang-format off */
#define AT(array, index, bytes) (array + (index) * (bytes))
#define BLOCKS(WAY, put, get, bytes) \
    WAY(, put, next, received, sent, 2); \
    WAY(, put##_nbi, next, AT(received, 3, bytes), AT(sent, 3, bytes), 2); \
    WAY(, put, next, AT(received, 6, bytes), AT(sent, 6, bytes), 1); \
    WAY(, put##_signal, next, AT(received, 11, bytes), AT(sent, 11, bytes), 1, &signal_word, 1, \
        SHMEM_SIGNAL_ADD); \
    WAY(, put##_signal_nbi, next, AT(received, 13, bytes), AT(sent, 13, bytes), 2, &signal_word, 1, \
        SHMEM_SIGNAL_ADD); \
    WAY(, get, previous, fetched, sent, 2); \
    WAY(, get##_nbi, previous, AT(fetched, 3, bytes), AT(sent, 3, bytes), 2); \
    WAY(, get, previous, AT(fetched, 6, bytes), AT(sent, 6, bytes), 1);
#define SIZED(WAY, name, strided, bytes) \
    prepare_bytes(bytes); \
    BLOCKS(WAY, put##name, get##name, bytes) \
    WAY(, iput##strided, next, AT(received, 7, bytes), AT(sent, 1, bytes), 2, 3, 2); \
    WAY(, iget##strided, previous, AT(fetched, 7, bytes), AT(sent, 1, bytes), 2, 3, 2); \
    check_bytes(bytes);
#define BOTH_WAYS(bits, bytes) SIZED(TYPED, bits, bits, bytes) SIZED(TYPED_CTX, bits, bits, bytes)
/* clang-format on */

CASE(every_size_is_put_and_got)
{
    start();
    WEFT_SHMEM_SIZES(BOTH_WAYS)
    SIZED(TYPED, mem, 8, 1)
    SIZED(TYPED_CTX, mem, 8, 1)
    CHECK(signal_word == 24);
}

CASE(strides_may_be_negative_or_zero)
{
    static int row[5], source[] = { 1, 2, 3 };
    int got[3];
    start();
    shmem_int_iput(row + 4, source, -2, 1, 3, next);
    shmem_barrier_all();
    CHECK(!memcmp(row, (int[]){ 3, 0, 2, 0, 1 }, sizeof row));
    shmem_int_iget(got, row + 4, 1, -2, 3, next);
    CHECK(!memcmp(got, source, sizeof got));
    shmem_int_iget(got + 2, row + 2, -1, 0, 3, next);
    CHECK(got[0] == 2 && got[1] == 2 && got[2] == 2);
}

CASE(an_empty_transfer_needs_no_addresses_and_still_signals)
{
    start();
    shmem_putmem(NULL, NULL, 0, next);
    shmem_getmem(NULL, NULL, 0, next);
    shmem_long_iput(NULL, NULL, 1, 1, 0, next);
    shmem_putmem_signal(NULL, NULL, 0, &signal_word, 3, SHMEM_SIGNAL_SET, next);
    CHECK(shmem_signal_wait_until(&signal_word, SHMEM_CMP_GT, 0) == 3);
    shmem_ctx_quiet(SHMEM_CTX_INVALID);
}

CASE(data_arrives_before_its_signal_and_before_what_follows_a_fence)
{
    enum { WORDS = 3000, ROUNDS = 100 };
    static long block[WORDS], flag;
    long mine[WORDS];
    start();
    for (long round = 1; round <= ROUNDS; round++) {
        for (int i = 0; i < WORDS; i++)
            mine[i] = round;
        if (round % 2) {
            shmem_put_signal(block, mine, WORDS, &signal_word, round, SHMEM_SIGNAL_SET, next);
            shmem_signal_wait_until(&signal_word, SHMEM_CMP_EQ, round);
        } else {
            shmem_put(block, mine, WORDS, next);
            round % 4 ? shmem_fence() : shmem_ctx_fence(SHMEM_CTX_DEFAULT);
            shmem_p(&flag, round, next);
            shmem_wait_until(&flag, SHMEM_CMP_EQ, round);
        }
        CHECK(!memcmp(block, mine, sizeof block));
        shmem_quiet();
        shmem_sync_all();
    }
}
