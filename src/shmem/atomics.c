/* shmem/atomics.c: the processor's own atomics, on mapped PEs. */
#include "shmem/atomics.h"

#include "shmem/reach.h"

/* Applies a builtin of the form (pointer, value, order) to `target`, at the word's width. */
#define APPLY(builtin, order)                                                 \
    (bytes == sizeof(uint64_t) ? builtin((uint64_t *)target.at, value, order) \
                               : builtin((uint32_t *)target.at, (uint32_t)value, order))

/* Gives `result`, so that it can be the caller's last act. */
__attribute__((noinline)) static uint64_t ring(uint64_t result, uint64_t place, int pe,
                                               unsigned bytes)
{
    wf_target_ring((struct wf_target){ .place = place, .pe = pe }, bytes);
    return result;
}

/* Each operation is compiled twice: for the usual case, and apart from that for all others.
 * `action` may set `old`, and `give` is `return` if the caller wants that. */
#define DEFINE(Result, give, name, action)                                                         \
    WF_INLINE uint64_t apply_##name(struct wf_target target, unsigned bytes, uint64_t value)       \
    {                                                                                              \
        uint64_t old = 0;                                                                          \
        action;                                                                                    \
        return wf_target_may_sleep(target) ? ring(old, target.place, target.pe, bytes) : old;      \
    }                                                                                              \
    __attribute__((noinline)) static uint64_t reach_and_##name(                                    \
        const char *call, const void *context, void *word, unsigned bytes, uint64_t value, int pe) \
    {                                                                                              \
        return apply_##name(wf_reach_word(call, context, word, bytes, pe, WF_WRITES), bytes,       \
                            value);                                                                \
    }                                                                                              \
    Result wf_atomic_##name(const char *call, const void *context, void *word, unsigned bytes,     \
                            uint64_t value, int pe)                                                \
    {                                                                                              \
        struct wf_target target;                                                                   \
        give wf_reach_word_quickly(context, word, bytes, pe, &target)                              \
            ? apply_##name(target, bytes, value)                                                   \
            : reach_and_##name(call, context, word, bytes, value, pe);                             \
    }

#define DEFINE_PLAIN(name, builtin, order) DEFINE(void, , name, APPLY(builtin, order))
#define DEFINE_FETCHING(name, builtin) \
    DEFINE(uint64_t, return, name, old = APPLY(builtin, __ATOMIC_ACQ_REL))

#define DEFINE_UPDATE(op)                                   \
    DEFINE_PLAIN(op, __atomic_fetch_##op, __ATOMIC_RELEASE) \
    DEFINE_FETCHING(fetch_##op, __atomic_fetch_##op)

WF_ATOMIC_UPDATES(DEFINE_UPDATE)
DEFINE_PLAIN(set, __atomic_store_n, __ATOMIC_RELEASE)
DEFINE_FETCHING(swap, __atomic_exchange_n)

uint64_t wf_atomic_fetch(const char *call, const void *context, const void *word, unsigned bytes,
                         int pe)
{
    const char *at = wf_reach_word(call, context, word, bytes, pe, WF_READS).at;
    return bytes == sizeof(uint64_t) ? __atomic_load_n((const uint64_t *)at, __ATOMIC_ACQUIRE)
                                     : __atomic_load_n((const uint32_t *)at, __ATOMIC_ACQUIRE);
}

uint64_t wf_atomic_compare_swap(const char *call, const void *context, void *word, unsigned bytes,
                                uint64_t expected, uint64_t value, int pe)
{
    struct wf_target target = wf_reach_word(call, context, word, bytes, pe, WF_WRITES);
    uint32_t narrow = (uint32_t)expected;
    bool wide = bytes == sizeof(uint64_t);
    if (wide ? __atomic_compare_exchange_n((uint64_t *)target.at, &expected, value, false,
                                           __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)
             : __atomic_compare_exchange_n((uint32_t *)target.at, &narrow, (uint32_t)value, false,
                                           __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        wf_target_ring(target, bytes);
    return wide ? expected : narrow;
}
