/* cpu/strands.h: running the copies and the reduction of a beat side by side.
 *
 * One after the other, each waits for its own kind of cache miss: a peer's lines, or the program's
 * buffers. In turns of a few lines those waits overlap, and a slot's line is emptied and refilled
 * in one visit. */
#pragma once
#include "cpu/reduce.h"

#define WF_STRAND_RANKS 2 /* With more, a beat would have too many for the processor to follow. */
#define WF_MAX_STRANDS 3

/* Starts with a `count` of 0. */
struct wf_strands {
    int count;
    struct wf_strand {
        char *to; /* NULL stands for the reduction */
        const char *from;
        uint64_t bytes;
    } of[WF_MAX_STRANDS];
    struct wf_reduction reduction;
};

static inline void wf_strands_add(struct wf_strands *strands, struct wf_strand strand)
{
    assert(strands->count < WF_MAX_STRANDS);
    strands->of[strands->count++] = strand;
}

/* A strand may overwrite what an earlier one reads, if both ranges start at the same address. */
void wf_strands_run(const struct wf_strands *strands, wf_reduce_fn reduce);
