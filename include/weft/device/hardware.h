/* weft/device/hardware.h: all that the device headers ask of the GPU, apart from atomic.h.
 *
 * Blocks have one dimension. WEFT_GPU is defined wherever device code can be compiled. */
#pragma once
#include <weft/device/atomic.h>

#ifdef __CUDACC__

#define WEFT_GPU __device__ __forceinline__
#define WEFT_ANYWHERE __host__ __device__ __forceinline__

/* Relocatable code compiles a function once, and refuses a kernel whose launch bounds leave it
 * fewer registers than that has. */
#if defined(__CUDACC_RDC__) && defined(__local_maxnreg__)
#define WEFT_OUTLINED inline __device__ __noinline__ __local_maxnreg__(32)
#else
#define WEFT_OUTLINED inline __device__ __noinline__
#endif

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define WEFT_HAS_MULTIMEM 1
#define WEFT_IF_MULTIMEM(...) __VA_ARGS__
#else
#define WEFT_HAS_MULTIMEM 0
#define WEFT_IF_MULTIMEM(...)
#endif

namespace weft
{

WEFT_GPU uint32_t thread_index()
{
    return threadIdx.x;
}

WEFT_GPU uint32_t thread_count()
{
    return blockDim.x;
}

WEFT_GPU uint32_t block_index()
{
    return blockIdx.x;
}

WEFT_GPU uint32_t lane_index()
{
    uint32_t lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

WEFT_GPU uint32_t active_lanes()
{
    return __activemask();
}

WEFT_GPU int count_bits(uint32_t bits)
{
    return __popc(bits);
}

WEFT_GPU int lowest_bit(uint32_t bits)
{
    return __ffs(bits) - 1;
}

WEFT_GPU void sync_lanes(uint32_t mask)
{
    __syncwarp(mask);
}

/* These two order no memory. */
WEFT_GPU uint32_t ballot(uint32_t mask, bool value)
{
    return __ballot_sync(mask, value);
}

WEFT_GPU uint64_t shuffle(uint32_t mask, uint64_t value, int lane)
{
    return __shfl_sync(mask, (unsigned long long)value, lane);
}

WEFT_GPU void sync_block()
{
    __syncthreads();
}

WEFT_GPU void sync_warps(int barrier, int threads)
{
    asm volatile("barrier.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/* Shared memory, which costs only the kernels that call this. */
template <class T> WEFT_GPU T &scratch()
{
    __shared__ T shared;
    return shared;
}

/* Whether other blocks can reach it: it is neither shared memory nor the stack. */
WEFT_GPU bool is_global(const void *at)
{
    return __isGlobal(at);
}

/* Whether no other thread can. The compiler usually knows. */
WEFT_GPU bool is_private(const void *at)
{
    return __isLocal(at);
}

WEFT_GPU uint64_t timer_ns()
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

/* For a call: WEFT_AFAR(function)(arguments). A function whose address is in memory saves the
 * registers that it needs. Otherwise they would add to the caller's, and a block of 512 threads
 * would no longer fit. That memory belongs to a function, so both go if no kernel calls it. In
 * relocatable code, every function saves its registers anyway.
 *
 * The call itself must stay direct. If a call through a pointer leads to another, ptxas takes that
 * for recursion, and reserves no stack for either. Version 13.0 may also emit a jump to nowhere. */
template <class Function, Function *function> WEFT_GPU void expose()
{
#ifndef __CUDACC_RDC__
    static __constant__ Function *slot = function;
    asm volatile("" ::"l"(&slot));
#endif
}
#define WEFT_AFAR(...) (weft::expose<decltype(__VA_ARGS__), __VA_ARGS__>(), __VA_ARGS__)

/* Between two polls. */
WEFT_GPU void pause()
{
}

WEFT_GPU void nap(uint32_t ns)
{
    __nanosleep(ns);
}

/* For a field that stays as it is while kernels may use it, so that the load can be cached. */
template <class T> WEFT_GPU T constant(const T &field)
{
    return __ldg(&field);
}

template <class T> WEFT_GPU T *constant(T *const &field)
{
    return (T *)__ldg((const unsigned long long *)&field);
}

/* A plain load that the compiler does not put off until its value is needed. */
WEFT_GPU uint64_t load_early(const void *at)
{
    uint64_t value;
    asm volatile("ld.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
    return value;
}

WEFT_GPU uint32_t load_word(const uint32_t *at, bool acquire)
{
    uint32_t value;
    if (acquire)
        asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
    else
        asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
    return value;
}

WEFT_GPU void store_word(uint32_t *at, uint32_t value, bool release)
{
    if (release)
        asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
    else
        asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}

/* Two words in one relaxed access, of which only each by itself is atomic. */
struct alignas(16) Pair {
    uint64_t low, high;
};

WEFT_GPU Pair constant(const Pair &field)
{
    const ulonglong2 words = __ldg((const ulonglong2 *)&field);
    return { words.x, words.y };
}

WEFT_GPU Pair load_pair(const Pair *at)
{
    Pair pair;
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(pair.low), "=l"(pair.high)
                 : "l"(at)
                 : "memory");
    return pair;
}

WEFT_GPU void store_pair(Pair *at, Pair pair)
{
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(at), "l"(pair.low),
                 "l"(pair.high)
                 : "memory");
}

/* The rest needs WEFT_HAS_MULTIMEM, and is relaxed. */

WEFT_GPU void multimem_increment(uint32_t *at)
{
    WEFT_IF_MULTIMEM(asm volatile("multimem.red.relaxed.sys.global.add.u32 [%0], 1;" ::"l"(at)
                                  : "memory");)
}

/* As two words: the vector forms are atomic only for each 32 bits. */
WEFT_GPU void multimem_store_pair(Pair *at, Pair pair)
{
    WEFT_IF_MULTIMEM(asm volatile("multimem.st.relaxed.sys.global.u64 [%0], %1;\n"
                                  "multimem.st.relaxed.sys.global.u64 [%0 + 8], %2;" ::"l"(at),
                                  "l"(pair.low), "l"(pair.high)
                                  : "memory");)
}

/* Orders accesses to one place through its multicast address and its plain one. */
WEFT_GPU void fence_aliases()
{
    WEFT_IF_MULTIMEM(asm volatile("fence.proxy.alias;" ::: "memory");)
}

} // namespace weft

#else
#define WEFT_ANYWHERE inline
#endif
