/* gpu/kernels/multimem.cuh: the instructions for multicast addresses, which take no others. */
#pragma once
#include "base/types.h"
#include "gpu/kernels/hardware.cuh"

/* Sums of 16-bit floats in float32 came with CUDA 12.2. */
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1202
#define WF_HAS_MULTIMEM 1

#define WF_LOAD_REDUCE(types)                                                                     \
    asm volatile("multimem.ld_reduce.relaxed.sys.global.add." types " {%0, %1, %2, %3}, [%4];"    \
                 : "=r"(sum.words[0]), "=r"(sum.words[1]), "=r"(sum.words[2]), "=r"(sum.words[3]) \
                 : "l"(at)                                                                        \
                 : "memory")

/* The sum over all GPUs, in an order of the switch's choosing. It is taken in float32, and rounded
 * once. */
template <int Type> WF_INLINE Vector wf_multicast_sum(const char *at)
{
    static_assert(Type == WF_F32 || Type == WF_BF16 || Type == WF_F16, "what has an instruction");
    Vector sum;
    if constexpr (Type == WF_F32)
        WF_LOAD_REDUCE("v4.f32");
    else if constexpr (Type == WF_BF16)
        WF_LOAD_REDUCE("acc::f32.v4.bf16x2");
    else
        WF_LOAD_REDUCE("acc::f32.v4.f16x2");
    return sum;
}

/* To all GPUs. Only floats come in vectors, and their bits pass unchanged. */
WF_INLINE void wf_multicast_store(char *at, Vector vector)
{
    asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(at),
                 "r"(vector.words[0]), "r"(vector.words[1]), "r"(vector.words[2]),
                 "r"(vector.words[3])
                 : "memory");
}

/* Other ordering does not hold between a multicast address and those that it stands for, unless
 * one of these lies on the way from the earlier access to the later one. */
WF_INLINE void wf_fence_aliases()
{
    asm volatile("fence.proxy.alias;" ::: "memory");
}

#endif
