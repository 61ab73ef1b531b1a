/* gpu_memory.h: how the test plugin and the fussy libfabric reach a GPU. Only under their locks.
 *
 * The stub driver gives them a view, as it does an adapter. A real one copies for them.
 *
 * They offer it if TEST_POINTERS has the word peermem or dmabuf, for the ways to register. With the
 * word orderly, writes show without a flush. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct gpu_range {
    char *base; /* NULL for the host's memory */
    size_t bytes;
    char *view; /* NULL on a real GPU */
};

bool has_pointers(const char *word);

/* `dma_buf` is -1, or a descriptor in which the range is at `offset`. */
struct gpu_range gpu_map(void *base, size_t bytes, int dma_buf, uint64_t offset);
void gpu_unmap(const struct gpu_range *range);

void gpu_read(const struct gpu_range *range, void *to, const char *from, size_t bytes);
void gpu_write(const struct gpu_range *range, char *to, const void *from, size_t bytes);

/* Whether the calling thread has a context, as it would under NCCL. */
bool gpu_is_current(void);
