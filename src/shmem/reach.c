/* shmem/reach.c: what is wrong with an address. */
#include "shmem/reach.h"

#include <inttypes.h>

#include "shmem/ending.h"
#include "shmem/statics.h"

void wf_require_constant(const char *call, const void *start, uint64_t bytes, enum wf_access access)
{
    wf_require_pe(call);
    bool constant = wf_statics_are_constant(start, bytes);
    if (constant && access == WF_READS)
        return;
    if (constant)
        wf_end_job(call, NULL, "%p is a constant, and cannot be written", start);
    if (bytes == UINT64_MAX)
        wf_end_job(call, "check the count and the strides", "the size of the data at %p overflows",
                   start);
    uint64_t place = wf_place_find(start, 1);
    if (place != WF_NOWHERE)
        wf_end_job(call, "check the count", "%" PRIu64 " bytes at %p reach beyond the %s", bytes,
                   start,
                   wf_place_region(place) == &wf_pe.regions[WF_HEAP_REGION] ? "symmetric heap"
                                                                            : "global variables");
    wf_end_job(call,
               wf_pe.regions[WF_STATIC_REGION].bytes > 0
                   ? "use the symmetric heap, or a global or static variable of the executable"
                   : "use the symmetric heap: the PEs run different executables",
               "address %p is not symmetric", start);
}

void wf_require_aligned(const char *call, const void *at, unsigned bytes)
{
    if ((uintptr_t)at % bytes)
        wf_end_job(call, NULL, "address %p is not aligned to %u bytes", at, bytes);
}

uint64_t wf_word_ring(const void *word, uint64_t result, int pe, unsigned bytes)
{
    wf_target_ring((struct wf_target){ .place = wf_place_find(word, bytes), .pe = pe }, bytes);
    return result;
}

bool wf_reach_is_possible(const char *call, const void *address, int pe)
{
    wf_require_pe(call);
    return pe >= 0 && pe < wf_pe.count &&
           (wf_place_find(address, 1) != WF_NOWHERE || wf_statics_are_constant(address, 1));
}

void *wf_reach_pointer(const char *call, const void *address, int pe)
{
    if (!wf_reach_is_possible(call, address, pe) || !wf_pe_is_mapped(pe))
        return NULL;
    return wf_reach(call, WF_DEFAULT_CONTEXT, address, 1, pe, WF_READS).at;
}
