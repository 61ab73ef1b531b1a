/* memory/allocator.h: the memory that programs ask Weft for. All of it is thread-safe. */
#pragma once
#include "memory/buffer.h"

struct wf_allocation;

static inline bool wf_range_holds(const void *base, uint64_t capacity, const void *pointer,
                                  uint64_t bytes)
{
    uint64_t offset = (uintptr_t)pointer - (uintptr_t)base;
    return offset < capacity && bytes <= capacity - offset;
}

/* Makes the device's context current by itself, as does wf_memory_free. */
enum wf_cause wf_memory_allocate(const struct wf_device *device, uint64_t bytes, void **out,
                                 struct wf_error *err);
enum wf_cause wf_memory_free(void *pointer, struct wf_error *err);

/* A whole physical allocation, ready to be passed to peers. */
struct wf_export {
    char *base;
    uint64_t bytes;
    int fd;                           /* the caller's to close; -1 if the memory cannot be shared */
    struct wf_allocation *allocation; /* if it is ours: the caller's to release */
};

/* Finds the allocation that holds all of a range. On a GPU it need not be ours. Memory that peers
 * cannot map is no error. */
enum wf_cause wf_memory_export(const struct wf_device *device, const void *pointer, uint64_t bytes,
                               struct wf_export *out, struct wf_error *err);

/* Both take NULL. A freed allocation's addresses may by now belong to other memory. */
bool wf_allocation_is_freed(const struct wf_allocation *allocation);
void wf_allocation_release(struct wf_allocation *allocation);
