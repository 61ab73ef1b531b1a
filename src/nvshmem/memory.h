/* nvshmem/memory.h: the symmetric heap. It starts with the teams' rooms and the stages. */
#pragma once
#include "nvshmem/job.h"
#include "shmem/heap.h"

extern struct wf_heap wf_nv_heap;

/* The steps of the start and of the end, in order. They need the context current, and the last two
 * also follow a start that failed, or none. */

/* Collective. Chooses the kind and the mapped PEs, and fills in their part of the state. */
enum wf_cause wf_nv_memory_start(struct wf_error *err);

/* Collective. Lets the network reach it, and has the monitor watch the kernels. */
enum wf_cause wf_nv_memory_open(struct wf_error *err);

void wf_nv_memory_close(void);
void wf_nv_memory_stop(void);

static inline bool wf_nv_heap_holds(const void *at, uint64_t bytes)
{
    return wf_range_holds(wf_nv.state.heap, wf_nv.state.heap_bytes, at, bytes);
}

/* Where this PE reaches a symmetric address on `pe`; NULL if that PE is not mapped. */
char *wf_nv_heap_of(const void *at, int pe);
