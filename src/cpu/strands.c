/* cpu/strands.c: taking turns between the strands of a beat. */
#include "cpu/strands.h"

#include <string.h>

/* Short enough that the processor has a turn of each strand in flight at once. */
#define TURN_BYTES 256

static void reduce_part(const struct wf_reduction *whole, wf_reduce_fn reduce, uint64_t at,
                        uint64_t bytes)
{
    const void *sources[WF_STRAND_RANKS];
    void *targets[WF_STRAND_RANKS];
    struct wf_reduction part = *whole;
    for (int i = 0; i < part.source_count; i++)
        sources[i] = (const char *)whole->sources[i] + at;
    for (int i = 0; i < part.target_count; i++)
        targets[i] = (char *)whole->targets[i] + at;
    part.sources = sources;
    part.targets = targets;
    part.count = bytes >> __builtin_ctz(wf_type_bytes(part.type));
    reduce(&part);
}

void wf_strands_run(const struct wf_strands *strands, wf_reduce_fn reduce)
{
    const struct wf_strand *end = strands->of + strands->count;
    uint64_t longest = 0;
    for (const struct wf_strand *strand = strands->of; strand < end; strand++)
        longest = wf_max(longest, strand->bytes);
    uint64_t turn_bytes = strands->count > 1 ? TURN_BYTES : longest;
    for (uint64_t at = 0; at < longest; at += turn_bytes) {
        for (const struct wf_strand *strand = strands->of; strand < end; strand++) {
            if (at >= strand->bytes)
                continue;
            uint64_t bytes = wf_min(strand->bytes - at, turn_bytes);
            if (strand->to)
                memmove(strand->to + at, strand->from + at, bytes);
            else
                reduce_part(&strands->reduction, reduce, at, bytes);
        }
    }
}
