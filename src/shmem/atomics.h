/* shmem/atomics.h: atomic operations on a symmetric word of 4 or 8 `bytes`. Values are its bits.
 *
 * Those that read acquire, and those that write release. */
#pragma once
#include "base/portable.h"

#define WF_ATOMIC_UPDATES(X) X(add) X(and) X(or) X(xor)

/* There is a function for each width. Its arguments start as the program's do, so they stay in
 * their registers. */
#define WF_DECLARE_ATOMIC(Result, name)                                                    \
    Result wf_atomic_##name##_4(void *word, uint64_t value, int pe, const void *context,   \
                                const char *call);                                         \
    Result wf_atomic_##name##_8(void *word, uint64_t value, int pe, const void *context,   \
                                const char *call);                                         \
    WF_INLINE Result wf_atomic_##name(const char *call, const void *context, void *word,   \
                                      unsigned bytes, uint64_t value, int pe)              \
    {                                                                                      \
        return (bytes == 4 ? wf_atomic_##name##_4 : wf_atomic_##name##_8)(word, value, pe, \
                                                                          context, call);  \
    }

/* The fetching forms return what the word held. The others can be faster. */
#define WF_DECLARE_UPDATE(op) WF_DECLARE_ATOMIC(void, op) WF_DECLARE_ATOMIC(uint64_t, fetch_##op)
WF_ATOMIC_UPDATES(WF_DECLARE_UPDATE)
WF_DECLARE_ATOMIC(void, set)
WF_DECLARE_ATOMIC(uint64_t, swap)

uint64_t wf_atomic_fetch(const char *call, const void *context, const void *word, unsigned bytes,
                         int pe);
uint64_t wf_atomic_compare_swap(const char *call, const void *context, void *word, unsigned bytes,
                                uint64_t expected, uint64_t value, int pe);

/* In lower case, so that a table can paste both a function's name and these. */
enum wf_atomic_op {
    WF_ATOMIC_fetch,
    WF_ATOMIC_swap,
    WF_ATOMIC_compare_swap,
    WF_ATOMIC_fetch_add,
    WF_ATOMIC_fetch_and,
    WF_ATOMIC_fetch_or,
    WF_ATOMIC_fetch_xor,
    WF_ATOMIC_OP_COUNT
};

/* Any of them as data. Its word may also have 2 bytes. */
struct wf_atomic {
    unsigned op, bytes;
    uint64_t value, expected;
};

/* On an aligned word that is mapped. Gives what it held. */
uint64_t wf_atomic_apply(void *at, struct wf_atomic atomic);

/* On any PE. The first gives what the word held. The second puts that in *fetched by the next
 * quiet; with NULL it is sent at once, as a signal should be. */
uint64_t wf_atomic_run(const char *call, const void *context, const void *word,
                       struct wf_atomic atomic, int pe);
void wf_atomic_start(const char *call, const void *context, const void *word,
                     struct wf_atomic atomic, void *fetched, int pe);

/* Stores the low 1, 2, 4 or 8 `bytes` of `bits` in one access. */
WF_INLINE void wf_word_write(void *to, uint64_t bits, unsigned bytes)
{
    if (bytes == sizeof(uint64_t))
        __builtin_memcpy(to, &bits, sizeof(uint64_t));
    else if (bytes == sizeof(uint32_t))
        __builtin_memcpy(to, &(uint32_t){ (uint32_t)bits }, sizeof(uint32_t));
    else if (bytes == sizeof(uint16_t))
        __builtin_memcpy(to, &(uint16_t){ (uint16_t)bits }, sizeof(uint16_t));
    else
        *(uint8_t *)to = (uint8_t)bits;
}
