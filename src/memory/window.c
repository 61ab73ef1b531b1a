/* memory/window.c: exchanging and mapping the memory of a window. */
#include "memory/window.h"

#include <stdlib.h>
#include <unistd.h>

#include "proto/header.h"

/* Kernels built against NCCL's headers compute a peer's address with a stride in these units. */
#define GPU_STRIDE_UNIT (4 * WF_GIB)

static const char step[] = "registering a window";

/* A rank's range, and the allocation around it. */
struct part {
    uint64_t offset, bytes, allocation_bytes;
};

/* Kernels have a use for the ranks of one host alone, and the CPU has none. */
static enum wf_cause map_host(struct wf_window *window, const struct wf_window_request *request,
                              const struct part *parts, const int *fds, struct wf_error *err)
{
    const struct wf_device *gpu = request->device->gpu ? request->device : NULL;
    uint64_t largest = 0;
    int count = 0;
    for (int rank = 0; rank < request->ranks; rank++) {
        if (gpu && wf_session_is_remote(request->session, rank))
            continue;
        if (fds[rank] < 0)
            return WF_OK;
        largest = wf_max(largest, parts[rank].allocation_bytes);
        count++;
    }
    if (largest >> WF_WINDOW_OFFSET_BITS)
        return WF_OK;
    WF_TRY(wf_view_create(&window->view, gpu, count,
                          gpu ? wf_round_up(largest, GPU_STRIDE_UNIT) : largest, err));
    window->whole = count == request->ranks;
    for (int rank = 0, place = 0; rank < request->ranks; rank++)
        if (fds[rank] >= 0)
            WF_TRY(wf_view_map(&window->view, gpu, place++, fds[rank], parts[rank].allocation_bytes,
                               err));
    return WF_OK;
}

static enum wf_cause list_extents(struct wf_window *window, const struct wf_window_request *request,
                                  const struct part *parts, struct wf_error *err)
{
    size_t ranks = (size_t)request->ranks;
    if (!(window->extents = calloc(ranks, sizeof *window->extents)) ||
        (request->device->gpu && !(window->reach = calloc(ranks, sizeof *window->reach))))
        return wf_fail_memory(err, "the extents of a window");
    for (size_t rank = 0, place = 0; rank < ranks; rank++) {
        char *start = (int)rank == request->rank ? (char *)window->start : NULL;
        if (window->view.base && !wf_session_is_remote(request->session, (int)rank))
            start = window->view.base + place++ * window->view.stride + parts[rank].offset;
        window->extents[rank] = (struct wf_window_extent){ parts[rank].offset, parts[rank].bytes };
        if (window->reach)
            window->reach[rank] = (struct weft_extent){ start, parts[rank].bytes };
    }
    return WF_OK;
}

enum wf_cause wf_window_create(struct wf_window *out, enum wf_cause cause,
                               const struct wf_window_request *request, struct wf_error *err)
{
    struct wf_export mine = { .fd = -1 };
    struct part parts[WF_MAX_RANKS];
    int fds[WF_MAX_RANKS];
    if (cause == WF_OK && request->mappable)
        cause = wf_memory_export(request->device, request->start, request->bytes, &mine, err);
    struct wf_window window = { .start = request->start,
                                .bytes = request->bytes,
                                .origin = mine.base,
                                .allocation = mine.allocation };

    struct part part = { (uintptr_t)window.start - (uintptr_t)mine.base, window.bytes, mine.bytes };
    struct wf_share share = { step, &part, parts, sizeof part, mine.fd, fds };
    cause = wf_session_gather(request->session, cause, &share, err);
    if (mine.fd >= 0)
        close(mine.fd);
    if (cause == WF_OK) {
        cause = map_host(&window, request, parts, fds, err);
        wf_close_all(fds, request->ranks);
    }
    if (cause == WF_OK)
        cause = list_extents(&window, request, parts, err);
    cause = wf_session_agree(request->session, cause, step, err);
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
    free(window->reach);
    wf_allocation_release(window->allocation);
    free(window->extents);
}

bool wf_window_holds(const struct wf_window *window, const void *pointer, uint64_t bytes)
{
    return window->whole && wf_range_holds(window->start, window->bytes, pointer, bytes) &&
           !wf_allocation_is_freed(window->allocation);
}
