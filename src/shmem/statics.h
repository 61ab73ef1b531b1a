/* shmem/statics.h: making the executable's global and static variables symmetric.
 *
 * Their pages move into a segment that is mapped where they were, so peers reach them as they reach
 * the heap. They stay there until the process ends. A forked child gets a private copy. */
#pragma once
#include "shmem/pe.h"

/* Collective; fills their regions of wf_pe. No other thread may be writing to the variables during
 * the first call. If the PEs' executables differ in layout, the regions stay empty. */
enum wf_cause wf_statics_share(struct wf_error *err);

/* Unmaps the peers' variables, if there are any. */
void wf_statics_unshare(void);

/* Whether a range is among the executable's constants, of which every PE has the same. */
bool wf_statics_are_constant(const void *start, uint64_t bytes);
