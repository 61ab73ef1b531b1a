/* shmem/rma.h: puts and gets. On mapped PEs they are loads and stores, and complete on return. */
#pragma once
#include "base/portable.h"

/* A put of 1, 2, 4 or 8 aligned bytes is one store, so a wait never sees half of it. */
void wf_put(const char *call, const void *context, void *to, const void *from, uint64_t bytes,
            int pe);
void wf_get(const char *call, const void *context, void *to, const void *from, uint64_t bytes,
            int pe);

/* Puts the first bytes of `bits`. The arguments are as in shmem/atomics.h, for the same reason. */
void wf_put_4(void *to, uint64_t bits, int pe, const void *context, const char *call);
void wf_put_8(void *to, uint64_t bits, int pe, const void *context, const char *call);

/* As the first two, but they may wait for more to send, and a get is complete only after a quiet.
 */
void wf_put_nbi(const char *call, const void *context, void *to, const void *from, uint64_t bytes,
                int pe);
void wf_get_nbi(const char *call, const void *context, void *to, const void *from, uint64_t bytes,
                int pe);

/* Strides count elements, and may be 0 or negative. */
struct wf_strides {
    ptrdiff_t to, from;
    size_t count, element_bytes;
};

void wf_put_strided(const char *call, const void *context, void *to, const void *from,
                    const struct wf_strides *strides, int pe);
void wf_get_strided(const char *call, const void *context, void *to, const void *from,
                    const struct wf_strides *strides, int pe);

/* Between two local arrays. */
void wf_copy_strided(void *to, const void *from, const struct wf_strides *strides);

/* From the lowest byte of `count` elements to the highest; as wf_array_bytes on overflow. */
uint64_t wf_strided_bytes(ptrdiff_t stride, size_t count, size_t element_bytes);

enum wf_signal_operator { WF_SIGNAL_SET = 9, WF_SIGNAL_ADD };

/* Whoever sees the signal's new value sees the data. */
void wf_put_signal(const char *call, const void *context, void *to, const void *from,
                   uint64_t bytes, uint64_t *signal, uint64_t value, int op, int pe);

/* Earlier writes to a PE become visible before later ones. With `complete`, it waits until all
 * earlier operations are. */
void wf_order_writes(const char *call, const void *context, bool complete);
