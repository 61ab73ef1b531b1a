/* shmem/heap.h: the memory behind a symmetric heap. Every PE maps those of its host, at a constant
 * stride. One thread at a time uses a heap. */
#pragma once
#include "shmem/pe.h"

struct wf_heap_kind {
    bool grows; /* as it fills; if not, all of it is allocated at the start */
    uint64_t block_alignment, granule;
    /* An error if the device has too little memory for all `pes` to take `bytes` more. */
    enum wf_cause (*check_room)(uint64_t bytes, int pes, struct wf_error *err);
};

extern const struct wf_heap_kind wf_static_host_heap, wf_growing_host_heap;

/* All zeros is no heap. */
struct wf_heap {
    const struct wf_heap_kind *kind;
    const struct wf_device *gpu; /* NULL on the host */
    struct wf_view view;
    uint64_t bytes, limit_bytes;
};

/* The machine's memory and swap. */
uint64_t wf_heap_machine_bytes(void);

/* Collective, with the same arguments on all PEs. After an error, destroy it. */
enum wf_cause wf_heap_create(struct wf_heap *heap, const struct wf_heap_kind *kind,
                             uint64_t limit_bytes, struct wf_error *err);
void wf_heap_destroy(struct wf_heap *heap);

/* The largest alignment that an offset shares with its address on every PE. */
uint64_t wf_heap_alignment(const struct wf_heap *heap);

/* Collective. Makes it at least `bytes` large, which is within its limit. If some PE lacks the
 * memory, all leave it as it was, clear *grown and fill *err. After an error it is unusable. */
enum wf_cause wf_heap_grow(struct wf_heap *heap, uint64_t bytes, bool *grown, struct wf_error *err);
