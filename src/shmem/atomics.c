/* shmem/atomics.c: the processor's own atomics on mapped PEs, and requests for them to the others.
 */
#include "shmem/atomics.h"

#include "shmem/courier.h"
#include "shmem/reach.h"

#define DEFINE_APPLY(T)                                                                \
    WF_INLINE uint64_t apply_to_##T(T *at, unsigned op, T value, T expected)           \
    {                                                                                  \
        switch (op) {                                                                  \
        case WF_ATOMIC_swap:                                                           \
            return __atomic_exchange_n(at, value, __ATOMIC_ACQ_REL);                   \
        case WF_ATOMIC_compare_swap:                                                   \
            __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_ACQ_REL, \
                                        __ATOMIC_ACQUIRE);                             \
            return expected;                                                           \
        case WF_ATOMIC_fetch_add:                                                      \
            return __atomic_fetch_add(at, value, __ATOMIC_ACQ_REL);                    \
        case WF_ATOMIC_fetch_and:                                                      \
            return __atomic_fetch_and(at, value, __ATOMIC_ACQ_REL);                    \
        case WF_ATOMIC_fetch_or:                                                       \
            return __atomic_fetch_or(at, value, __ATOMIC_ACQ_REL);                     \
        case WF_ATOMIC_fetch_xor:                                                      \
            return __atomic_fetch_xor(at, value, __ATOMIC_ACQ_REL);                    \
        default:                                                                       \
            return __atomic_load_n(at, __ATOMIC_ACQUIRE);                              \
        }                                                                              \
    }
DEFINE_APPLY(uint16_t)
DEFINE_APPLY(uint32_t)
DEFINE_APPLY(uint64_t)

/* With a constant `op`, this is one instruction for each width. */
WF_INLINE uint64_t apply(void *at, unsigned op, unsigned bytes, uint64_t value, uint64_t expected)
{
    return bytes == sizeof(uint64_t)
               ? apply_to_uint64_t(at, op, value, expected)
               : apply_to_uint32_t(at, op, (uint32_t)value, (uint32_t)expected);
}

uint64_t wf_atomic_apply(void *at, struct wf_atomic atomic)
{
    if (atomic.bytes == sizeof(uint16_t))
        return apply_to_uint16_t(at, atomic.op, (uint16_t)atomic.value, (uint16_t)atomic.expected);
    return apply(at, atomic.op, atomic.bytes, atomic.value, atomic.expected);
}

/* `fetched` may be NULL. Gives the ticket for it, or 0 if it is there already. */
static uint64_t start(const char *call, struct wf_target target, struct wf_atomic atomic,
                      void *fetched, enum wf_haste haste)
{
    if (!target.at) {
        struct wf_request request = { .kind = fetched ? WF_REQUEST_FETCH : WF_REQUEST_UPDATE,
                                      .op = (uint8_t)atomic.op,
                                      .bytes = atomic.bytes,
                                      .place = target.place,
                                      .operand = atomic.value,
                                      .expected = atomic.expected };
        return wf_courier_send(call, target.pe, &request, (struct wf_local){ fetched, 1 }, haste);
    }
    uint64_t old = wf_atomic_apply(target.at, atomic);
    if (fetched)
        wf_word_write(fetched, old, atomic.bytes);
    if (atomic.op != WF_ATOMIC_fetch)
        wf_target_ring(target, atomic.bytes);
    return 0;
}

static struct wf_target reach(const char *call, const void *context, const void *word,
                              struct wf_atomic atomic, int pe)
{
    return wf_reach_word(call, context, word, atomic.bytes, pe,
                         atomic.op == WF_ATOMIC_fetch ? WF_READS : WF_WRITES);
}

uint64_t wf_atomic_run(const char *call, const void *context, const void *word,
                       struct wf_atomic atomic, int pe)
{
    struct wf_target target = reach(call, context, word, atomic, pe);
    union {
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
    } old = { .u64 = 0 };
    uint64_t ticket = start(call, target, atomic, &old, WF_AT_ONCE);
    if (ticket)
        wf_courier_await_reply(call, target.pe, ticket);
    return atomic.bytes == sizeof old.u64   ? old.u64
           : atomic.bytes == sizeof old.u32 ? old.u32
                                            : old.u16;
}

void wf_atomic_start(const char *call, const void *context, const void *word,
                     struct wf_atomic atomic, void *fetched, int pe)
{
    start(call, reach(call, context, word, atomic, pe), atomic, fetched,
          fetched ? WF_LATER : WF_AT_ONCE);
}

/* Each operation has a function for the usual case, which leaves all others to one with the same
 * arguments. `action` works on `at` and may set `old`; `give` is `return` if the caller wants that.
 */
#define DEFINE_WIDTH(Result, give, name, width, action, otherwise)                             \
    __attribute__((noinline)) static Result reach_and_##name##_##width(                        \
        void *word, uint64_t value, int pe, const void *context, const char *call)             \
    {                                                                                          \
        const unsigned bytes = width;                                                          \
        give otherwise;                                                                        \
    }                                                                                          \
    WF_INLINE uint64_t apply_##name##_##width(char *at, void *word, uint64_t value, int pe)    \
    {                                                                                          \
        const unsigned bytes = width;                                                          \
        const uint32_t *doorbell = wf_pe_doorbell(pe);                                         \
        uint64_t old = 0;                                                                      \
        action;                                                                                \
        return wf_may_sleep(doorbell) ? wf_word_ring(word, old, pe, bytes) : old;              \
    }                                                                                          \
    Result wf_atomic_##name##_##width(void *word, uint64_t value, int pe, const void *context, \
                                      const char *call)                                        \
    {                                                                                          \
        char *at = wf_reach_word_quickly(context, word, width, pe);                            \
        give at ? (Result)apply_##name##_##width(at, word, value, pe)                          \
                : reach_and_##name##_##width(word, value, pe, context, call);                  \
    }
#define DEFINE(Result, give, name, ...)              \
    DEFINE_WIDTH(Result, give, name, 4, __VA_ARGS__) \
    DEFINE_WIDTH(Result, give, name, 8, __VA_ARGS__)

static void update(const char *call, const void *context, void *word, struct wf_atomic atomic,
                   int pe)
{
    start(call, reach(call, context, word, atomic, pe), atomic, NULL, WF_SOON);
}

#define ATOMIC(op) ((struct wf_atomic){ WF_ATOMIC_##op, bytes, value, 0 })
#define DEFINE_PLAIN(name, op, action) \
    DEFINE(void, , name, action, update(call, context, word, ATOMIC(op), pe))
#define DEFINE_FETCHING(op)                                                        \
    DEFINE(uint64_t, return, op, old = apply(at, WF_ATOMIC_##op, bytes, value, 0), \
           wf_atomic_run(call, context, word, ATOMIC(op), pe))

#define DEFINE_UPDATE(op)                                                          \
    DEFINE_PLAIN(op, fetch_##op, apply(at, WF_ATOMIC_fetch_##op, bytes, value, 0)) \
    DEFINE_FETCHING(fetch_##op)

WF_ATOMIC_UPDATES(DEFINE_UPDATE)
DEFINE_FETCHING(swap)
DEFINE_PLAIN(set, swap,
             bytes == sizeof(uint64_t)
                 ? __atomic_store_n((uint64_t *)at, value, __ATOMIC_RELEASE)
                 : __atomic_store_n((uint32_t *)at, (uint32_t)value, __ATOMIC_RELEASE))

uint64_t wf_atomic_fetch(const char *call, const void *context, const void *word, unsigned bytes,
                         int pe)
{
    struct wf_target target = wf_reach_word(call, context, word, bytes, pe, WF_READS);
    if (target.at)
        return apply(target.at, WF_ATOMIC_fetch, bytes, 0, 0);
    return wf_atomic_run(call, context, word, (struct wf_atomic){ WF_ATOMIC_fetch, bytes, 0, 0 },
                         pe);
}

uint64_t wf_atomic_compare_swap(const char *call, const void *context, void *word, unsigned bytes,
                                uint64_t expected, uint64_t value, int pe)
{
    struct wf_target target = wf_reach_word(call, context, word, bytes, pe, WF_WRITES);
    if (!target.at)
        return wf_atomic_run(call, context, word,
                             (struct wf_atomic){ WF_ATOMIC_compare_swap, bytes, value, expected },
                             pe);
    uint64_t old = apply(target.at, WF_ATOMIC_compare_swap, bytes, value, expected);
    if (old == (bytes == sizeof(uint64_t) ? expected : (uint32_t)expected))
        wf_target_ring(target, bytes);
    return old;
}
