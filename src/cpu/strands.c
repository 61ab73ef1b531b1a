/* cpu/strands.c: taking turns between the strands of a beat. */
#include "cpu/strands.h"

#include <string.h>

/* Short enough that the processor has a turn of each strand in flight at once. For the same reason
 * a turn has few instructions. */
#define TURN_BYTES 256

/* A reduction whose pointers move on. */
struct cursor {
    struct wf_reduction next;
    const void *sources[WF_STRAND_RANKS];
    void *targets[WF_STRAND_RANKS];
    int shift; /* from bytes to elements */
};

static void start(struct cursor *cursor, const struct wf_reduction *whole)
{
    cursor->next = *whole;
    cursor->next.sources = cursor->sources;
    cursor->next.targets = cursor->targets;
    cursor->shift = __builtin_ctz(wf_type_bytes(whole->type));
    for (int i = 0; i < WF_STRAND_RANKS; i++) {
        cursor->sources[i] = whole->sources[i % whole->source_count];
        cursor->targets[i] = whole->targets[i % whole->target_count];
    }
}

WF_INLINE void run_part(const struct wf_strand *strand, struct cursor *cursor, wf_reduce_fn reduce,
                        uint64_t at, uint64_t bytes)
{
    if (strand->to) {
        memmove(strand->to + at, strand->from + at, bytes);
        return;
    }
    cursor->next.count = bytes >> cursor->shift;
    reduce(&cursor->next);
    for (int i = 0; i < WF_STRAND_RANKS; i++) {
        cursor->sources[i] = (const char *)cursor->sources[i] + bytes;
        cursor->targets[i] = (char *)cursor->targets[i] + bytes;
    }
}

void wf_strands_run(const struct wf_strands *strands, wf_reduce_fn reduce)
{
    const struct wf_strand *first = strands->of, *end = first + strands->count;
    struct cursor cursor = { 0 };
    uint64_t shortest = strands->count > 1 ? UINT64_MAX : 0, at = 0;
    for (const struct wf_strand *strand = first; strand < end; strand++) {
        shortest = wf_min(shortest, strand->bytes);
        if (!strand->to)
            start(&cursor, &strands->reduction);
    }
    for (; at + TURN_BYTES <= shortest; at += TURN_BYTES)
        for (const struct wf_strand *strand = first; strand < end; strand++)
            run_part(strand, &cursor, reduce, at, TURN_BYTES);
    for (const struct wf_strand *strand = first; strand < end; strand++)
        run_part(strand, &cursor, reduce, at, strand->bytes - at);
}
