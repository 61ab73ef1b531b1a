/* shmem/atomics.h: atomic operations on a symmetric word of 4 or 8 `bytes`. Values are its bits.
 *
 * Those that read acquire, and those that write release. */
#pragma once
#include "base/portable.h"

#define WF_ATOMIC_UPDATES(X) X(add) X(and) X(or) X(xor)

/* The fetching forms return what the word held. The others can be faster. */
#define WF_DECLARE_UPDATE(op)                                                              \
    void wf_atomic_##op(const char *call, const void *context, void *word, unsigned bytes, \
                        uint64_t value, int pe);                                           \
    uint64_t wf_atomic_fetch_##op(const char *call, const void *context, void *word,       \
                                  unsigned bytes, uint64_t value, int pe);
WF_ATOMIC_UPDATES(WF_DECLARE_UPDATE)

uint64_t wf_atomic_fetch(const char *call, const void *context, const void *word, unsigned bytes,
                         int pe);
void wf_atomic_set(const char *call, const void *context, void *word, unsigned bytes,
                   uint64_t value, int pe);
uint64_t wf_atomic_swap(const char *call, const void *context, void *word, unsigned bytes,
                        uint64_t value, int pe);
uint64_t wf_atomic_compare_swap(const char *call, const void *context, void *word, unsigned bytes,
                                uint64_t expected, uint64_t value, int pe);
