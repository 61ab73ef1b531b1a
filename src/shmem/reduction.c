/* shmem/reduction.c: loops for the types and operators that the core's vector loops lack. */
#include "shmem/reduction.h"

#include <math.h>
#include <string.h>

#define BLOCK_BYTES 256 /* The compiler turns a loop of constant length into vectors. */

union block {
    uint64_t u64[BLOCK_BYTES / sizeof(uint64_t)];
    int16_t i16[BLOCK_BYTES / sizeof(int16_t)];
    uint16_t u16[BLOCK_BYTES / sizeof(uint16_t)];
    long double long_double[BLOCK_BYTES / sizeof(long double)];
    float f32[BLOCK_BYTES / sizeof(float)];
    double f64[BLOCK_BYTES / sizeof(double)];
    float _Complex complex_f32[BLOCK_BYTES / sizeof(float _Complex)];
    double _Complex complex_f64[BLOCK_BYTES / sizeof(double _Complex)];
};

/* Reads all sources of a block before it writes, so a target may be one of them. */
static void fold_blocks(const struct wf_reduction *job,
                        void (*combine)(union block *restrict, const union block *restrict))
{
    union block sum = { 0 }, next = { 0 };
    for (size_t at = 0; at < job->count; at += BLOCK_BYTES) {
        size_t bytes = wf_min(job->count - at, BLOCK_BYTES);
        if (bytes < BLOCK_BYTES) /* Stale elements could raise floating-point exceptions. */
            sum = next = (union block){ 0 };
        memcpy(&sum, (const char *)job->sources[0] + at, bytes);
        for (int source = 1; source < job->source_count; source++) {
            memcpy(&next, (const char *)job->sources[source] + at, bytes);
            combine(&sum, &next);
        }
        for (int target = 0; target < job->target_count; target++)
            memcpy((char *)job->targets[target] + at, &sum, bytes);
    }
}

static long double larger(long double a, long double b)
{
    return b > a || isnan(a) || (a == b && signbit(a)) ? b : a;
}

static long double smaller(long double a, long double b)
{
    return b < a || isnan(a) || (a == b && signbit(b)) ? b : a;
}

/* name, the block's member, the result of `a` and `b` */
/* clang-format off */
#define LOOPS(X) \
    X(and_bits, u64, a & b) \
    X(or_bits, u64, a | b) \
    X(xor_bits, u64, a ^ b) \
    X(sum_16, u16, (uint16_t)(a + b)) \
    X(prod_16, u16, (uint16_t)((unsigned)a * b)) \
    X(max_i16, i16, b > a ? b : a) \
    X(min_i16, i16, b < a ? b : a) \
    X(max_u16, u16, b > a ? b : a) \
    X(min_u16, u16, b < a ? b : a) \
    X(sum_long_double, long_double, a + b) \
    X(prod_long_double, long_double, a * b) \
    X(max_long_double, long_double, larger(a, b)) \
    X(min_long_double, long_double, smaller(a, b)) \
    X(sum_complex_f32, f32, a + b) \
    X(prod_complex_f32, complex_f32, a * b) \
    X(sum_complex_f64, f64, a + b) \
    X(prod_complex_f64, complex_f64, a * b)
/* clang-format on */

#define LOOP(name, member, result)                                                          \
    static void combine_##name(union block *restrict sum, const union block *restrict next) \
    {                                                                                       \
        for (size_t i = 0; i < WF_LENGTH(sum->member); i++) {                               \
            __typeof__(sum->member[0]) a = sum->member[i], b = next->member[i];             \
            sum->member[i] = result;                                                        \
        }                                                                                   \
    }                                                                                       \
    static void name(const struct wf_reduction *job)                                        \
    {                                                                                       \
        fold_blocks(job, combine_##name);                                                   \
    }
LOOPS(LOOP)

static const struct {
    enum wf_type type;
    wf_reduce_fn loops[WF_FOLD_AND];
} arithmetic[WF_ELEMENT_COUNT] = {
    [WF_ELEMENT_I8] = { .type = WF_I8 },
    [WF_ELEMENT_U8] = { .type = WF_U8 },
    [WF_ELEMENT_I16] = { WF_U8, { sum_16, prod_16, max_i16, min_i16 } },
    [WF_ELEMENT_U16] = { WF_U8, { sum_16, prod_16, max_u16, min_u16 } },
    [WF_ELEMENT_I32] = { .type = WF_I32 },
    [WF_ELEMENT_U32] = { .type = WF_U32 },
    [WF_ELEMENT_I64] = { .type = WF_I64 },
    [WF_ELEMENT_U64] = { .type = WF_U64 },
    [WF_ELEMENT_F32] = { .type = WF_F32 },
    [WF_ELEMENT_F64] = { .type = WF_F64 },
    [WF_ELEMENT_LONG_DOUBLE] = { WF_U8,
                                 { sum_long_double, prod_long_double, max_long_double,
                                   min_long_double } },
    [WF_ELEMENT_COMPLEX_F32] = { WF_U8, { sum_complex_f32, prod_complex_f32 } },
    [WF_ELEMENT_COMPLEX_F64] = { WF_U8, { sum_complex_f64, prod_complex_f64 } },
};

struct wf_reducer wf_reducer_for(enum wf_element element, enum wf_fold fold)
{
    static const enum wf_operator operators[] = { WF_SUM, WF_PROD, WF_MAX, WF_MIN };
    static const wf_reduce_fn bitwise[] = { and_bits, or_bits, xor_bits };
    if (fold >= WF_FOLD_AND)
        return (struct wf_reducer){ WF_U8, WF_SUM, bitwise[fold - WF_FOLD_AND] };
    return (struct wf_reducer){ arithmetic[element].type, operators[fold],
                                arithmetic[element].loops[fold] };
}

#define BYTES(name, text, bytes) bytes,
#define ELEMENT_TEXT(name, text, bytes) text,
#define FOLD_TEXT(name, text) text,

unsigned wf_element_bytes(enum wf_element element)
{
    static const uint8_t sizes[] = { WF_ELEMENTS(BYTES) };
    return sizes[element];
}

const char *wf_element_name(unsigned element)
{
    static const char *const names[] = { WF_ELEMENTS(ELEMENT_TEXT) };
    return element < WF_LENGTH(names) ? names[element] : "unknown";
}

const char *wf_fold_name(unsigned fold)
{
    static const char *const names[] = { WF_FOLDS(FOLD_TEXT) };
    return fold < WF_LENGTH(names) ? names[fold] : "unknown";
}
