/* shmem/blocks.h: which offsets of a heap are in use.
 *
 * The same calls give the same offsets on every PE. The books are in private memory, where no stray
 * put can reach them. One thread at a time. */
#pragma once
#include "base/array.h"

struct wf_extent {
    uint64_t offset, bytes;
};

/* Starts as zeros. */
struct wf_blocks {
    void *used; /* a tsearch tree of extents */
    size_t used_count;
    WF_ARRAY(struct wf_extent) holes; /* below `end`, in order; none touches another, or `end` */
    uint64_t end;
};

void wf_blocks_destroy(struct wf_blocks *blocks);

/* The lowest offset with room, which may lie beyond the heap. `alignment` is a power of two. */
uint64_t wf_blocks_find_room(const struct wf_blocks *blocks, uint64_t bytes, uint64_t alignment);

/* How far the block at `offset` could reach without moving. */
uint64_t wf_blocks_reach(const struct wf_blocks *blocks, uint64_t offset);

/* Marks a free extent as one block. False if out of memory. */
bool wf_blocks_take(struct wf_blocks *blocks, struct wf_extent block);

/* The size of the block that starts at `offset`, or 0. */
uint64_t wf_blocks_size(const struct wf_blocks *blocks, uint64_t offset);

/* A block must start at `offset`. */
void wf_blocks_free(struct wf_blocks *blocks, uint64_t offset);
