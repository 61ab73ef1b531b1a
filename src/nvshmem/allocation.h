/* nvshmem/allocation.h: the blocks of the symmetric heap, and programs' own memory mapped into it.
 */
#pragma once
#include "nvshmem/job.h"

/* Opens the books, with the first `own_bytes` kept for the library. The second also follows a start
 * that failed, or none. */
enum wf_cause wf_nv_allocation_start(uint64_t own_bytes, struct wf_error *err);
void wf_nv_allocation_stop(void);

/* The rest is collective, and includes a barrier unless it has nothing to do. When there is no
 * room, all PEs get NULL. */

void *wf_nv_allocate(const char *call, uint64_t bytes, uint64_t alignment, bool zeroed);
void wf_nv_free(const char *call, void *block);

/* Maps an allocation of the program's into the heap: at `wish` if that is free for it. */
void *wf_nv_adopt(const char *call, void *start, uint64_t bytes, const void *wish);

/* False, on all PEs, unless `alias` came from that. */
bool wf_nv_disown(const char *call, void *alias, uint64_t bytes);
