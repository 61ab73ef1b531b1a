/* Stands in for src/gpu/kernels/hardware.cuh, which says what each of these means. */
#pragma once
#include <math.h>
#include <string.h>
#include <time.h>

#include "base/portable.h"
#include "proto/atomic.h"

#define WF_DEVICE inline __attribute__((always_inline))
#define WF_OUTLINED static __attribute__((noinline))

#define WF_KERNEL(name, Arguments)                                                          \
    static void name(const Arguments &arguments);                                           \
    __attribute__((constructor)) static void register_##name()                              \
    {                                                                                       \
        static constexpr kernel entry = { #name, sizeof(Arguments),                         \
                                          [](const void *at) { name(*(Arguments *)at); } }; \
        kernel_register(&entry);                                                            \
    }                                                                                       \
    static void name(const Arguments &arguments)
#define WF_KERNEL_OF(threads, name, Arguments) WF_KERNEL(name, Arguments)

WF_INLINE uint32_t wf_thread()
{
    return here.thread;
}

WF_INLINE uint32_t wf_threads()
{
    return here.threads;
}

WF_INLINE uint32_t wf_block()
{
    return here.block;
}

WF_INLINE uint32_t wf_blocks()
{
    return here.blocks;
}

template <class T> WF_INLINE T &wf_shared()
{
    static_assert(sizeof(T) <= STUB_SHARED_BYTES, "the limit on static shared memory");
    return *(T *)here.shared;
}

/* nvcc checks that the two fit together. */
template <class T> WF_INLINE T &wf_shared_annex()
{
    return ((T *)((char *)here.shared + STUB_SHARED_BYTES))[-1];
}

WF_INLINE void wf_block_sync()
{
    fiber_meet_block(0);
}

WF_INLINE bool wf_block_any(bool value)
{
    return fiber_meet_block(value);
}

WF_INLINE void wf_warp_sync()
{
    fiber_meet_warp(0);
}

WF_INLINE uint32_t wf_warp_ballot(bool value)
{
    return fiber_meet_warp((uint32_t)value << here.thread % 32);
}

WF_INLINE uint32_t wf_count_bits(uint32_t bits)
{
    return (uint32_t)__builtin_popcount(bits);
}

WF_INLINE uint32_t wf_shared_load(const uint32_t *at)
{
    return *at;
}

WF_INLINE void wf_shared_store(uint32_t *at, uint32_t value)
{
    *at = value;
}

WF_INLINE void wf_shared_increment(uint32_t *at)
{
    ++*at;
}

WF_INLINE bool wf_claim(uint64_t *at)
{
    return __atomic_exchange_n(stub_written(at, 8), 1, __ATOMIC_RELAXED) == 0;
}

WF_INLINE void wf_fence_in_order()
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

WF_INLINE uint64_t wf_timer_ns()
{
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

WF_INLINE void wf_await_earlier_kernel()
{
}

WF_INLINE void wf_admit_next_kernel()
{
}

/* A poll may give up the processor here, and a wait that does not look for 0.6 s counts as over. */
#define WF_POLLS_A_LOOK 8

WF_INLINE void wf_poll_pause()
{
    fiber_pause();
}

WF_INLINE void wf_nap()
{
    fiber_pause();
}

struct alignas(16) Vector {
    uint32_t words[4];
};

WF_INLINE Vector wf_load_vector(const char *at, bool)
{
    return *(const Vector *)stub_read(at, sizeof(Vector));
}

WF_INLINE void wf_store_vector(char *at, Vector vector, bool)
{
    *(Vector *)stub_written(at, sizeof vector) = vector;
}

WF_INLINE uint32_t wf_load_word(const char *at, bool)
{
    return *(const uint32_t *)stub_read(at, sizeof(uint32_t));
}

WF_INLINE void wf_store_word(char *at, uint32_t word, bool)
{
    *(uint32_t *)stub_written(at, sizeof word) = word;
}

template <class T> WF_INLINE T wf_multiply(T a, T b)
{
    return a * b;
}

/* Unlike the C library's, a GPU's fmin and fmax skip a signalling NaN too, and put -0 below +0. */
template <class T> WF_INLINE T stub_extreme(T a, T b, bool largest)
{
    if (isnan(a) || isnan(b))
        return isnan(a) ? b : a;
    bool b_is_larger = a == b ? signbit(a) : b > a;
    return b_is_larger == largest ? b : a;
}
#define fmax(a, b) stub_extreme(a, b, true)
#define fmin(a, b) stub_extreme(a, b, false)
