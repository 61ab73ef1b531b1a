/* cpu/reduce.c: choosing the instructions for reductions. */
#include "cpu/reduce.h"

#include "cpu/reduce_levels.h"

#ifdef __x86_64__
#include <cpuid.h>

/* Clang's __builtin_cpu_supports does not know this one. */
static bool has_f16c(void)
{
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_F16C;
}

static enum wf_simd_choice widest(void)
{
    __builtin_cpu_init(); /* We may be called from another library's constructor. */
    if (!__builtin_cpu_supports("avx2") || !has_f16c())
        return WF_SIMD_NONE;
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return avx512 ? WF_SIMD_AVX512 : WF_SIMD_AVX2;
}
#else
static enum wf_simd_choice widest(void)
{
    return WF_SIMD_NONE;
}
#endif

enum wf_simd_choice wf_reduce_simd(enum wf_simd_choice limit)
{
    enum wf_simd_choice available = widest();
    return limit == WF_SIMD_AUTO || limit > available ? available : limit;
}

wf_reduce_fn wf_reduce_select(enum wf_simd_choice limit)
{
    static const wf_reduce_fn levels[] = {
        [WF_SIMD_NONE] = wf_reduce_portable,
#ifdef __x86_64__
        [WF_SIMD_AVX2] = wf_reduce_avx2,
        [WF_SIMD_AVX512] = wf_reduce_avx512,
#endif
    };
    return levels[wf_reduce_simd(limit)];
}
