/* shmem/blocks.c: the heap's allocator, against a map of every byte. */
#include "shmem/blocks.h"

#include "cases.h"

#define SPACE 4096
#define MOST_BLOCKS 40

static bool used[SPACE];

static uint64_t first_used(uint64_t from)
{
    const bool *found = memchr(used + from, true, SPACE - from);
    return found ? (uint64_t)(found - used) : UINT64_MAX;
}

CASE(blocks_take_the_lowest_room_and_holes_merge)
{
    struct wf_blocks blocks = { 0 };
    struct wf_extent live[MOST_BLOCKS] = { 0 };
    for (int step = 0; step < 20000; step++) {
        struct wf_extent *block = &live[case_random() % MOST_BLOCKS];
        EXPECT(wf_blocks_size(&blocks, block->offset) == block->bytes || !block->bytes, "%d", step);
        if (block->bytes > 0) {
            EXPECT(wf_blocks_reach(&blocks, block->offset) ==
                       first_used(block->offset + block->bytes),
                   "step %d", step);
            wf_blocks_free(&blocks, block->offset);
            EXPECT(wf_blocks_size(&blocks, block->offset) == 0, "step %d", step);
            memset(used + block->offset, false, block->bytes);
            block->bytes = 0;
            continue;
        }
        uint64_t alignment = (uint64_t)1 << case_random() % 5;
        *block = (struct wf_extent){ 0, 1 + case_random() % 32 };
        while (first_used(block->offset) < block->offset + block->bytes)
            block->offset += alignment;
        EXPECT(wf_blocks_find_room(&blocks, block->bytes, alignment) == block->offset, "%d", step);
        EXPECT(wf_blocks_take(&blocks, *block), "step %d", step);
        memset(used + block->offset, true, block->bytes);
    }
    wf_blocks_destroy(&blocks);
}
