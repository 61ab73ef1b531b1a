/* proto/atomic.h: the memory orders that the protocols use, named once for the host and the device.
 *
 * Every word that another rank or the host touches goes through these. On the device they have
 * system scope, because the other side may be another GPU. */
#pragma once
#include "base/portable.h"

/* Two words that travel in one access. Only each word by itself is atomic. */
struct wf_pair {
    uint64_t low, high;
};

#ifdef __CUDACC__

WF_INLINE uint64_t wf_load_relaxed(const uint64_t *at)
{
    uint64_t value;
    asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
    return value;
}

WF_INLINE uint64_t wf_load_acquire(const uint64_t *at)
{
    uint64_t value;
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
    return value;
}

WF_INLINE void wf_store_relaxed(uint64_t *at, uint64_t value)
{
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

/* Relaxed, and gives the value before. On the device the word must not be in host memory. */
WF_INLINE uint64_t wf_fetch_increment(uint64_t *at)
{
    uint64_t before;
    asm volatile("atom.relaxed.sys.global.add.u64 %0, [%1], 1;"
                 : "=l"(before)
                 : "l"(at)
                 : "memory");
    return before;
}

WF_INLINE void wf_fence(void)
{
    asm volatile("fence.acq_rel.sys;" ::: "memory");
}

/* Releases what came before the last wf_publish_begin, so one fence serves many flags. */
WF_INLINE void wf_publish_begin(void)
{
    wf_fence();
}

WF_INLINE void wf_publish(uint64_t *at, uint64_t value)
{
    wf_store_relaxed(at, value);
}

/* `at` is aligned to 16 bytes. On the device a pair orders nothing but itself. */
WF_INLINE struct wf_pair wf_load_pair(const uint64_t *at)
{
    struct wf_pair pair;
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(pair.low), "=l"(pair.high)
                 : "l"(at)
                 : "memory");
    return pair;
}

WF_INLINE void wf_store_pair(uint64_t *at, uint64_t low, uint64_t high)
{
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(at), "l"(low), "l"(high)
                 : "memory");
}

#else

WF_INLINE uint64_t wf_load_relaxed(const uint64_t *at)
{
    return __atomic_load_n(at, __ATOMIC_RELAXED);
}

WF_INLINE uint64_t wf_load_acquire(const uint64_t *at)
{
    return __atomic_load_n(at, __ATOMIC_ACQUIRE);
}

WF_INLINE void wf_store_relaxed(uint64_t *at, uint64_t value)
{
    __atomic_store_n(at, value, __ATOMIC_RELAXED);
}

WF_INLINE uint64_t wf_fetch_increment(uint64_t *at)
{
    return __atomic_fetch_add(at, 1, __ATOMIC_RELAXED);
}

WF_INLINE void wf_fence(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

/* On the host each store releases by itself, which is as cheap and is what TSan can follow. */
WF_INLINE void wf_publish_begin(void)
{
}

WF_INLINE void wf_publish(uint64_t *at, uint64_t value)
{
    __atomic_store_n(at, value, __ATOMIC_RELEASE);
}

/* On the host a pair also acquires and releases, so a header can vouch for the bytes behind it. */
WF_INLINE struct wf_pair wf_load_pair(const uint64_t *at)
{
    struct wf_pair pair;
    pair.low = wf_load_acquire(at);
    pair.high = wf_load_acquire(at + 1);
    return pair;
}

WF_INLINE void wf_store_pair(uint64_t *at, uint64_t low, uint64_t high)
{
    wf_publish(at, low);
    wf_publish(at + 1, high);
}

#endif
