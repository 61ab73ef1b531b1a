/* Stands in for weft/device/hardware.h, which says what each of these means. */
#pragma once
#include <time.h>
#include <weft/device/atomic.h>

#define WEFT_GPU inline
#define WEFT_ANYWHERE inline
#define WEFT_OUTLINED inline
#define WEFT_HAS_MULTIMEM 1

namespace weft
{

inline uint32_t thread_index()
{
    return stub_here()->thread;
}

inline uint32_t thread_count()
{
    return stub_here()->threads;
}

inline uint32_t block_index()
{
    return stub_here()->block;
}

inline uint32_t lane_index()
{
    return thread_index() % 32;
}

/* A GPU may part the lanes at any time, too. */
inline uint32_t active_lanes()
{
    return 1u << lane_index();
}

inline int count_bits(uint32_t bits)
{
    return __builtin_popcount(bits);
}

inline int lowest_bit(uint32_t bits)
{
    return __builtin_ffs((int)bits) - 1;
}

inline void sync_lanes(uint32_t mask)
{
    stub_meet_lanes(mask, 0);
}

inline uint32_t ballot(uint32_t mask, bool value)
{
    return (uint32_t)stub_meet_lanes(mask, (uint32_t)value << lane_index());
}

inline uint64_t shuffle(uint32_t mask, uint64_t value, int lane)
{
    return stub_meet_lanes(mask, (int)lane_index() == lane ? value : 0);
}

inline void sync_block()
{
    stub_meet_warps(0, thread_count(), 0);
}

inline void sync_warps(int barrier, int threads)
{
    stub_meet_warps((unsigned)barrier, (unsigned)threads, 0);
}

template <class T> T &scratch()
{
    static const char key = 0;
    return *(T *)stub_shared(&key, sizeof(T));
}

inline bool is_private(const void *at)
{
    const uintptr_t reach = 32 << 10; /* of a fiber's stack */
    return (uintptr_t)at - (uintptr_t)__builtin_frame_address(0) + reach < 2 * reach;
}

inline bool is_global(const void *at)
{
    return (uintptr_t)at - (uintptr_t)stub_here()->shared >= STUB_SHARED_BYTES && !is_private(at);
}

inline uint64_t timer_ns()
{
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#define WEFT_AFAR(...) (__VA_ARGS__)

inline void pause()
{
    stub_pause();
}

inline void nap(uint32_t)
{
    stub_pause();
}

template <class T> T constant(const T &field)
{
    return *stub_reached(&field, false);
}

inline uint64_t load_early(const void *at)
{
    uint64_t value;
    __builtin_memcpy(&value, at, sizeof value);
    return value;
}

inline uint32_t load_word(const uint32_t *at, bool)
{
    return __atomic_load_n(stub_reached(at, false), __ATOMIC_ACQUIRE);
}

inline void store_word(uint32_t *at, uint32_t value, bool)
{
    __atomic_store_n(stub_reached(at, true), value, __ATOMIC_RELEASE);
}

struct alignas(16) Pair {
    uint64_t low, high;
};

inline Pair load_pair(const Pair *at)
{
    return { weft_load_relaxed(&stub_reached(at, false)->low), weft_load_relaxed(&at->high) };
}

inline void store_pair(Pair *at, Pair pair)
{
    weft_store_relaxed(&stub_reached(at, true)->low, pair.low);
    weft_store_relaxed(&at->high, pair.high);
}

inline void multimem_increment(uint32_t *at)
{
    void *members[8];
    for (int i = stub_multicast_members(at, members); i-- > 0;)
        __atomic_fetch_add((uint32_t *)members[i], 1, __ATOMIC_RELEASE);
}

inline void multimem_store_pair(Pair *at, Pair pair)
{
    void *members[8];
    for (int i = stub_multicast_members(at, members); i-- > 0;) {
        __atomic_store_n(&((Pair *)members[i])->low, pair.low, __ATOMIC_RELAXED);
        __atomic_store_n(&((Pair *)members[i])->high, pair.high, __ATOMIC_RELAXED);
    }
}

inline void fence_aliases()
{
}

} // namespace weft
