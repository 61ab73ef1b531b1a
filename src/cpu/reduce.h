/* cpu/reduce.h: element-wise reductions on host memory.
 *
 * The arithmetic, which the GPU kernels share:
 * - Sources are combined in the order given, starting from the first.
 * - float16, bfloat16 and fp8 are widened to float32, combined, and rounded once to nearest even.
 *   fp8 saturates to its largest finite value (infinities too), and keeps NaN.
 * - Integers wrap. Their avg is the wrapped sum divided by the number of sources, toward zero.
 * - Float avg multiplies each input by 1/sources (rounded to the wide type) and adds. premulsum
 *   does the same with each source's own scalar. The product is rounded before the add: no FMA.
 * - Float min and max return the operand that is not NaN, and put -0 below +0. */
#pragma once
#include "base/settings.h"
#include "base/types.h"

struct wf_reduction {
    enum wf_type type;
    enum wf_operator op;
    const void *const *sources; /* at least one */
    int source_count;
    void *const *targets; /* at least one; each gets the whole result */
    int target_count;
    const uint64_t *scalars; /* WF_PREMUL only: one for each source, an element in the low bytes */
    size_t count;
    int divisor; /* WF_AVG only: stands for the number of sources, unless it is 0 */
};

/* Pointers need only element alignment. A target may be the very same range as a source; ranges do
 * not overlap otherwise. Thread-safe. Every choice of instructions gives the same bits, NaN
 * payloads aside. */
typedef void (*wf_reduce_fn)(const struct wf_reduction *reduction);

/* The widest choice that this CPU has and `limit` allows. Never WF_SIMD_AUTO. */
enum wf_simd_choice wf_reduce_simd(enum wf_simd_choice limit);

/* The reduction that uses wf_reduce_simd(limit). */
wf_reduce_fn wf_reduce_select(enum wf_simd_choice limit);
