/* cpu/strands.c: taking turns between the strands of a beat. */
#include "cpu/strands.h"

#include <string.h>

/* Short enough that the processor has a turn of each strand in flight at once. */
#define TURN_BYTES 256

void wf_strands_run(struct wf_strands *strands, wf_reduce_fn reduce)
{
    const struct wf_strand *end = strands->of + strands->count;
    struct wf_reduction *reduction = &strands->reduction;
    uint64_t longest = 0;
    int shift = 0;
    for (const struct wf_strand *strand = strands->of; strand < end; strand++) {
        longest = wf_max(longest, strand->bytes);
        if (!strand->to)
            shift = __builtin_ctz(wf_type_bytes(reduction->type));
    }
    uint64_t turn_bytes = strands->count > 1 ? TURN_BYTES : longest;
    for (uint64_t at = 0; at < longest; at += turn_bytes) {
        for (const struct wf_strand *strand = strands->of; strand < end; strand++) {
            if (at >= strand->bytes)
                continue;
            uint64_t bytes = wf_min(strand->bytes - at, turn_bytes);
            if (strand->to) {
                memmove(strand->to + at, strand->from + at, bytes);
            } else {
                reduction->first = at >> shift;
                reduction->count = bytes >> shift;
                reduce(reduction);
            }
        }
    }
}
