/* shmem/blocks.c: a first-fit allocator of offsets. */
#include "shmem/blocks.h"

#include <search.h>
#include <string.h>

static uint64_t end_of(struct wf_extent extent)
{
    return extent.offset + extent.bytes;
}

static int compare_offsets(const void *left, const void *right)
{
    const struct wf_extent *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static struct wf_extent *find_block(const struct wf_blocks *blocks, uint64_t offset)
{
    struct wf_extent **node =
        tfind(&(struct wf_extent){ offset, 0 }, &blocks->used, compare_offsets);
    return node ? *node : NULL;
}

/* The index of the first hole that ends after `offset`. */
static size_t hole_after(const struct wf_blocks *blocks, uint64_t offset)
{
    size_t low = 0, high = blocks->holes.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (end_of(blocks->holes.items[middle]) > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void add_hole(struct wf_blocks *blocks, size_t index, uint64_t from, uint64_t to)
{
    struct wf_extent *at = blocks->holes.items + index;
    if (from == to)
        return;
    memmove(at + 1, at, (blocks->holes.count++ - index) * sizeof *at);
    *at = (struct wf_extent){ from, to - from };
}

static struct wf_extent remove_hole(struct wf_blocks *blocks, size_t index)
{
    struct wf_extent *at = blocks->holes.items + index, hole = *at;
    memmove(at, at + 1, (--blocks->holes.count - index) * sizeof *at);
    return hole;
}

void wf_blocks_destroy(struct wf_blocks *blocks)
{
    tdestroy(blocks->used, free);
    free(blocks->holes.items);
    *blocks = (struct wf_blocks){ 0 };
}

uint64_t wf_blocks_find_room(const struct wf_blocks *blocks, uint64_t bytes, uint64_t alignment)
{
    for (size_t i = 0; i < blocks->holes.count; i++) {
        struct wf_extent hole = blocks->holes.items[i];
        uint64_t offset = (hole.offset + alignment - 1) & -alignment;
        if (offset + bytes <= end_of(hole))
            return offset;
    }
    return wf_round_up(blocks->end, alignment);
}

uint64_t wf_blocks_reach(const struct wf_blocks *blocks, uint64_t offset)
{
    uint64_t end = offset + wf_blocks_size(blocks, offset);
    size_t next = hole_after(blocks, end);
    if (next < blocks->holes.count && blocks->holes.items[next].offset == end)
        return end_of(blocks->holes.items[next]);
    return end == blocks->end ? UINT64_MAX : end;
}

bool wf_blocks_take(struct wf_blocks *blocks, struct wf_extent block)
{
    struct wf_extent *copy = malloc(sizeof *copy);
    if (copy)
        *copy = block;
    /* There is at most one hole below each block, so freeing never allocates. */
    if (!copy || !WF_ARRAY_RESERVE(blocks->holes, blocks->used_count + 1 - blocks->holes.count) ||
        !tsearch(copy, &blocks->used, compare_offsets)) {
        free(copy);
        return false;
    }
    blocks->used_count++;
    size_t index = hole_after(blocks, block.offset);
    if (index == blocks->holes.count) {
        add_hole(blocks, index, blocks->end, block.offset);
        blocks->end = end_of(block);
    } else {
        struct wf_extent hole = remove_hole(blocks, index);
        add_hole(blocks, index, end_of(block), end_of(hole));
        add_hole(blocks, index, hole.offset, block.offset);
    }
    return true;
}

uint64_t wf_blocks_size(const struct wf_blocks *blocks, uint64_t offset)
{
    const struct wf_extent *block = find_block(blocks, offset);
    return block ? block->bytes : 0;
}

void wf_blocks_free(struct wf_blocks *blocks, uint64_t offset)
{
    struct wf_extent *block = find_block(blocks, offset);
    uint64_t from = offset, to = end_of(*block);
    tdelete(block, &blocks->used, compare_offsets);
    free(block);
    blocks->used_count--;
    size_t index = hole_after(blocks, from);
    if (index < blocks->holes.count && blocks->holes.items[index].offset == to)
        to = end_of(remove_hole(blocks, index));
    if (index > 0 && end_of(blocks->holes.items[index - 1]) == from)
        from = remove_hole(blocks, --index).offset;
    if (to == blocks->end)
        blocks->end = from;
    else
        add_hole(blocks, index, from, to);
}
