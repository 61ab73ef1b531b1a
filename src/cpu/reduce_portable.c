/* cpu/reduce_portable.c: the reductions for any processor. They become SSE2 or NEON. */
#include "cpu/reduce_levels.h"

#define WF_VECTOR_BYTES 16
#include "cpu/reduce_loops.h"

void wf_reduce_portable(const struct wf_reduction *reduction)
{
    reduce(reduction);
}
