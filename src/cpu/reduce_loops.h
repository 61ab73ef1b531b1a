/* cpu/reduce_loops.h: the loop of every type and operator, compiled once for each instruction set.
 *
 * The including file defines WF_VECTOR_BYTES, and exports `reduce`. A recipe is a constant
 * wherever it is used, so its functions are inlined and its branches vanish. */
#pragma once
#include <string.h>

#include "cpu/floats.h"
#include "cpu/reduce.h"

/* Sums in flight: enough to hide an addition's latency and the walk over the pointers. */
#define ACCUMULATORS 4
#define UNROLLED _Pragma("GCC unroll 4")

struct recipe {
    unsigned element_bytes;
    int parts; /* wide vectors for one in memory */
    vector (*widen)(vector packed, int part);
    vector (*narrow)(vector packed, vector wide, int part);
    vector (*combine)(vector a, vector b);
    bool unrolled; /* worth its compile time only for the operators that training uses */
    /* The rest may be NULL. Without `reciprocal`, each source is scaled by its own scalar. */
    vector (*scale)(vector value, vector factor);
    vector (*reciprocal)(int divisor);
    vector (*divide)(vector sum, int divisor, size_t count);
};

/* What one pass over the sources covers: whole vectors, or in the tail a word or an element. */
struct stride {
    int vectors;
    size_t bytes; /* of each */
};

static inline vector widen_none(vector packed, int part)
{
    (void)part;
    return packed;
}

static inline vector narrow_none(vector packed, vector wide, int part)
{
    (void)packed, (void)part;
    return wide;
}

/* Less than a vector goes by way of a word, which stays in a register. */
WF_INLINE vector load(const char *from, size_t bytes)
{
    vector whole;
    uint64_t word = 0;
    memcpy(bytes == sizeof whole ? (void *)&whole : &word, from, bytes);
    return bytes == sizeof whole ? whole : (vector)(u64_lanes){ word };
}

WF_INLINE void store(char *to, vector value, size_t bytes)
{
    uint64_t word = ((u64_lanes)value)[0];
    memcpy(to, bytes == sizeof value ? (void *)&value : &word, bytes);
}

WF_INLINE int divisor_of(const struct wf_reduction *job)
{
    return job->divisor ? job->divisor : job->source_count;
}

WF_INLINE void take_source(struct recipe recipe, const struct wf_reduction *job, int source,
                           bool first, size_t at, struct stride stride, vector factor, vector *sums)
{
    const char *from = (const char *)job->sources[source] + at;
    if (recipe.scale && !recipe.reciprocal)
        factor = recipe.widen(repeat(job->scalars[source], recipe.element_bytes), 0);
    UNROLLED
    for (int i = 0; i < stride.vectors * recipe.parts; i++) {
        vector value = load(from + i / recipe.parts * stride.bytes, stride.bytes);
        value = recipe.widen(value, i % recipe.parts);
        if (recipe.scale)
            value = recipe.scale(value, factor);
        sums[i] = first ? value : recipe.combine(sums[i], value);
    }
}

/* Reads all sources before it writes, so a target may be one of them. */
WF_INLINE void reduce_stride(struct recipe recipe, const struct wf_reduction *job, size_t at,
                             struct stride stride, vector factor)
{
    vector sums[ACCUMULATORS], results[ACCUMULATORS] = { 0 };
    take_source(recipe, job, 0, true, at, stride, factor, sums);
    for (int source = 1; source < job->source_count; source++)
        take_source(recipe, job, source, false, at, stride, factor, sums);
    UNROLLED
    for (int i = 0; i < stride.vectors * recipe.parts; i++) {
        if (recipe.divide)
            sums[i] = recipe.divide(sums[i], divisor_of(job), stride.bytes / recipe.element_bytes);
        vector *result = &results[i / recipe.parts];
        *result = recipe.narrow(*result, sums[i], i % recipe.parts);
    }
    int target = 0;
    do {
        char *to = (char *)job->targets[target] + at;
        UNROLLED
        for (int i = 0; i < stride.vectors; i++)
            store(to + i * stride.bytes, results[i], stride.bytes);
    } while (++target < job->target_count);
}

/* AddressSanitizer would take a minute over all the copies, so there one serves every recipe. */
#ifndef __has_feature
#define __has_feature(name) 0 /* NOLINT(bugprone-reserved-identifier) */
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define SPECIALISED static __attribute__((noinline))
#else
#define SPECIALISED WF_INLINE
#endif

SPECIALISED void reduce_with(struct recipe recipe, const struct wf_reduction *reduction)
{
    const struct wf_reduction job = *reduction; /* A copy, which the stores cannot alias. */
    size_t at = 0, end = job.count * recipe.element_bytes;
    vector factor = recipe.reciprocal ? recipe.reciprocal(divisor_of(&job)) : (vector){ 0 };
    int most = recipe.unrolled ? ACCUMULATORS / recipe.parts : 1;
    for (; end - at >= most * sizeof(vector); at += most * sizeof(vector))
        reduce_stride(recipe, &job, at, (struct stride){ most, sizeof(vector) }, factor);
    for (; most > 1 && end - at >= sizeof(vector); at += sizeof(vector))
        reduce_stride(recipe, &job, at, (struct stride){ 1, sizeof(vector) }, factor);
    for (; end - at >= sizeof(uint64_t); at += sizeof(uint64_t))
        reduce_stride(recipe, &job, at, (struct stride){ 1, sizeof(uint64_t) }, factor);
    recipe.parts = 1; /* A lone element is in the first. */
    for (; recipe.element_bytes < sizeof(uint64_t) && at < end; at += recipe.element_bytes)
        reduce_stride(recipe, &job, at, (struct stride){ 1, recipe.element_bytes }, factor);
}

/* type, its family, its conversion, parts, the lanes that add it, the lanes that compare it */
#define FORMATS(X)                     \
    X(I8, INTEGER, none, 1, u8, i8)    \
    X(U8, INTEGER, none, 1, u8, u8)    \
    X(I32, INTEGER, none, 1, u32, i32) \
    X(U32, INTEGER, none, 1, u32, u32) \
    X(I64, INTEGER, none, 1, u64, i64) \
    X(U64, INTEGER, none, 1, u64, u64) \
    X(F16, FLOAT, f16, 2, f32, f32)    \
    X(F32, FLOAT, none, 1, f32, f32)   \
    X(F64, FLOAT, none, 1, f64, f64)   \
    X(BF16, FLOAT, bf16, 2, f32, f32)  \
    X(E4M3, FLOAT, e4m3, 4, f32, f32)  \
    X(E5M2, FLOAT, e5m2, 4, f32, f32)

#define INTEGER_AVERAGE(adds, compares) .divide = divide_##compares
#define FLOAT_AVERAGE(adds, compares) \
    .scale = multiply_##adds, .reciprocal = reciprocal_##adds, .unrolled = true

#define RECIPES(X, type, family, conversion, parts, adds, compares)                          \
    X(type, conversion, parts, SUM, .combine = add_##adds, .unrolled = true)                 \
    X(type, conversion, parts, PROD, .combine = multiply_##adds)                             \
    X(type, conversion, parts, MAX, .combine = max_##compares)                               \
    X(type, conversion, parts, MIN, .combine = min_##compares)                               \
    X(type, conversion, parts, AVG, .combine = add_##adds, family##_AVERAGE(adds, compares)) \
    X(type, conversion, parts, PREMUL, .combine = add_##adds, .scale = multiply_##adds)

#define LOOP(type, conversion, parts, op, ...)                                            \
    static void reduce_##type##_##op(const struct wf_reduction *reduction)                \
    {                                                                                     \
        reduce_with((struct recipe){ wf_type_bytes(WF_##type), parts, widen_##conversion, \
                                     narrow_##conversion, __VA_ARGS__ },                  \
                    reduction);                                                           \
    }
#define LOOPS(...) RECIPES(LOOP, __VA_ARGS__)
FORMATS(LOOPS)

#define ENTRY(type, conversion, parts, op, ...) [WF_##type][WF_##op] = reduce_##type##_##op,
#define ENTRIES(...) RECIPES(ENTRY, __VA_ARGS__)

WF_INLINE void reduce(const struct wf_reduction *reduction)
{
    static const wf_reduce_fn loops[WF_TYPE_COUNT][WF_OPERATOR_COUNT] = { FORMATS(ENTRIES) };
    loops[reduction->type][reduction->op](reduction);
}
