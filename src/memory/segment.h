/* memory/segment.h: anonymous memory that peers map by descriptor, on the host or on a GPU.
 *
 * Where a function here or elsewhere in memory/ is given a GPU, its context must be current. */
#pragma once
#include "node/device.h"

/* Sizes and addresses of mappings are multiples of this. `gpu` is NULL for host memory. */
enum wf_cause wf_segment_granule(const struct wf_device *gpu, uint64_t *bytes,
                                 struct wf_error *err);

/* Allocates all of `bytes` now. It lives until *fd and every mapping are gone, so a crash leaves
 * nothing behind. Host memory is zeroed; GPU memory is not. */
enum wf_cause wf_segment_create(const struct wf_device *gpu, uint64_t bytes, int *fd,
                                struct wf_error *err);

/* Allocates a range of a host segment, which grows if need be. */
enum wf_cause wf_segment_commit(int fd, uint64_t offset, uint64_t bytes, struct wf_error *err);

/* Frees whole pages of a mapped host segment, for all who map it; and allocates them again. */
enum wf_cause wf_segment_vacate(void *at, uint64_t bytes, struct wf_error *err);
enum wf_cause wf_segment_refill(void *at, uint64_t bytes, struct wf_error *err);

/* The steps of wf_segment_create on a GPU, for memory that is mapped before it is shared. */
enum wf_cause wf_segment_allocate(const struct wf_device *gpu, uint64_t bytes, wf_cu_memory *out,
                                  struct wf_error *err);
enum wf_cause wf_segment_export(wf_cu_memory memory, int *fd, struct wf_error *err);

/* Gives a handle of what wf_segment_export exported. `fd` is borrowed. */
enum wf_cause wf_segment_import(int fd, wf_cu_memory *out, struct wf_error *err);

/* Memory that any GPU of the same NVLink domain can import with *handle, for as long as the caller
 * keeps *out or a mapping of it. */
enum wf_cause wf_segment_create_in_fabric(const struct wf_device *gpu, uint64_t bytes,
                                          wf_cu_memory *out, struct wf_cu_fabric_handle *handle,
                                          struct wf_error *err);

/* Maps `memory` at a reserved address for `gpu`, and gives up the handle whatever the outcome. */
enum wf_cause wf_segment_place(const struct wf_device *gpu, wf_cu_memory memory, void *at,
                               uint64_t bytes, struct wf_error *err);

/* Lets GPU `ordinal` read and write a mapped range. Returns the driver's code. */
int wf_segment_allow(int ordinal, void *at, uint64_t bytes);
