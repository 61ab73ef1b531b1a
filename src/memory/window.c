/* memory/window.c: exchanging and mapping the memory of a window. */
#include "memory/window.h"

#include <stdlib.h>
#include <unistd.h>

#include "proto/header.h"

/* Kernels built against NCCL's headers compute a peer's address with a stride in these units. */
#define GPU_STRIDE_UNIT (4 * WF_GIB)

static const char step[] = "registering a window";

static enum wf_cause map_all(struct wf_window *window, const struct wf_window_request *request,
                             const uint64_t *sizes, const int *fds, struct wf_error *err)
{
    const struct wf_device *gpu = request->device->gpu ? request->device : NULL;
    uint64_t largest = 0;
    for (int rank = 0; rank < request->ranks; rank++) {
        if (fds[rank] < 0)
            return WF_OK;
        largest = wf_max(largest, sizes[rank]);
    }
    if (largest >> WF_WINDOW_OFFSET_BITS)
        return WF_OK;
    WF_TRY(wf_view_create(&window->view, gpu, request->ranks,
                          gpu ? wf_round_up(largest, GPU_STRIDE_UNIT) : largest, err));
    for (int rank = 0; rank < request->ranks; rank++)
        WF_TRY(wf_view_map(&window->view, gpu, rank, fds[rank], sizes[rank], err));
    return WF_OK;
}

static enum wf_cause share_extents(struct wf_window *window, enum wf_cause cause,
                                   const struct wf_window_request *request, struct wf_error *err)
{
    struct wf_window_extent mine = { (uintptr_t)window->start - (uintptr_t)window->origin,
                                     window->bytes };
    window->extents = calloc((size_t)request->ranks, sizeof mine);
    if (cause == WF_OK && !window->extents)
        cause = wf_fail_memory(err, "a window");
    struct wf_share share = { step, &mine, window->extents, sizeof mine, -1, NULL };
    return wf_session_gather(request->session, cause, &share, err);
}

enum wf_cause wf_window_create(struct wf_window *out, enum wf_cause cause,
                               const struct wf_window_request *request, struct wf_error *err)
{
    struct wf_export mine = { .fd = -1 };
    uint64_t sizes[WF_MAX_RANKS];
    int fds[WF_MAX_RANKS];
    if (cause == WF_OK && request->mappable)
        cause = wf_memory_export(request->device, request->start, request->bytes, &mine, err);
    struct wf_window window = { .start = request->start,
                                .bytes = request->bytes,
                                .origin = mine.base,
                                .allocation = mine.allocation };

    struct wf_share share = { step, &mine.bytes, sizes, sizeof mine.bytes, mine.fd, fds };
    cause = wf_session_gather(request->session, cause, &share, err);
    if (mine.fd >= 0)
        close(mine.fd);
    if (cause == WF_OK) {
        cause = map_all(&window, request, sizes, fds, err);
        wf_close_all(fds, request->ranks);
    }
    cause = share_extents(&window, cause, request, err);
    if (cause == WF_OK)
        *out = window;
    else
        wf_window_destroy(&window);
    return cause;
}

void wf_window_destroy(struct wf_window *window)
{
    wf_binding_release(window->binding);
    wf_view_destroy(&window->view);
    wf_allocation_release(window->allocation);
    free(window->extents);
}

bool wf_window_holds(const struct wf_window *window, const void *pointer, uint64_t bytes)
{
    return window->view.base && wf_range_holds(window->start, window->bytes, pointer, bytes) &&
           !wf_allocation_is_freed(window->allocation);
}
