/* memory/window.h: memory that all ranks registered together, and that each has mapped. */
#pragma once
#include <weft/device/state.h>

#include "control/gather.h"
#include "memory/allocator.h"
#include "memory/multicast.h"
#include "memory/view.h"

/* A rank's registered range, within its part of the view. */
struct wf_window_extent {
    uint64_t offset, bytes;
};

struct wf_window {
    const char *start; /* of this rank's registered range */
    uint64_t bytes;
    const char *origin;  /* of the allocation around it; offsets in the view count from here */
    struct wf_view view; /* of this host's ranks; of nothing, if one's memory cannot be mapped */
    bool whole;          /* the view has all ranks */
    struct wf_window_extent *extents; /* one for each rank */
    struct weft_extent *reach; /* on a GPU: the same for kernels; this rank's start is never NULL */
    struct wf_allocation *allocation;
    char *multicast; /* the multicast address of `start`, on all ranks or on none */
    struct wf_binding *binding;
};

struct wf_window_request {
    struct wf_session *session;
    const struct wf_device *device;
    int rank, ranks;
    const void *start;
    uint64_t bytes;
    bool mappable; /* false on any rank leaves the window unmapped on its host */
};

/* Collective; fails on all ranks or on none. `cause` is as for wf_session_gather. */
enum wf_cause wf_window_create(struct wf_window *out, enum wf_cause cause,
                               const struct wf_window_request *request, struct wf_error *err);

/* Local. No kernel may be using it. */
void wf_window_destroy(struct wf_window *window);

/* Whether peers can reach all of a range through this window. */
bool wf_window_holds(const struct wf_window *window, const void *pointer, uint64_t bytes);
