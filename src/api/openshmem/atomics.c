/* api/openshmem/atomics.c: atomic operations. */
#include "shmem/atomics.h"

#include "api/openshmem/api.h"

#define FLOAT_BITS(T, Bits)                     \
    static inline uint64_t T##_to_bits(T value) \
    {                                           \
        return (union {                         \
                   T value;                     \
                   Bits bits;                   \
               }){ .value = value }             \
            .bits;                              \
    }                                           \
    static inline T bits_to_##T(uint64_t bits)  \
    {                                           \
        return (union {                         \
                   T value;                     \
                   Bits bits;                   \
               }){ .bits = (Bits)bits }         \
            .value;                             \
    }
FLOAT_BITS(float, uint32_t)
FLOAT_BITS(double, uint64_t)

SHARED void start(const char *call, shmem_ctx_t ctx, const void *word, unsigned op, unsigned bytes,
                  uint64_t value, uint64_t cond, void *fetch, int pe)
{
    wf_shmem_require_pointer(call, fetch, "fetch");
    wf_atomic_start(call, ctx, word, (struct wf_atomic){ op, bytes, value, cond }, fetch, pe);
}

/* clang-format off */
#define BITS(value) \
    _Generic(value, float: float_to_bits(value), double: double_to_bits(value), \
             default: (uint64_t)(value))
#define VALUE(T, bits) \
    (T)_Generic((T)0, float: bits_to_float(bits), double: bits_to_double(bits), default: (bits))

/* Each of these defines one function. `operation` gives the bits that the word held. */
#define FETCHING(T, name, operation, ...) \
    API(T, name, __VA_ARGS__, int pe) \
    { \
        return VALUE(T, operation); \
    }
#define PLAIN(name, operation, ...) \
    API(void, name, __VA_ARGS__, int pe) \
    { \
        operation; \
    }
#define NBI(T, name, ctx, op, word, value, cond, parameter, ...) \
    API(void, name##_nbi, parameter() T *fetch, __VA_ARGS__, int pe) \
    { \
        start(CALL, ctx, word, WF_ATOMIC##op, sizeof(T), value, cond, fetch, pe); \
    }

/* Both forms of one that takes at most a value. */
#define FETCHING_AND_NBI(T, name, parameter, ctx, op, value, ...) \
    FETCHING(T, name, APPLY(op, ctx, value), parameter() __VA_ARGS__) \
    NBI(T, name, ctx, op, dest, value, 0, parameter, __VA_ARGS__)

#define APPLY(op, ctx, ...) wf_atomic##op(CALL, ctx, dest, sizeof *dest, __VA_ARGS__, pe)
#define READ(ctx) wf_atomic_fetch(CALL, ctx, source, sizeof *source, pe)

#define UPDATE(prefix, ctx, parameter, T, N, op) \
    PLAIN(prefix##N##_atomic##op, APPLY(op, ctx, BITS(value)), parameter() T *dest, T value) \
    FETCHING_AND_NBI(T, prefix##N##_atomic_fetch##op, parameter, ctx, _fetch##op, BITS(value), \
                     T *dest, T value)

#define STANDARD(prefix, ctx, parameter, T, N) \
    UPDATE(prefix, ctx, parameter, T, N, _add) \
    PLAIN(prefix##N##_atomic_inc, APPLY(_add, ctx, 1), parameter() T *dest) \
    FETCHING_AND_NBI(T, prefix##N##_atomic_fetch_inc, parameter, ctx, _fetch_add, 1, T *dest) \
    FETCHING(T, prefix##N##_atomic_compare_swap, \
             APPLY(_compare_swap, ctx, BITS(cond), BITS(value)), parameter() T *dest, T cond, \
             T value) \
    NBI(T, prefix##N##_atomic_compare_swap, ctx, _compare_swap, dest, BITS(value), BITS(cond), \
        parameter, T *dest, T cond, T value)

#define EXTENDED(prefix, ctx, parameter, T, N) \
    PLAIN(prefix##N##_atomic_set, APPLY(_set, ctx, BITS(value)), parameter() T *dest, T value) \
    FETCHING(T, prefix##N##_atomic_fetch, READ(ctx), parameter() const T *source) \
    NBI(T, prefix##N##_atomic_fetch, ctx, _fetch, source, 0, 0, parameter, const T *source) \
    FETCHING_AND_NBI(T, prefix##N##_atomic_swap, parameter, ctx, _swap, BITS(value), T *dest, \
                     T value)

#define OLD_STANDARD(T, N, ctx) \
    PLAIN(N##_add, APPLY(_add, ctx, BITS(value)), T *dest, T value) \
    PLAIN(N##_inc, APPLY(_add, ctx, 1), T *dest) \
    FETCHING(T, N##_fadd, APPLY(_fetch_add, ctx, BITS(value)), T *dest, T value) \
    FETCHING(T, N##_finc, APPLY(_fetch_add, ctx, 1), T *dest) \
    FETCHING(T, N##_cswap, APPLY(_compare_swap, ctx, BITS(cond), BITS(value)), T *dest, T cond, \
             T value)

#define OLD_EXTENDED(T, N, ctx) \
    PLAIN(N##_set, APPLY(_set, ctx, BITS(value)), T *dest, T value) \
    FETCHING(T, N##_fetch, READ(ctx), const T *source) \
    FETCHING(T, N##_swap, APPLY(_swap, ctx, BITS(value)), T *dest, T value)

#define FAMILY(T, N, functions) WITH_AND_WITHOUT_CONTEXT(functions, T, N)
#define BITWISE(T, N, op) WITH_AND_WITHOUT_CONTEXT(UPDATE, T, N, op)
/* clang-format on */

WEFT_SHMEM_AMO(FAMILY, STANDARD)
WEFT_SHMEM_EXTENDED_AMO(FAMILY, EXTENDED)
WEFT_SHMEM_BITWISE_AMO(BITWISE, _and)
WEFT_SHMEM_BITWISE_AMO(BITWISE, _or)
WEFT_SHMEM_BITWISE_AMO(BITWISE, _xor)
WEFT_SHMEM_SIGNED_WORDS(OLD_STANDARD, SHMEM_CTX_DEFAULT)
WEFT_SHMEM_OLD_EXTENDED_AMO(OLD_EXTENDED, SHMEM_CTX_DEFAULT)
