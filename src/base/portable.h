/* base/portable.h: what lets one header compile as host C11 and as CUDA C++. */
#pragma once
#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define WF_INLINE static __device__ __forceinline__
#else
#define WF_INLINE static inline __attribute__((always_inline))
#endif

#define WF_KIB ((uint64_t)1 << 10)
#define WF_MIB ((uint64_t)1 << 20)
#define WF_GIB ((uint64_t)1 << 30)
#define WF_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

WF_INLINE uint64_t wf_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

WF_INLINE uint64_t wf_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

WF_INLINE uint64_t wf_clamp(uint64_t value, uint64_t low, uint64_t high)
{
    return wf_max(low, wf_min(value, high));
}

WF_INLINE uint64_t wf_div_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit;
}

WF_INLINE uint64_t wf_round_up(uint64_t value, uint64_t unit)
{
    return wf_div_up(value, unit) * unit;
}
