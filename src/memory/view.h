/* memory/view.h: the segments of all ranks, mapped in one range at a constant stride. */
#pragma once
#include "memory/segment.h"

/* All zeros is a view of nothing. */
struct wf_view {
    char *base;
    uint64_t stride;
    int count;
    uint64_t *mapped_bytes; /* of each segment */
    bool on_gpu;
    char *pinned_base; /* where the GPU sees a host view, once it is pinned */
};

/* On the host, every segment of a view with this stride is aligned to so many bytes. */
static inline uint64_t wf_view_alignment(uint64_t stride)
{
    return wf_min(stride & -stride, WF_GIB);
}

/* Reserves addresses for `count` segments, in `gpu`'s memory or (NULL) the host's. */
enum wf_cause wf_view_create(struct wf_view *out, const struct wf_device *gpu, int count,
                             uint64_t stride, struct wf_error *err);

/* Maps all of a segment, behind what is mapped at `index` already. `fd` is borrowed. */
enum wf_cause wf_view_map(struct wf_view *view, const struct wf_device *gpu, int index, int fd,
                          uint64_t bytes, struct wf_error *err);

/* The same for GPU memory, whose handle it gives up whatever the outcome. */
enum wf_cause wf_view_place(struct wf_view *view, const struct wf_device *gpu, int index,
                            wf_cu_memory memory, uint64_t bytes, struct wf_error *err);

/* Lets the current context reach a host view that is mapped without gaps. */
enum wf_cause wf_view_pin(struct wf_view *view, struct wf_error *err);

/* Unmaps all of a view on a GPU, and keeps its addresses. No kernel may be using it. */
void wf_view_unmap(struct wf_view *view);

/* One segment of zeros on the host, pinned. It needs wf_view_destroy even after an error. */
enum wf_cause wf_view_create_pinned(struct wf_view *view, uint64_t bytes, struct wf_error *err);

/* No kernel may be using it. For a pinned view the driver may wait for unrelated kernels. */
void wf_view_destroy(struct wf_view *view);

/* For a context that is gone: forgets all that wf_view_destroy would give to the driver. */
void wf_view_abandon(struct wf_view *view);
