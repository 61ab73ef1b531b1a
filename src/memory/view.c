/* memory/view.c: mapping the segments of all ranks. */
#include "memory/view.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static uint64_t span_bytes(const struct wf_view *view)
{
    return (uint64_t)view->count * view->stride;
}

static enum wf_cause reserve_on_host(struct wf_view *view, struct wf_error *err)
{
    uint64_t alignment = wf_view_alignment(view->stride), bytes = span_bytes(view);
    char *wide = mmap(NULL, bytes + alignment, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (wide == MAP_FAILED)
        return wf_fail_errno(err, "cannot reserve %" PRIu64 " bytes of addresses", bytes);
    uint64_t lead = -(uintptr_t)wide & (alignment - 1);
    if (lead > 0)
        munmap(wide, lead);
    munmap(wide + lead + bytes, alignment - lead);
    view->base = wide + lead;
    return WF_OK;
}

static enum wf_cause reserve(struct wf_view *view, struct wf_error *err)
{
    void *base;
    if (!view->on_gpu)
        return reserve_on_host(view, err);
    WF_TRY(WF_CU(err, cuMemAddressReserve, &base, span_bytes(view), 0, NULL, 0));
    view->base = base;
    return WF_OK;
}

enum wf_cause wf_view_create(struct wf_view *out, const struct wf_device *gpu, int count,
                             uint64_t stride, struct wf_error *err)
{
    struct wf_view view = { .stride = stride, .count = count, .on_gpu = gpu != NULL };
    view.mapped_bytes = calloc((size_t)count, sizeof *view.mapped_bytes);
    if (!view.mapped_bytes)
        return wf_fail_memory(err, "a table of mappings");
    if (reserve(&view, err) != WF_OK) {
        free(view.mapped_bytes);
        return err->cause;
    }
    *out = view;
    return WF_OK;
}

static char *end_of(const struct wf_view *view, int index)
{
    return view->base + (uint64_t)index * view->stride + view->mapped_bytes[index];
}

enum wf_cause wf_view_place(struct wf_view *view, const struct wf_device *gpu, int index,
                            wf_cu_memory memory, uint64_t bytes, struct wf_error *err)
{
    WF_TRY(wf_segment_place(gpu, memory, end_of(view, index), bytes, err));
    view->mapped_bytes[index] += bytes;
    return WF_OK;
}

enum wf_cause wf_view_map(struct wf_view *view, const struct wf_device *gpu, int index, int fd,
                          uint64_t bytes, struct wf_error *err)
{
    if (gpu) {
        wf_cu_memory memory;
        WF_TRY(wf_segment_import(fd, &memory, err));
        return wf_view_place(view, gpu, index, memory, bytes, err);
    }
    char *at = end_of(view, index);
    if (mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED)
        return wf_fail_errno(err, "cannot map %" PRIu64 " bytes of rank %d", bytes, index);
    madvise(at, bytes, MADV_DONTFORK); /* A child must not keep the peers' memory alive. */
    view->mapped_bytes[index] += bytes;
    return WF_OK;
}

enum wf_cause wf_view_pin(struct wf_view *view, struct wf_error *err)
{
    void *pinned;
    WF_TRY(WF_CU(err, cuMemHostRegister, view->base, span_bytes(view),
                 WF_CU_MEMHOSTREGISTER_DEVICEMAP));
    if (WF_CU(err, cuMemHostGetDevicePointer, &pinned, view->base, 0) != WF_OK) {
        WF_CU_CODE(cuMemHostUnregister, view->base);
        return err->cause;
    }
    view->pinned_base = pinned;
    return WF_OK;
}

enum wf_cause wf_view_create_pinned(struct wf_view *view, uint64_t bytes, struct wf_error *err)
{
    int fd;
    WF_TRY(wf_view_create(view, NULL, 1, bytes, err));
    WF_TRY(wf_segment_create(NULL, bytes, &fd, err));
    enum wf_cause cause = wf_view_map(view, NULL, 0, fd, bytes, err);
    close(fd);
    return cause == WF_OK ? wf_view_pin(view, err) : cause;
}

void wf_view_abandon(struct wf_view *view)
{
    if (view->on_gpu)
        view->base = NULL;
    view->on_gpu = false;
    view->pinned_base = NULL;
}

void wf_view_unmap(struct wf_view *view)
{
    for (int i = 0; i < view->count; i++) {
        if (view->mapped_bytes[i] > 0)
            WF_CU_CODE(cuMemUnmap, view->base + (uint64_t)i * view->stride, view->mapped_bytes[i]);
        view->mapped_bytes[i] = 0;
    }
}

void wf_view_destroy(struct wf_view *view)
{
    if (view->pinned_base)
        WF_CU_CODE(cuMemHostUnregister, view->base);
    if (view->on_gpu) {
        wf_view_unmap(view);
        WF_CU_CODE(cuMemAddressFree, view->base, span_bytes(view));
    } else if (view->base) {
        munmap(view->base, span_bytes(view));
    }
    free(view->mapped_bytes);
    *view = (struct wf_view){ 0 };
}
