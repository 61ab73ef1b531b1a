/* shmem/memory.h: allocating from the symmetric heap.
 *
 * All of it is collective over the world, with the same arguments on every PE. Each call includes a
 * barrier unless it has nothing to do. When there is no room, all PEs get NULL. */
#pragma once
#include "shmem/heap.h"

/* Fills the heap's region of wf_pe. `limit_bytes` is as for wf_heap_create. */
enum wf_cause wf_symmetric_start(const struct wf_heap_kind *kind, uint64_t limit_bytes,
                                 struct wf_error *err);

/* Local. Also after a start that failed, or none. */
void wf_symmetric_stop(void);

/* `alignment` is a power of two. */
void *wf_symmetric_allocate(const char *call, uint64_t bytes, uint64_t alignment, bool zeroed);

/* As realloc does. */
void *wf_symmetric_resize(const char *call, void *block, uint64_t bytes);

void wf_symmetric_free(const char *call, void *block);
