/* gpu/kernels/hardware.cuh: all that the kernels ask of the GPU, apart from proto/atomic.h. */
#pragma once
#include "base/portable.h"

#define WF_DEVICE __device__ __forceinline__
#define WF_OUTLINED static __device__ __noinline__

#define WF_KERNEL_OF(threads, name, Arguments)               \
    extern "C" __global__ void __launch_bounds__(threads, 1) \
        name(const __grid_constant__ Arguments arguments)
#define WF_KERNEL(name, Arguments) WF_KERNEL_OF(WF_MAX_THREADS, name, Arguments)

WF_INLINE uint32_t wf_thread()
{
    return threadIdx.x;
}

WF_INLINE uint32_t wf_threads()
{
    return blockDim.x;
}

WF_INLINE uint32_t wf_block()
{
    return blockIdx.x;
}

WF_INLINE uint32_t wf_blocks()
{
    return gridDim.x;
}

/* The block's shared struct. It starts uninitialised. */
template <class T> WF_INLINE T &wf_shared()
{
    __shared__ T shared;
    return shared;
}

/* A second one, which costs only the kernels that use it. */
template <class T> WF_INLINE T &wf_shared_annex()
{
    return wf_shared<T>();
}

/* Every thread of the block must come, but warps may come from different places in the code. */
WF_INLINE void wf_block_sync()
{
    asm volatile("barrier.sync 0;" ::: "memory");
}

/* A barrier that all threads reach at the same place. */
WF_INLINE bool wf_block_any(bool value)
{
    return __syncthreads_or(value);
}

/* Each of these is called by a whole warp, and orders its threads' memory accesses. */
WF_INLINE void wf_warp_sync()
{
    __syncwarp();
}

WF_INLINE uint32_t wf_warp_ballot(bool value)
{
    __syncwarp();
    return __ballot_sync(~0u, value);
}

WF_INLINE uint32_t wf_count_bits(uint32_t bits)
{
    return __popc(bits);
}

/* A word of shared memory through which warps hand over to each other. The load acquires, and the
 * other two release. */
WF_INLINE uint32_t wf_shared_load(const uint32_t *at)
{
    uint32_t value;
    asm volatile("ld.acquire.cta.shared.u32 %0, [%1];"
                 : "=r"(value)
                 : "r"((uint32_t)__cvta_generic_to_shared(at))
                 : "memory");
    return value;
}

WF_INLINE void wf_shared_store(uint32_t *at, uint32_t value)
{
    asm volatile(
        "st.release.cta.shared.u32 [%0], %1;" ::"r"((uint32_t)__cvta_generic_to_shared(at)),
        "r"(value)
        : "memory");
}

WF_INLINE void wf_shared_increment(uint32_t *at)
{
    asm volatile(
        "red.release.cta.shared.add.u32 [%0], 1;" ::"r"((uint32_t)__cvta_generic_to_shared(at))
        : "memory");
}

/* Sets a word to 1. True for the one caller that found it 0. */
WF_INLINE bool wf_claim(uint64_t *at)
{
    uint64_t before;
    asm volatile("atom.relaxed.sys.global.exch.b64 %0, [%1], 1;"
                 : "=l"(before)
                 : "l"(at)
                 : "memory");
    return before == 0;
}

/* Unlike wf_fence, it also keeps a later load behind an earlier store. */
WF_INLINE void wf_fence_in_order()
{
    asm volatile("fence.sc.sys;" ::: "memory");
}

WF_INLINE uint64_t wf_timer_ns()
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

/* A kernel that was launched early must call this before it touches memory. It returns once the
 * kernel before it on the stream has ended. */
WF_INLINE void wf_await_earlier_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* Lets the next kernel be launched early, if it asks for that. Only for a block whose peers have
 * all entered the call: before then, the next kernel's blocks could keep theirs off the GPU. */
WF_INLINE void wf_admit_next_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

#define WF_POLLS_A_LOOK 512 /* at the status page: well under a millisecond */

/* In every turn of a polling loop. A poll's own latency is pause enough on real hardware. */
WF_INLINE void wf_poll_pause()
{
}

WF_INLINE void wf_nap()
{
    __nanosleep(100000);
}

struct alignas(16) Vector {
    uint32_t words[4];
};

/* The program's buffers pass through once, and should leave the cache to the staging. */
WF_INLINE Vector wf_load_vector(const char *at, bool staged)
{
    uint4 v = staged ? __ldcg((const uint4 *)at) : __ldcs((const uint4 *)at);
    return { { v.x, v.y, v.z, v.w } };
}

WF_INLINE void wf_store_vector(char *at, Vector vector, bool staged)
{
    uint4 v = { vector.words[0], vector.words[1], vector.words[2], vector.words[3] };
    if (staged)
        __stcg((uint4 *)at, v);
    else
        __stcs((uint4 *)at, v);
}

WF_INLINE uint32_t wf_load_word(const char *at, bool staged)
{
    return staged ? __ldcg((const uint32_t *)at) : __ldcs((const uint32_t *)at);
}

WF_INLINE void wf_store_word(char *at, uint32_t word, bool staged)
{
    if (staged)
        __stcg((uint32_t *)at, word);
    else
        __stcs((uint32_t *)at, word);
}

/* Rounds by itself: never fused with an add, so the CPU gets the same bits. */
WF_INLINE float wf_multiply(float a, float b)
{
    return __fmul_rn(a, b);
}

WF_INLINE double wf_multiply(double a, double b)
{
    return __dmul_rn(a, b);
}
